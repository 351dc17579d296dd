import pytest
from helpers import bench_ci, git
from made_up import record
from made_up_nights import night, noisy, write_csv

from bench_ci.commands.baseline import add_baseline
from bench_ci.gate.judge import Standards, judge
from bench_ci.history.loading import load_timelines
from bench_ci.model.results_file import write_results
from bench_ci.util.errors import InputError


def folder_of(everything, folder):
    for number, results in enumerate(everything):
        write_results(results, folder / f"{number}.json")
    return folder


def test_history_of_a_csv_and_of_its_store(tmp_path):
    path = write_csv(tmp_path / "h.csv", {"gemv\x1b[2J": noisy(20, at12=0.5), "conv": noisy(20, seed=1)})
    done = bench_ci("history", path, "--replay", "--json")
    row = done.row(verdict="regressed")
    assert (done.code, done.json["verdict"], row["commit"], row["raised_at"]) == (1, "fail", "c12", "c14")
    assert row["change"] == pytest.approx(0.5, abs=0.05)
    assert done.row(benchmark="conv")["verdict"] == "pass"
    assert [(alert["commit"], alert["status"]) for alert in done.json["alerts"]] == [("c12", "open")]
    assert bench_ci("upload", path, "--store", tmp_path / "store").code == 0
    assert bench_ci("history", tmp_path / "store", path, "--replay", "--json").json == done.json
    next((tmp_path / "store/runs").rglob("*.json")).write_text("{}")
    words = bench_ci("history", tmp_path / "store").out
    assert "Alert at c1" in words and "is damaged" in words and "\x1b" not in words


def test_an_alert_gives_the_command_that_finds_its_commit(tmp_path):
    reruns = {"gemv": "bench-ci run b.py --targets 'our targets' --case gemv"}
    runs = [
        night(number, record(latency=value), revision={"commit": f"{number:02}" * 20}, reruns=reruns)
        for number, value in enumerate(noisy(16, at12=0.5))
    ]
    command = f"bench-ci bisect b.py --case gemv --good {'11' * 5} --bad {'12' * 5}"
    assert f"  find the commit: {command}\n" in bench_ci("history", folder_of(runs, tmp_path / "runs")).out
    assert bench_ci("dashboard", "runs", "--out", "site", cwd=tmp_path).code == 0
    assert any(command in file.read_text() for file in (tmp_path / "site").rglob("*.js"))


def test_a_steady_history_passes_and_an_empty_one_does_not(tmp_path):
    assert bench_ci("history", write_csv(tmp_path / "h.csv", {"gemv": noisy()})).code == 0
    done = bench_ci("history", folder_of([night(0, record(), job={"pull_request": 1})], tmp_path / "results"))
    assert done.code == 1 and "Nothing was measured" in done.out and "pull requests" in done.out


def test_one_branch_is_followed_without_its_uncommitted_runs(tmp_path):
    revisions = [{"branch": "main"}, {"branch": "main", "dirty": True}, *[{"branch": "topic"}] * 3]
    runs = [night(n, record(), revision=one | {"commit": f"c{n}"}) for n, one in enumerate(revisions)]
    sources = [str(folder_of(runs, tmp_path))]
    (timeline,), notes = load_timelines(sources)
    assert [one.commit for one in timeline.points] == ["c0"]
    assert "history of main" in notes[0] and "uncommitted" in notes[1]
    assert len(load_timelines(sources, "topic")[0][0].points) == 3
    with pytest.raises(InputError, match="did you mean 'topic'"):
        load_timelines(sources, "topics")


def gated(values, folder, **fields):
    *earlier, newest = [night(number, record(latency=value)) for number, value in enumerate(values)]
    newest = newest.model_validate(newest.model_dump() | fields)
    standards = Standards()
    add_baseline(standards, str(folder_of(earlier, folder)), [newest])
    (row,) = judge([newest], standards).rows
    return row.verdict, row.commit


def test_earlier_runs_in_the_judged_folder_stay_in_the_history(tmp_path):
    runs = [night(number, record(latency=value)) for number, value in enumerate([*noisy(30), 1.5, 1.5])]
    assert bench_ci("upload", folder_of(runs, tmp_path / "results"), "--store", tmp_path / "store").code == 0
    alone, among_all = (
        bench_ci("gate", tmp_path / source, "--baseline", tmp_path / "store", "--json").row(metric="latency")
        for source in ("results/31.json", "results")
    )
    assert among_all == alone and alone["verdict"] == "regressed" and "median" in alone["reason"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param([*noisy(30), 1.5], ("regressed", None), id="a large step, at once"),
        pytest.param([*noisy(30), 1.5, 1.5], ("regressed", None), id="and again"),
        pytest.param([*noisy(30), 0.5, 1], ("pass", None), id="after a lucky night"),
        pytest.param([*noisy(30), 3, 1.3], ("regressed", None), id="after a slow night"),
        pytest.param([*noisy(30, sigma=0.15), 1.2], ("inconclusive", None), id="within the noise"),
        pytest.param(noisy(35, at30=0.06), ("regressed", "c30"), id="a small step, once it has lasted"),
        pytest.param([*noisy(35, at30=0.3), 1], ("pass", None), id="the cure"),
        pytest.param(noisy(45, at30=0.3), ("pass", None), id="an old step is the new level"),
        pytest.param([1, 1, 1.5], ("regressed", None), id="too short a history"),
    ],
)
def test_the_gate_judges_the_newest_run_by_its_history(tmp_path, values, expected):
    assert gated(values, tmp_path) == expected


def test_a_pull_request_is_not_blamed_for_what_it_inherits(tmp_path):
    assert gated(noisy(35, at30=0.3), tmp_path, job={"pull_request": 7}) == ("pass", None)


def test_the_gate_reads_the_history_of_its_ancestors_from_a_store(tmp_path):
    git(tmp_path, "init", "-qb", "main")
    runs = []
    for number, value in enumerate(noisy(24, sigma=0.005, at20=0.07)):
        git(tmp_path, "commit", "-q", "--allow-empty", "-m", str(number))
        runs.append(
            night(number, record(latency=value), revision={"commit": git(tmp_path, "rev-parse", "HEAD").strip()})
        )
    strangers = [night(n, record(latency=9.0), revision={"commit": f"{n:040x}"}) for n in range(15, 23)]
    assert bench_ci("upload", folder_of(runs + strangers, tmp_path / "all"), "--store", tmp_path / "store").code == 0
    done = bench_ci("gate", tmp_path / "store", "--baseline", tmp_path / "store", "--json", cwd=tmp_path)
    assert (done.code, done.row(metric="latency")["commit"]) == (1, runs[20].revision.commit)


def test_without_times_the_rows_give_the_order(tmp_path):
    rows = [
        f"{name},latency,1,s,{commit}\n" for name, commits in (("all", "zamb"), ("late", "mb")) for commit in commits
    ]
    (tmp_path / "h.csv").write_text("benchmark,metric,value,unit,commit\n" + "".join(rows))
    (timeline,), _ = load_timelines([str(tmp_path / "h.csv")])
    assert "".join(one.commit for one in timeline.points) == "zamb"

import re

from helpers import bench_ci, write
from made_up import record
from made_up_nights import night, noisy, write_csv

from bench_ci.model.results_file import write_results


def test_writing_again_replaces_only_what_is_ours(tmp_path):
    out = tmp_path / "site"
    assert bench_ci("dashboard", write_csv(tmp_path / "h.csv", {"gemv": noisy()}), "--out", out).code == 0
    (out / "CNAME").write_text("mine")
    (old,) = out.rglob("values-*.js")
    page = (out / "index.html").read_text()
    done = bench_ci("dashboard", write_csv(tmp_path / "h.csv", {"gemv": noisy(at30=1)}), "--out", out)
    assert (done.code, done.out.strip()) == (0, str(out / "index.html"))
    assert not old.exists() and len(list(out.rglob("values-*.js"))) == 1
    assert (out / "index.html").read_text() != page, "a cache must see new addresses"
    assert (out / "CNAME").exists() and (out / "bench-ci/uplot/LICENSE").exists()


def test_another_site_or_a_file_is_not_overwritten(tmp_path):
    source = write_csv(tmp_path / "h.csv", {"gemv": noisy()})
    (tmp_path / "index.html").write_text("mine")
    done = bench_ci("dashboard", source, "--out", tmp_path)
    assert (done.code, (tmp_path / "index.html").read_text()) == (2, "mine") and "not a dashboard of ours" in done.err
    assert bench_ci("dashboard", source, "--out", source).code == 2


def test_a_target_that_also_matches_a_case_of_the_past_is_no_error(tmp_path):
    for number in range(4):
        write_results(night(number, record(settings={"width": 1 + number // 2})), tmp_path / "runs" / f"{number}.json")
    targets = write(tmp_path / "t.yaml", "device: {}\ntargets: [{benchmark: gemv, metric: latency, value: 7, unit: s}]")
    assert bench_ci("dashboard", tmp_path / "runs", "--targets", targets, "--out", tmp_path / "site").code == 0
    assert re.findall(r'target\\":([\w.]+)', (tmp_path / "site/bench-ci/data.js").read_text()) == ["7.0"]

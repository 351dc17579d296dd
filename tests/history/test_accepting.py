"""An intended change is accepted by a line in the repository, and that line covers nothing else."""

import dataclasses
import re

import numpy as np
import pytest
from helpers import bench_ci, write
from made_up import record
from made_up_nights import analysed, night, noisy, write_csv

from bench_ci.commands.baseline import add_baseline
from bench_ci.gate.judge import Standards, judge
from bench_ci.history.accepted import ACCEPTED_FILE, entries_for, read_accepted
from bench_ci.model.results_file import write_results
from bench_ci.util.errors import InputError

HASH = "1234567890abcdef" * 2 + "12345678"


@pytest.fixture
def accepting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: read_accepted(write(tmp_path / ACCEPTED_FILE, text).relative_to(tmp_path))


def history(commit=lambda number: f"c{number}", **series):
    return [
        night(
            number,
            *(record(name, latency=one) for name, one in zip(series, values, strict=True) if one == one),
            revision={"commit": commit(number)},
        )
        for number, values in enumerate(zip(*series.values(), strict=True))
    ]


def changes(nights, accepted=()):
    return [change for alert in analysed(nights, accepted=accepted).alerts()[::-1] for change in alert.changes]


def states(nights, accepted):
    return sorted((change.benchmark, change.status) for change in changes(nights, accepted))


def test_the_line_that_history_prints_closes_the_alert_there_and_on_the_dashboard(tmp_path):
    path = write_csv(tmp_path / "h.csv", {"no": noisy(20, at12=0.5), "conv": noisy(20, seed=1)})
    before = bench_ci("history", path, cwd=tmp_path)
    assert before.code == 1 and str(ACCEPTED_FILE) in before.out
    write(tmp_path / ACCEPTED_FILE, re.search(r"(?m)^- \{.*", before.out)[0].replace("WHY", "checks for NaN"))
    after = bench_ci("history", path, "--json", cwd=tmp_path)
    assert after.code == 0 and [alert["status"] for alert in after.json["alerts"]] == ["accepted"]
    assert "accepted: checks for NaN" in after.row(commit="c12")["reason"] and "To accept" not in after.err
    assert bench_ci("dashboard", path, "--out", "site", cwd=tmp_path).code == 0
    assert any("accepted: checks for NaN" in file.read_text() for file in (tmp_path / "site").rglob("*.js"))


def test_another_benchmark_and_a_later_slowdown_stay_open(accepting):
    nights = history(gemv=noisy(40, at12=0.5, at30=0.5), conv=noisy(40, seed=1, at12=0.5))
    named = accepting("- {commit: c12, benchmarks: gemv, reason: why}")
    assert states(nights, named) == [("conv", "open"), ("gemv", "accepted"), ("gemv", "open")]
    assert states(nights, accepting("- {commit: c12, reason: why}"))[0] == ("conv", "accepted")


def test_one_line_covers_one_change_of_a_series_though_the_commit_stays(accepting):
    nights = history(lambda number: HASH if number > 10 else f"c{number}", gemv=noisy(40, at12=0.5, at30=0.5))
    assert states(nights, accepting("- {commit: '1234567', reason: why}")) == [("gemv", "accepted"), ("gemv", "open")]
    assert states(nights, accepting("- {commit: '123', reason: why}")) == [("gemv", "open")] * 2


def test_a_drift_is_accepted_only_up_to_a_size(accepting):
    values = noisy(150, sigma=0.01) * np.exp(0.002 * np.maximum(np.arange(150) - 30, 0))
    (drift,) = changes(history(gemv=values[:90]))
    (unbounded,) = changes(history(gemv=values[:90]), accepting(f"- {{commit: {drift.commit}, reason: why}}"))
    assert (unbounded.kind, unbounded.status) == ("drift", "open") and "needs `up_to`" in unbounded.reason
    bounded = accepting(*entries_for([drift]))
    assert states(history(gemv=values[:90]), bounded) == [("gemv", "accepted")]
    assert entries_for([drift, dataclasses.replace(drift, kind="absence", new=None)]) == entries_for([drift])
    (grown,) = changes(history(gemv=values), bounded)
    assert grown.status == "open" and f"{ACCEPTED_FILE}:1 accepts" in grown.reason


def test_a_removed_case_can_be_accepted_and_a_crash_cannot(accepting):
    nights = history(gemv=noisy(20), conv=[*noisy(12), *[np.nan] * 8])
    for one in nights[12:]:
        one.cases = [record("gemv", fields={"status": "error", "reason": "out of range", "measurements": []})]
    assert states(nights, accepting("- {commit: c12, reason: why}")) == [("conv", "accepted"), ("gemv", "open")]
    assert "gemv" not in "".join(entries_for(changes(nights)))


def test_a_line_that_names_no_change_is_pointed_out(accepting):
    entries = accepting("- {commit: c12, reason: since recovered}\n- {commit: c5, reason: a slip}")
    (note,) = analysed(history(gemv=noisy(40, at12=0.5, at25=-1 / 3)), accepted=entries).notes
    assert f"answers to {ACCEPTED_FILE}:2." in note


def test_the_gate_takes_an_accepted_level_as_the_new_one(accepting, tmp_path):
    *earlier, newest = history(gemv=noisy(35, at30=0.3))
    for number, results in enumerate(earlier):
        write_results(results, tmp_path / f"runs/{number}.json")
    for text, verdict in (("# nothing yet", "regressed"), ("- {commit: c30, reason: why}", "pass")):
        accepting(text)
        add_baseline(standards := Standards(), "runs", [newest])
        assert [row.verdict for row in judge([newest], standards).rows] == [verdict]


@pytest.mark.parametrize("commit", ["0123456", "1234567", "12e4567", "2025-01-31"])
def test_a_commit_needs_no_quotes(tmp_path, commit):
    (tmp_path / "accepted.yaml").write_text(f"- {{commit: {commit}, benchmarks: 1e3, reason: no}}")
    (entry,) = read_accepted(tmp_path / "accepted.yaml")
    assert (entry.commit, entry.benchmarks, entry.reason) == (commit, ["1e3"], "no")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("commit: c12", ":1: expected a list"),
        ("\n- {commit: [c12], reason: why}", ":2: .*commit: expected a valid string"),
        ("- {commit: c12}", "'reason' is required"),
        ("- {commit: c12, benchmark: gemv, reason: why}", "did you mean 'benchmarks'"),
        ("- {commit: c12, benchmarks: [], reason: why}", "at least 1 item"),
        ("- {commit: c12, up_to: 0.5, reason: why}", "not a percentage"),
    ],
)
def test_mistakes_are_named(accepting, text, said):
    with pytest.raises(InputError, match=said):
        accepting(text)

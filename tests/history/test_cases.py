"""Failures, absences, and which runs make one series."""

from datetime import timedelta

import pytest
from made_up import XEON, record
from made_up_nights import START, analysed, changes, night, noisy

from bench_ci.formats.reading import read_path
from bench_ci.history.loading import load_timelines
from bench_ci.model.device import Device
from bench_ci.util.errors import InputError


def history(special, nights=20):
    """`special` gives gemv's record for a night, or None for none."""
    return [night(number, record("other"), *filter(None, [special(number)])) for number in range(nights)]


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [({"status": "error", "reason": "boom"}, "error"), ({"accuracy": {"status": "wrong", "reason": "boom"}}, "wrong")],
)
def test_a_failure_is_raised_at_once_and_recovers(fields, verdict):
    nights = history(lambda number: record(fields=fields if 10 <= number < 15 else {}))
    (change,) = changes(nights[:11])
    assert (change.verdict, change.good, change.commit, change.raised_at) == (verdict, "c9", "c10", "c10")
    assert (change.reason, analysed(nights[:11]).report().verdict) == ("boom", "fail")
    assert [(one.status, one.recovered_at) for one in changes(nights)] == [("recovered", "c15")]


def test_the_timings_of_a_wrong_answer_are_no_improvement():
    wrong = {"accuracy": {"status": "wrong"}}
    nights = history(lambda number: record(latency=1e-6, fields=wrong) if number >= 10 else record())
    assert [one.verdict for one in changes(nights)] == ["wrong"]


def test_listing_a_failure_as_known_ends_its_alert():
    def gemv(number):
        return record(fields={"status": "error", "known_failure": "upstream" * (number > 14)} if number > 9 else {})

    assert [alert.status for alert in analysed(history(gemv)).alerts()] == ["ended"]


def test_a_planned_case_without_a_result_is_missing_at_once():
    nights = history(lambda number: record())
    nights[-1].cases.pop()
    assert [(one.verdict, one.raised_at) for one in changes(nights)] == [("missing", "c19")]


@pytest.mark.parametrize("after", [None, record(fields={"status": "skipped"})])
def test_a_case_that_disappears_is_missing_at_once_and_for_good(after):
    nights = history(lambda number: record() if number < 10 else after, 50)
    assert [(one.verdict, one.commit, one.raised_at, one.status) for one in changes(nights[:20])] == [
        ("missing", "c10", "c10", "open")
    ]
    assert [analysed(some).report().verdict for some in (nights[:11], nights)] == ["fail", "fail"]


@pytest.mark.parametrize("broken", [1, 5])
def test_the_alert_of_a_case_that_only_ever_failed_ends_when_it_is_gone(broken):
    # A benchmark file that cannot be imported is such a case, until it is mended.
    failing = record("benchmarks/new.py", fields={"status": "error"})
    nights = history(lambda number: failing if 10 <= number < 10 + broken else None)
    assert analysed(nights[: 10 + broken]).report().verdict == "fail"
    assert [(one.verdict, one.status) for one in changes(nights[: 13 + broken])] == [("error", "ended")]
    assert analysed(nights).report().verdict == "pass"


@pytest.mark.parametrize(("runner", "verdicts"), [("cpu", ["pass", "pass"]), ("other", ["fail", "fail"])])
def test_a_shard_that_was_given_another_processor_is_not_missed(runner, verdicts):
    def second_shard(number):
        moved = number >= 10
        shard = {"runner": runner if moved else "cpu", "index": 2, "count": 2}
        return night(number, record(), shard=shard, device=Device(kind="cpu", name="new") if moved else XEON)

    first = [night(number, record("other"), shard={"runner": "cpu", "count": 2}) for number in range(15)]
    runs = [[*first[:nights], *map(second_shard, range(nights))] for nights in (11, 15)]
    assert [analysed(some).report().verdict for some in runs] == verdicts


def test_a_metric_that_disappears_is_missing():
    (change,) = changes(history(lambda number: record(speedup=2) if number < 10 else record()))
    assert (change.verdict, change.metric) == ("missing", "speedup")


def test_a_weekly_case_is_not_missed_in_between():
    assert changes(history(lambda number: None if number % 7 else record(), 69)) == []


def test_a_new_definition_or_device_starts_a_new_series():
    values = noisy(at30=1)
    redefined = [night(n, record(latency=v, fields={"definition": str(n < 30)})) for n, v in enumerate(values)]
    other = Device(kind="cpu", name="new")
    moved = [night(n, record(latency=v), device=XEON if n < 30 else other) for n, v in enumerate(values)]
    assert changes(redefined) == changes(moved) == []
    assert [row.verdict for row in analysed(redefined[:33]).report().rows] == ["new"]


def test_a_series_of_the_first_release_goes_on_through_another_python():
    def defined(number):
        later = {"definition": "new", "former_definition": "old" if number < 29 else "other"}
        return {"definition": "old"} if number < 27 else later

    runs = [night(n, record(latency=v, fields=defined(n))) for n, v in enumerate(noisy(at30=1))]
    for some in (runs, runs[::-1]):
        (timeline,) = analysed(some).timelines
        assert len(timeline.series) == 1 and [one.commit for one in changes(some)] == ["c30"]


def test_imported_runs_of_one_commit_and_time_are_rounds():
    runs = [night(0, record(latency=value), imported_from="csv") for value in (1.0, 9.0, 2.0)]
    assert analysed(runs).timelines[0].values.tolist() == [[2.0]]


def test_shards_are_one_night_and_a_commit_measured_again_is_another():
    def shard(day, minutes, name, commit):
        return night(0, record(name), timestamp=START + timedelta(day, minutes=minutes), revision={"commit": commit})

    runs = [shard(0, 0, "a", "x"), shard(0, 1, "a", "y"), shard(0, 2, "b", "x"), shard(0, 3, "b", "y")]
    runs += [shard(0, 4, "a", "y"), shard(0, 5, "b", "y"), shard(1, 0, "b", "y"), shard(1, 1, "a", "y")]
    (timeline,) = analysed(runs[::-1]).timelines
    assert [one.commit for one in timeline.points] == ["x", "y", "y", "y"]
    assert timeline.ran.all()


def test_two_runners_with_one_processor_have_their_own_series():
    def run(number, runner, latency):
        return night(number, record(latency=latency), shard={"runner": runner})

    runs = [run(n, name, value) for n, v in enumerate(noisy(at30=0.2)) for name, value in (("new", v), ("old", 5.0))]
    assert [(one.device, one.commit) for one in changes(runs)] == [(f"{XEON.id} (new)", "c30")]


def loaded(folder, rows):
    (folder / "h.csv").write_text("\n".join(["benchmark,metric,value,unit,commit,timestamp,meta.status", *rows, ""]))
    return load_timelines([str(folder / "h.csv")])[0][0]


def test_rows_with_their_own_times_are_one_point_until_a_metric_repeats(tmp_path):
    rows = [("latency,1,s", "a", ""), ("peak_memory,2,B", "a", "")]
    rows += [("latency,3,s", "a", ""), ("peak_memory,4,B", "a", "")]
    rows += [("latency,,s", "b", "killed"), ("peak_memory,6,B", "b", "")]
    timeline = loaded(tmp_path, [f"x,{row[0]},{row[1]},2026-01-05T10:00:0{n}Z,{row[2]}" for n, row in enumerate(rows)])
    assert [point.commit for point in timeline.points] == ["a", "a", "b"]
    assert timeline.values[:, :2].tolist() == [[1, 3], [2, 4]] and timeline.ran.tolist() == [[True, True, False]]


def test_undated_commits_in_an_unclear_order_are_refused(tmp_path):
    def rows(*listed):
        return [f"{name},latency,1,s,{commit},," for name, commit in listed]

    assert [point.commit for point in loaded(tmp_path, rows("xa", "xb", "yb")).points] == ["a", "b"]
    with pytest.raises(InputError, match="y has a before b, but b comes first in the file; add timestamps"):
        loaded(tmp_path, rows("xb", "ya", "yb"))
    assert len(read_path(tmp_path / "h.csv")) == 2

"""A count's steps are evidence for other changes, and never an alert."""

import pytest
from made_up import record
from made_up_nights import analysed, changes, night, noisy

from bench_ci.history.analysis import MOST_STEPS, count_series
from bench_ci.history.counts import describe_steps


def history(counts, latencies=None, metric="python_calls"):
    """None is a night without the count."""
    latencies = noisy(len(counts)) if latencies is None else latencies
    return [
        night(number, record(latency=latency, **{} if count is None else {metric: count}))
        for number, (count, latency) in enumerate(zip(counts, latencies, strict=True))
    ]


@pytest.mark.parametrize(
    ("counts", "steps"),
    [
        ([120] * 19 + [121], [("c19", 120, 121)]),
        ([120] + [180] * 18 + [0], [("c1", 120, 180), ("c19", 180, 0)]),
        ([120] * 9 + [180] + [120] * 10, [("c9", 120, 180), ("c10", 180, 120)]),
        ([None] * 15 + [120] * 2 + [None] + [180] * 2, [("c18", 120, 180)]),
        ([120] * 10 + [None] * 10, [(None, None, 120)]),
    ],
)
@pytest.mark.parametrize("replay", [False, True])
def test_every_step_is_found_at_its_first_point_and_raises_nothing(counts, steps, replay):
    analysis = analysed(history(counts), suite_wide=True)
    report = analysis.report(replay)
    rows = [row for row in report.as_json()["rows"] if row["metric"] == "python_calls"]
    assert [(row["commit"], row["baseline"], row["value"]) for row in rows] == steps
    assert (report.verdict, analysis.findings, count_series(analysis.timelines)) == ("pass", [[]], 1)
    assert report.rows == analysed(history([None] * 20)).report(replay).rows


def test_a_report_keeps_the_newest_steps():
    rows = analysed(history(range(30))).report().counts
    assert [row.commit for row in rows] == [f"c{number}" for number in range(30 - MOST_STEPS, 30)]


def test_a_new_definition_is_no_step():
    nights = [night(n, record(python_calls=120 + n // 5, fields={"definition": str(n // 5)})) for n in range(10)]
    assert [(row.commit, row.value) for row in analysed(nights).report().counts] == [(None, 121)]


@pytest.mark.parametrize(
    ("counts", "evidence"),
    [
        ([120] * 20 + [180] * 10, ["python_calls 120 → 180 at c20"]),
        ([100] * 19 + [120] + [180] + [200] * 9, ["python_calls 120 → 180 at c20"]),
        ([120] * 19 + [180] * 11, []),
        ([120] * 21 + [180] * 9, []),
        ([None] * 20 + [180] * 10, []),
        ([120] * 15 + [None] * 5 + [180] * 10, []),
    ],
)
def test_a_slowdown_names_the_counts_that_stepped_in_its_range(counts, evidence):
    nights = history(counts, noisy(30, at20=0.5))
    for number, one in enumerate(nights):
        one.cases.append(record("other", python_calls=1 + (number >= 20)))
    (change,) = changes(nights)
    assert (change.metric, change.good, change.bad, change.work_changes) == ("latency", "c19", "c20", evidence)
    assert analysed(nights).report().rows[0].reason.split("; ")[1:] == evidence


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([1000, 2000, 2000, 3000], "allocated_bytes 1.00 kB → 3.00 kB in 2 steps from c1 to c3"),
        ([4_000_000] * 3 + [4_000_064], "allocated_bytes 4,000,000 B → 4,000,064 B at c3"),
        ([1000, 2000, 2000, 1000], ""),
    ],
)
def test_a_wide_range_gives_the_net_change(sizes, words):
    (timeline,) = analysed(history(sizes, metric="allocated_bytes")).timelines
    assert describe_steps(timeline, 1, 0, 3) == words


def test_counts_do_not_push_a_history_beyond_its_limit(monkeypatch):
    monkeypatch.setattr("bench_ci.history.timelines.MOST_CELLS", 20)
    assert analysed(history([120] * 20)).timelines[0].values.size == 40

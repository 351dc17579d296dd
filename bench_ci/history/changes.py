"""All lasting changes in one device's timeline."""

import math
from collections import defaultdict
from itertools import groupby

import numpy as np

from bench_ci.history.context import Context
from bench_ci.history.failures import find_failures
from bench_ci.history.finding import Finding
from bench_ci.history.segments import Placed, Segments
from bench_ci.model.metrics import THRESHOLD, least_threshold
from bench_ci.model.timeline import Series, Timeline
from bench_ci.stats import common_mode
from bench_ci.stats.change_points import RATE
from bench_ci.stats.exact_changes import exact_change_points
from bench_ci.stats.noise import Flags, Floats, logarithm


def is_timed(series: Series) -> bool:
    return series.unit == "s" or (series.better == "higher" and "/" in series.unit)


def last_points(timeline: Timeline) -> list[int]:
    measured = timeline.values == timeline.values
    return [
        int(point)
        for point in np.where(measured.any(axis=1), len(timeline.points) - 1 - measured[:, ::-1].argmax(axis=1), -1)
    ]


def superseded(timeline: Timeline) -> set[int]:
    """The series whose case has since been measured with another definition or unit."""
    last = last_points(timeline)
    newest = {(timeline.series[row].case, timeline.series[row].metric): row for row in np.argsort(last).tolist()}
    return set(range(len(last))) - set(newest.values())


def find_changes(timeline: Timeline, threshold: float = THRESHOLD, rate: float = RATE) -> list[Finding]:
    """In the order of raising. Whether and when a change is raised never depends on later points."""
    found = find_failures(timeline) + (_level_changes(timeline, threshold, rate) if timeline.series else [])
    old = superseded(timeline)
    for one in found:
        if (one.series in old or timeline.removed[one.case]) and one.change.status == "open":
            one.change.status = "ended"
    return sorted(found, key=lambda one: (one.raised, one.point, one.change.case, one.change.metric))


def _level_changes(timeline: Timeline, threshold: float, rate: float) -> list[Finding]:
    series = timeline.series
    signs = np.array([(1 if one.better == "lower" else -1) if one.is_judged else np.nan for one in series])
    worse = logarithm(timeline.values) * signs[:, None]
    timed = np.array([is_timed(one) and one.is_judged for one in series])
    least = np.array([least_threshold(one.metric, bool(one.definition)) for one in series])
    smallest = np.log1p([one.smallest(threshold) for one in series])
    # A case's throughput repeats its latency, and must not vote twice.
    voters = {
        (series[row].case, series[row].definition): row for row in np.flatnonzero(timed & (least == 0)).tolist()[::-1]
    }
    movement = common_mode.movement(worse[sorted(voters.values())], timeline.probes, rate)
    placed = _exact(series, worse, ~timed)
    exact = {
        (one.change_point.row, one.change_point.up, one.change_point.onset + near)
        for one in placed
        for near in range(-2, 3)
    }
    change_points = common_mode.find_change_points(worse, smallest, rate, movement, timed)
    placed += [
        Placed(change_point, 0, point)
        for change_point, point in change_points
        if (change_point.row, change_point.up, change_point.onset) not in exact
    ]
    _agree_on_onsets(placed, worse)
    by_row = defaultdict(list)
    for one in placed:
        by_row[one.change_point.row].append(one)
    context = Context(timeline)
    return [
        finding
        for row, own in by_row.items()
        for finding in Segments(context, row, worse[row], float(smallest[row]), bool(timed[row])).findings(own)
    ]


def _exact(series: list[Series], worse: Floats, eligible: Flags) -> list[Placed]:
    placed = []
    for row in np.flatnonzero(eligible).tolist():
        points = np.flatnonzero(worse[row] == worse[row])
        values = worse[row, points]
        if (values[1:] == values[:-1]).any():
            change_points = exact_change_points(row, values, series[row].unit == "count")
            # Any step counts, unless the benchmark says how large one must be.
            own = math.log1p(series[row].smallest(0)) if series[row].thresholds else 0
            placed += [
                Placed(one, 0, int(points[one.raised]), exact=True)
                for one in change_points
                if abs(values[one.onset] - values[one.since]) >= own
            ]
    return placed


def _agree_on_onsets(placed: list[Placed], worse: Floats) -> None:
    """Where noise leaves a choice, an onset goes to the point that other series, as known by then, agree on."""
    votes: dict[tuple[int, bool], float] = defaultdict(float)
    for _, together in groupby(sorted(placed, key=lambda one: one.raised), key=lambda one: one.raised):
        choices = []
        for one in together:
            points = np.flatnonzero(worse[one.change_point.row] == worse[one.change_point.row])
            losses = {int(points[onset]): loss for onset, loss in one.change_point.doubt.items()}
            total = sum(math.exp(-loss) for loss in losses.values())
            for point, loss in losses.items():
                votes[point, one.change_point.up] += math.exp(-loss) / total
            choices.append((one, losses))
        for one, losses in choices:
            one.point = max(
                (2 * math.log1p(votes[point, one.change_point.up]) - loss, point) for point, loss in losses.items()
            )[1]

"""All lasting changes in one device's timeline."""

import math
from collections import defaultdict
from itertools import groupby

import numpy as np

from bench_ci.gate import paired
from bench_ci.gate.history import shared
from bench_ci.gate.history.context import Context
from bench_ci.gate.history.exact import exact_shifts
from bench_ci.gate.history.failures import RETIRED, find_failures
from bench_ci.gate.history.finding import Finding
from bench_ci.gate.history.levels import Levels, Placed
from bench_ci.gate.history.noise import Flags, Floats, logarithm
from bench_ci.gate.history.scan import RATE
from bench_ci.records.timeline import Series, State, Timeline

THRESHOLD = paired.THRESHOLD


def is_judged(series: Series) -> bool:
    """What a case costs to run depends on how many rounds it needed."""
    return series.metric != "duration"


def is_timed(series: Series) -> bool:
    return series.unit == "s" or (series.better == "higher" and "/" in series.unit)


def last_nights(timeline: Timeline) -> list[int]:
    measured = timeline.values == timeline.values
    return [
        int(night)
        for night in np.where(measured.any(axis=1), len(timeline.nights) - 1 - measured[:, ::-1].argmax(axis=1), -1)
    ]


def superseded(timeline: Timeline) -> set[int]:
    """The series whose case has since been measured with another definition or unit."""
    last = last_nights(timeline)
    newest = {(timeline.series[row].case, timeline.series[row].metric): row for row in np.argsort(last).tolist()}
    return set(range(len(last))) - set(newest.values())


def find_changes(timeline: Timeline, threshold: float = THRESHOLD, rate: float = RATE) -> list[Finding]:
    """In the order of raising. Whether and when a change is raised never depends on later nights."""
    found = find_failures(timeline) + (_level_changes(timeline, threshold, rate) if timeline.series else [])
    gone = {
        (one.case, one.change.metric) for one in found if one.change.kind == "absence" and one.change.status == "ended"
    }
    removed = timeline.states[:, -RETIRED:].max(axis=1) == State.ABSENT
    old = superseded(timeline)
    for one in found:
        over = one.series in old or (
            one.series is not None and (removed[one.case] or (one.case, one.change.metric) in gone)
        )
        if over and one.change.status == "open":
            one.change.status = "ended"
    return sorted(found, key=lambda one: (one.raised, one.night, one.change.case, one.change.metric))


def _level_changes(timeline: Timeline, threshold: float, rate: float) -> list[Finding]:
    series = timeline.series
    signs = np.array([(1 if one.better == "lower" else -1) if is_judged(one) else np.nan for one in series])
    worse = logarithm(timeline.values) * signs[:, None]
    timed = np.array([is_timed(one) and is_judged(one) for one in series])
    compiling = np.array([one.metric == "compilation_time" and bool(one.definition) for one in series])
    smallest = np.log1p(np.where(compiling, max(threshold, paired.COMPILE_THRESHOLD), threshold))
    # A case's throughput repeats its latency, and must not vote twice.
    voters = {
        (series[row].case, series[row].definition): row for row in np.flatnonzero(timed & ~compiling).tolist()[::-1]
    }
    movement = shared.movement(worse[sorted(voters.values())], timeline.probes, rate)
    placed = _exact(series, worse, ~timed)
    exact = {(one.shift.row, one.shift.up, one.shift.onset + near) for one in placed for near in range(-2, 3)}
    shifts = shared.find_shifts(worse, smallest, rate, movement, timed)
    placed += [Placed(shift, 0, night) for shift, night in shifts if (shift.row, shift.up, shift.onset) not in exact]
    _agree_on_onsets(placed, worse)
    by_row = defaultdict(list)
    for one in placed:
        by_row[one.shift.row].append(one)
    context = Context(timeline)
    return [
        finding
        for row, own in by_row.items()
        for finding in Levels(context, row, worse[row], float(smallest[row]), bool(timed[row])).findings(own)
    ]


def _exact(series: list[Series], worse: Floats, eligible: Flags) -> list[Placed]:
    placed = []
    for row in np.flatnonzero(eligible).tolist():
        nights = np.flatnonzero(worse[row] == worse[row])
        values = worse[row, nights]
        if (values[1:] == values[:-1]).any():
            shifts = exact_shifts(row, values, series[row].unit == "count")
            placed += [Placed(shift, 0, int(nights[shift.raised]), exact=True) for shift in shifts]
    return placed


def _agree_on_onsets(placed: list[Placed], worse: Floats) -> None:
    """Where noise leaves a choice, a shift is blamed on the night that other shifts known by then point to."""
    votes: dict[tuple[int, bool], float] = defaultdict(float)
    for _, together in groupby(sorted(placed, key=lambda one: one.raised), key=lambda one: one.raised):
        choices = []
        for one in together:
            nights = np.flatnonzero(worse[one.shift.row] == worse[one.shift.row])
            losses = {int(nights[onset]): loss for onset, loss in one.shift.doubt.items()}
            total = sum(math.exp(-loss) for loss in losses.values())
            for night, loss in losses.items():
                votes[night, one.shift.up] += math.exp(-loss) / total
            choices.append((one, losses))
        for one, losses in choices:
            one.night = max(
                (2 * math.log1p(votes[night, one.shift.up]) - loss, night) for night, loss in losses.items()
            )[1]

"""A timeline's series as the detectors read them, and the change points that a series shows by itself."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from bench_ci.history.context import Context
from bench_ci.history.counts import Work
from bench_ci.model.alert import Evidence
from bench_ci.model.metrics import least_threshold
from bench_ci.model.timeline import Series, Timeline
from bench_ci.stats import common_mode
from bench_ci.stats.change_points import LASTING, SEGMENT_POINTS, ChangePoint
from bench_ci.stats.exact_changes import exact_change_points
from bench_ci.stats.noise import MEMORY, Ints, logarithm, middle, spread_of

_NEAR = 2


@dataclass
class Placed:
    """A change point with its place among the timeline's points."""

    change_point: ChangePoint
    point: int
    """The point that it is blamed on."""
    raised: int
    evidence: Evidence = "history"
    exact: bool = False
    pinned: bool = False
    """Something other than noisy values gave its onset."""
    paired: float | None = None
    """Its size in a paired comparison, as a logarithm."""

    def is_same(self, other: "Placed") -> bool:
        """Whether two rules have found one change in a series. They may differ on its onset."""
        one, two = self.change_point, other.change_point
        near = abs(one.onset - two.onset) <= _NEAR or (one.onset <= two.raised and two.onset <= one.raised)
        if self.pinned or other.pinned:
            near = not one.doubt.keys().isdisjoint(two.doubt) or self._rests_on(other) or other._rests_on(self)
        return one.up == two.up and near

    def _rests_on(self, other: "Placed") -> bool:
        """A slow point or two just before a step look like its beginning, and the count knows better."""
        ahead = other.change_point.onset - self.change_point.onset
        return not self.pinned and other.evidence == "count" and 0 < ahead < LASTING


def is_timed(series: Series) -> bool:
    return series.unit == "s" or (series.better == "higher" and "/" in series.unit)


def _smallest(series: Series, threshold: float, compile_threshold: float | None) -> float:
    if series.metric == "compilation_time" and compile_threshold is not None:
        return dict(series.thresholds).get(series.metric, compile_threshold)
    return series.smallest(threshold)


class Levels:
    def __init__(self, timeline: Timeline, threshold: float, compile_threshold: float | None = None) -> None:
        self.timeline, self.context, self.work, series = timeline, Context(timeline), Work(timeline), timeline.series
        signs = np.array([(1 if one.better == "lower" else -1) if one.is_judged else np.nan for one in series])
        self.worse = logarithm(timeline.values) * signs[:, None]
        """Logarithms, higher for worse."""
        self.timed = np.array([is_timed(one) and one.is_judged for one in series], np.bool_)
        least = np.array([least_threshold(one.metric, bool(one.definition)) for one in series])
        self.smallest = np.log1p([_smallest(one, threshold, compile_threshold) for one in series])
        # A case's throughput repeats its latency, and must not vote twice.
        rows = np.flatnonzero(self.timed & (least == 0)).tolist()[::-1]
        self._voters = sorted({(series[row].case, series[row].definition): row for row in rows}.values())
        self._scanned: dict[float, list[Placed]] = {}

    def points(self, row: int) -> Ints:
        """Those at which a series has a value. A change point's positions count these."""
        return np.flatnonzero(self.worse[row] == self.worse[row])

    def step_at(self, row: int, onset: int, raised: int, evidence: Evidence, pinned: bool = False) -> Placed:
        """A step up whose onset is known."""
        change_point = ChangePoint(row, onset, raised, True, False, max(onset - SEGMENT_POINTS, 0), {onset: 0.0})
        points = self.points(row)
        return Placed(change_point, int(points[onset]), int(points[raised]), evidence, pinned=pinned)

    def lift(self, row: int, onset: int, first: int, end: int) -> float:
        """How far the values from `first` to `end` lie above those before `onset`."""
        values = self.worse[row, self.points(row)]
        return middle(values[first:end]) - middle(values[max(onset - SEGMENT_POINTS, 0) : onset])

    def sigma(self, row: int, end: int) -> float:
        """A series' noise before a position. Infinite while it has too few values to tell."""
        gaps = np.sort(np.abs(np.diff(self.worse[row, self.points(row)[:end][-MEMORY:]])))
        return spread_of(gaps) if len(gaps) > _NEAR else math.inf

    def lasting(self, rate: float) -> list[Placed]:
        """At so many false alarms for each point of a series."""
        exact = self._exact()
        near = {
            (one.change_point.row, one.change_point.up, one.change_point.onset + shift)
            for one in exact
            for shift in range(-_NEAR, _NEAR + 1)
        }
        placed = exact + [
            replace(one)
            for one in self._scan(rate)
            if (one.change_point.row, one.change_point.up, one.change_point.onset) not in near
        ]
        self._agree_on_onsets(placed)
        return placed

    def _scan(self, rate: float) -> list[Placed]:
        if rate not in self._scanned and self.timeline.series:
            movement = common_mode.movement(self.worse[self._voters], self.timeline.probes, rate)
            found = common_mode.find_change_points(self.worse, self.smallest, rate, movement, self.timed)
            self._scanned[rate] = [Placed(change_point, 0, point) for change_point, point in found]
        return self._scanned.get(rate, [])

    def _exact(self) -> list[Placed]:
        placed = []
        for row in np.flatnonzero(~self.timed).tolist():
            points = self.points(row)
            values = self.worse[row, points]
            if (values[1:] == values[:-1]).any():
                series = self.timeline.series[row]
                # Any step counts, unless the benchmark says how large one must be.
                own = math.log1p(series.smallest(0)) if series.thresholds else 0
                placed += [
                    Placed(one, 0, int(points[one.raised]), exact=True, pinned=True)
                    for one in exact_change_points(row, values, series.unit == "count")
                    if abs(values[one.onset] - values[one.since]) >= own
                ]
        return placed

    def _agree_on_onsets(self, placed: list[Placed]) -> None:
        """Where noise leaves a choice, an onset goes to the point that other series, as known by then, agree on."""
        votes: dict[tuple[int, bool], float] = defaultdict(float)
        for _, together in groupby(sorted(placed, key=lambda one: one.raised), key=lambda one: one.raised):
            choices = []
            for one in together:
                points = self.points(one.change_point.row)
                losses = {int(points[onset]): loss for onset, loss in one.change_point.doubt.items()}
                total = sum(math.exp(-loss) for loss in losses.values())
                for point, loss in losses.items():
                    votes[point, one.change_point.up] += math.exp(-loss) / total
                choices.append((one, losses))
            for one, losses in choices:
                up = one.change_point.up
                one.point = max((2 * math.log1p(votes[point, up]) - loss, point) for point, loss in losses.items())[1]

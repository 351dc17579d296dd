"""Steps that a series alone cannot yet tell from chance, and the other evidence that confirms them sooner."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bench_ci.history.counts import NOTABLE
from bench_ci.history.levels import Levels, Placed
from bench_ci.model.alert import Evidence
from bench_ci.stats.change_points import LASTING, SEGMENT_POINTS, SUSPICION_RATE
from bench_ci.stats.jumps import WATCHED, find_jumps
from bench_ci.stats.noise import MEMORY, Floats, rank_lead
from bench_ci.util.grouping import grouped

_DAY = 24 * 3600
_REMEMBERED = 180 * _DAY
# docs/reference/figures.md says how the constants below were chosen.
_CLEAR = 1.5
_MARGIN = 2.0
_STILL_AHEAD = 3.0
_FEWEST_TOGETHER = 3
_ONE_SIDED = 1.645


@dataclass
class Suspicion:
    placed: Placed
    stands: bool
    """At the series' newest point."""


class Passing:
    """The jumps that came back by themselves, anywhere in a project. They show what its noise can do."""

    def __init__(self, everything: list["Suspicions"]) -> None:
        self._by_length = {
            length: np.concatenate([np.empty((2, 0)), *(one.passed(length) for one in everything)], axis=1)
            for length in range(LASTING, WATCHED)
        }

    def highest(self, length: int, time: float) -> float:
        """The clearance of those that stayed out for so many points, as far as they were known by then."""
        times, clearance = self._by_length[length]
        return float(clearance[(times <= time) & (times > time - _REMEMBERED)].max(initial=0))


class Suspicions:
    def __init__(self, levels: Levels) -> None:
        self.levels, timeline = levels, levels.timeline
        self._times = np.array([one.seconds or n * _DAY for n, one in enumerate(timeline.points)])
        present = levels.worse == levels.worse
        self._known, self._points = present.sum(axis=1), np.argsort(~present, axis=1, kind="stable")
        self._jumps = find_jumps(np.take_along_axis(levels.worse, self._points, axis=1), levels.smallest)
        self._lasting = [
            replace(one, evidence="") for one in levels.lasting(SUSPICION_RATE) if not one.exact and self._is_rise(one)
        ]
        lasting = [Suspicion(one, self._still_holds(one)) for one in self._lasting]
        self.sources = [list(self._of_counts()), lasting, list(self._of_jumps())]
        """Those that know their onset best come first."""

    def passed(self, length: int) -> Floats:
        which, back = self._jumps.passed(length)
        times = self._times[self._points[self._jumps.rows[which], back]]
        return np.stack([times, self._jumps.trusted[which, length - 1]])

    def _is_rise(self, one: Placed) -> bool:
        """The end of a short spell of better values is none."""
        at = one.change_point
        lift = self.levels.lift(at.row, at.onset, at.onset, at.raised + 1)
        return at.up and (at.gradual or lift >= self.levels.smallest[at.row])

    def _still_holds(self, one: Placed) -> bool:
        at, end = one.change_point, int(self._known[one.change_point.row])
        recent = end - max(LASTING, min((end - at.onset) // 2, SEGMENT_POINTS))
        lifts = (self.levels.lift(at.row, at.onset, first, end) for first in (at.onset, recent))
        if min(lifts) < self.levels.smallest[at.row]:
            return False
        # A few low values before it may have been all that made it a step.
        values = self.levels.worse[at.row, self._points[at.row, :end]]
        before, after = values[max(at.onset - MEMORY, 0) : at.onset], values[at.onset :][-MEMORY:]
        return len(after) <= WATCHED or rank_lead(before, after) > _STILL_AHEAD

    def _of_jumps(self) -> Iterator[Suspicion]:
        jumps, after = self._jumps, self._jumps.suspected()
        stands = jumps.onsets + jumps.lengths() == self._known[jumps.rows]
        for which in np.flatnonzero(after >= 0).tolist():
            row, onset = int(jumps.rows[which]), int(jumps.onsets[which])
            yield Suspicion(self.levels.step_at(row, onset, onset + int(after[which]), ""), bool(stands[which]))

    def _of_counts(self) -> Iterator[Suspicion]:
        """More work is certain, and whether it costs time is not, until the times rule that out."""
        levels = self.levels
        for row, series in enumerate(levels.timeline.series):
            if series.metric != "latency" or not series.definition:
                continue
            points, end = levels.points(row), int(self._known[row])
            for onset in np.flatnonzero(levels.work.rises(row, points) >= NOTABLE).tolist():
                if may_be_slower(levels, row, onset, onset + 1):
                    stands = end - onset <= WATCHED and may_be_slower(levels, row, onset, end)
                    stands = stands and levels.work.undone(row, points, onset) is None
                    yield Suspicion(levels.step_at(row, onset, onset, "", pinned=True), stands)

    def with_more_work(self) -> Iterator[Placed]:
        """Noise seldom falls on the very point at which a case begins to do much more work."""
        levels = self.levels
        for one in (one.placed for source in self.sources for one in source):
            at, series = one.change_point, levels.timeline.series[one.change_point.row]
            if one.pinned or at.gradual or not series.definition:
                continue
            points = levels.points(at.row)
            rises = levels.work.rises(at.row, points[: at.raised + 1])
            onsets = [onset for onset in at.doubt if math.log1p(rises[onset]) >= levels.smallest[at.row]]
            if onsets and not machine_explains(levels, one, at.raised + 1):
                yield levels.step_at(at.row, min(onsets, key=at.doubt.__getitem__), at.raised, "count", pinned=True)

    def clear(self, passing: Passing) -> Iterator[Placed]:
        """Far beyond every jump in the project that lasted as long and then came back."""
        jumps = self._jumps
        clear = np.flatnonzero(jumps.trusted[:, LASTING - 1] > _CLEAR).tolist()
        by_onset = {(int(jumps.rows[which]), int(jumps.onsets[which])): jumps.trusted[which, :-1] for which in clear}
        for one in self._lasting:
            at = one.change_point
            for length, clearance in enumerate(by_onset.get((at.row, at.onset), ()), 1):
                if (last := at.onset + length - 1) < at.raised or not clearance > _CLEAR:
                    continue
                point = max(int(self._points[at.row, last]), one.raised)
                if clearance > _MARGIN * passing.highest(length, self._times[point]):
                    yield self._raised(one, point, "history")
                    break

    def together(self, rate: float) -> Iterator[Placed]:
        """So many cases with a lasting step at one point do not come about by chance.

        `rate` is the project's allowance of false alarms for each point of a series.
        """
        series = self.levels.timeline.series
        judged = sum(one.is_judged for one in series)
        fewest = max(_unlikely(2 * SUSPICION_RATE * judged, rate * judged / 10), _FEWEST_TOGETHER)
        steps = sorted((one for one in self._lasting if not one.change_point.gradual), key=lambda one: one.raised)
        for group in grouped(steps, lambda one: one.point).values():
            by_case = grouped(group, lambda one: series[one.change_point.row].case)
            if len(by_case) >= fewest:
                enough = list(by_case.values())[fewest - 1][0].raised
                yield from (self._raised(one, max(one.raised, enough), "together") for one in group)

    def _raised(self, one: Placed, point: int, evidence: Evidence) -> Placed:
        position = int(np.searchsorted(self.levels.points(one.change_point.row), point, side="right")) - 1
        return replace(one, change_point=replace(one.change_point, raised=position), raised=point, evidence=evidence)


def may_be_slower(levels: Levels, row: int, onset: int, end: int) -> bool:
    """Whether the values from `onset` to `end` leave a slowdown as large as the threshold open."""
    error = levels.sigma(row, onset) * math.sqrt(1 / (end - onset) + 1 / min(onset, SEGMENT_POINTS))
    return bool(levels.lift(row, onset, onset, end) + _ONE_SIDED * error >= levels.smallest[row])


def machine_explains(levels: Levels, one: Placed, end: int) -> bool:
    at, timeline = one.change_point, levels.timeline
    if timeline.probes is None or not levels.timed[at.row]:
        return False
    points, step = levels.points(at.row), levels.lift(at.row, at.onset, at.onset, end)
    before, after = points[max(at.onset - SEGMENT_POINTS, 0) : at.onset], points[at.onset : end]
    # The probes run on the measured software, so they slow down with it.
    if step <= 0 or timeline.points[before[-1]].software != timeline.points[after[0]].software:
        return False
    return bool(levels.context.machine_explains(timeline.series[at.row].case, before, after, step))


def _unlikely(expected: float, chance: float) -> int:
    """The smallest number that a Poisson count reaches with less than this chance."""
    count, tail = 0, 1.0
    while tail >= max(chance, 1e-9) and expected:
        tail -= math.exp(count * math.log(expected) - expected - math.lgamma(count + 1))
        count += 1
    return count

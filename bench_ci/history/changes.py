"""All changes in one device's timeline: those that are confirmed, and those that are only suspected."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from bench_ci.history.answered import Answered
from bench_ci.history.failures import find_failures
from bench_ci.history.finding import Finding
from bench_ci.history.levels import Levels, Placed
from bench_ci.history.segments import Segments
from bench_ci.history.suspicions import Passing, Suspicions, machine_explains, may_be_slower
from bench_ci.model.answer import RangeAnswer
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.timeline import State, Timeline
from bench_ci.stats.change_points import RATE
from bench_ci.stats.noise import MEMORY
from bench_ci.util.grouping import grouped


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
    """Those that each series shows by itself, at so many false alarms for each of its points."""
    levels = Levels(timeline, threshold)
    return _in_order(timeline, _findings(levels, levels.lasting(rate)))


class Detection:
    """Whether and when a change is raised never depends on later points."""

    def __init__(self, levels: Levels, answers: Iterable[RangeAnswer]) -> None:
        self.levels, self.suspicions, self.answered = levels, Suspicions(levels), Answered(levels, answers)
        self._confirmed: dict[int, list[Placed]] = {}

    def findings(self, rate: float, passing: Passing, suspecting: bool) -> list[Finding]:
        """In the order of raising."""
        levels, suspicions = self.levels, self.suspicions
        sources = [
            suspicions.with_more_work(),
            levels.lasting(rate),
            suspicions.clear(passing),
            suspicions.together(rate),
            self.answered.steps(one.placed for source in suspicions.sources for one in source),
        ]
        confirmed = _distinct(sources, by_time=True)
        self._confirmed = grouped(confirmed, lambda one: one.change_point.row)
        found = _findings(levels, confirmed)
        standing = [[one.placed for one in source if one.stands and suspecting] for source in suspicions.sources]
        for one in _distinct([self._unexplained(source, len(levels.timeline.points)) for source in standing]):
            found.append(self._suspicion(one))
        found = _in_order(levels.timeline, found)
        self.answered.settle(found)
        return found

    def as_first_suspected(self) -> Iterator[Finding]:
        """Every suspicion that there has been, also those that have passed or were confirmed."""
        sources = [self._unexplained([one.placed for one in source]) for source in self.suspicions.sources]
        for one in _distinct(sources, by_time=True):
            yield Segments(self.levels, one.change_point.row).suspicion(one)

    def unresolved(self, findings: list[Finding]) -> list[Finding]:
        """The latencies in whose noise a slowdown at the newest point could hide, the likeliest first."""
        levels, found = self.levels, []
        newest = len(levels.timeline.points) - 1
        spoken_for = {one.series for one in findings if one.point == newest}
        for row, series in enumerate(levels.timeline.series):
            if series.metric != "latency" or row in spoken_for:
                continue
            points = levels.points(row)
            if (onset := len(points) - 1) > 0 and points[-1] == newest and may_be_slower(levels, row, onset, onset + 1):
                found.append(self._suspicion(levels.step_at(row, onset, onset, "")))
        self.answered.settle(found)
        return sorted(found, key=lambda one: -(one.change.ratio or 0))

    def _suspicion(self, one: Placed) -> Finding:
        at = one.change_point
        onsets = [other.change_point.onset for other in self._confirmed.get(at.row, ())]
        start = max((onset for onset in onsets if onset < at.onset), default=0)
        end = min((onset for onset in onsets if onset > at.onset), default=None)
        return Segments(self.levels, at.row).suspicion(one, start, end)

    def _unexplained(self, suspected: list[Placed], now: int | None = None) -> Iterator[Placed]:
        """Neither by a confirmed change nor by the machine, as known at a point or else when each was raised."""
        for one in suspected:
            at, point = one.change_point, one.raised if now is None else now
            known = [other for other in self._confirmed.get(at.row, ()) if other.raised <= point]
            drifts = [other for other in known if other.change_point.gradual and other.change_point.up]
            if any(map(one.is_same, known)) or any(0 < one.point - other.raised < MEMORY for other in drifts):
                continue
            if one.pinned or not machine_explains(self.levels, one, at.raised + 1 if now is None else now):
                yield one


def _distinct(sources: Iterable[Iterable[Placed]], by_time: bool = False) -> list[Placed]:
    """What several rules have found counts once: as the first rule has it, or as it was found first."""
    numbered = [(number, one) for number, source in enumerate(sources) for one in source]
    kept: dict[int, list[tuple[int, Placed]]] = {}
    for number, one in sorted(numbered, key=lambda pair: pair[1].raised * by_time):
        own = kept.setdefault(one.change_point.row, [])
        for place, (source, other) in enumerate(own):
            if (source != number or other.change_point.onset == one.change_point.onset) and one.is_same(other):
                own[place] = source, replace(other, paired=other.paired or one.paired)
                break
        else:
            own.append((number, one))
    return [one for own in kept.values() for _, one in own]


def _findings(levels: Levels, placed: list[Placed]) -> list[Finding]:
    by_row = grouped(placed, lambda one: one.change_point.row)
    return [finding for row, own in by_row.items() for finding in Segments(levels, row).findings(own)]


def _in_order(timeline: Timeline, steps: list[Finding]) -> list[Finding]:
    """With the failures. A step of a series that is no longer measured has ended."""
    old, found = superseded(timeline), find_failures(timeline) + steps
    for one in steps:
        if one.change.stands and (one.series in old or timeline.removed[one.case]):
            one.change.status = "ended"
    commits = [timeline.commit(point) for point in range(len(timeline.points))]
    for one in found:
        if one.recovered is None and one.change.recovered_at in commits[one.raised + 1 :]:
            states = timeline.states[one.case]
            later = (
                point for point in range(one.raised + 1, len(commits)) if commits[point] == one.change.recovered_at
            )
            one.recovered = max(later, key=lambda point: states[point] in (State.UNCHECKED, State.CORRECT))
    found = [one for one in found if one.series is None or one.change.evidence or one.change.stands]
    return sorted(found, key=lambda one: (one.raised, one.point, one.change.case, one.change.metric))

"""Nights that a device missed while others ran, and devices that stand in for each other."""

import bisect
import itertools
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench_ci.history.gaps import ONE_NIGHT, long_gaps
from bench_ci.model.timeline import Point, State, Timeline
from bench_ci.util.grouping import grouped

RETIRED = 30
"""A processor that others have stood in for on so many points is gone for good."""
_MOST_MISSED = 30
"""Of one outage. Further nights tell nothing new."""
_NIGHT = ONE_NIGHT.total_seconds()


class _Visit(NamedTuple):
    seconds: float
    timeline: int
    column: int
    point: Point


def mark_attendance(timelines: list[Timeline]) -> None:
    """Gives a device an empty point for each night that it missed."""
    visits = _visits(timelines)
    missed: list[tuple[_Visit, list[Point]]] = []
    for pool in _pools(timelines, visits):
        own = sorted(visit for number in pool for visit in visits[number])
        others = sorted(visit for number, some in enumerate(visits) if number not in pool for visit in some)
        missed += _missed(own, others)
        for one, other in itertools.permutations(pool, 2):
            _mark_stand_in(timelines[one], visits[one], timelines[other], visits[other])
    for last, points in sorted(missed, key=lambda item: -item[0].column):
        timelines[last.timeline].insert(last.column + 1, points)
    for timeline in timelines:
        for case, points in timeline.stood_in.items():
            timeline.removed[case] |= len(points) >= RETIRED


def _visits(timelines: list[Timeline]) -> list[list[_Visit]]:
    """Results without times are taken as one commit a day."""
    points = [point for one in sorted(timelines, key=lambda one: -len(one.points)) for point in one.points]
    dated = all(point.time for point in points)
    days = {commit: day for day, commit in enumerate(dict.fromkeys(point.commit for point in points))}
    return [
        [
            _Visit(point.seconds if dated else 2 * _NIGHT * days[point.commit], number, column, point)
            for column, point in enumerate(timeline.points)
        ]
        for number, timeline in enumerate(timelines)
    ]


class _Schedule:
    def __init__(self, visits: list[_Visit]) -> None:
        self.times = sorted(visit.seconds for visit in visits)
        self.by_commit = grouped(visits, lambda visit: visit.point.commit)
        steps = [
            later.seconds - one.seconds for one, later in itertools.pairwise(sorted(visits)) if not _twins(one, later)
        ]
        self.margin = min(_NIGHT, statistics.median(steps) / 2) if steps else 0.0

    def together(self, one: _Visit, other: _Visit) -> bool:
        return abs(one.seconds - other.seconds) <= self.margin or _twins(one, other)

    def attends(self, visit: _Visit) -> bool:
        place = bisect.bisect_left(self.times, visit.seconds - self.margin)
        near = place < len(self.times) and self.times[place] <= visit.seconds + self.margin
        return near or any(_twins(one, visit) for one in self.by_commit.get(visit.point.commit, ()))


def _twins(one: _Visit, other: _Visit) -> bool:
    """Two devices' parts of one run."""
    same = one.timeline != other.timeline and one.point.commit == other.point.commit
    return same and abs(one.seconds - other.seconds) <= _NIGHT


def _pools(timelines: list[Timeline], visits: list[list[_Visit]]) -> list[list[int]]:
    """Hosted runners change processors without notice, and the devices of one runner are missed only together."""

    def alike(one: int, other: int) -> bool:
        first, second = timelines[one], timelines[other]
        if first.device.kind != second.device.kind or first.points[-1].runner != second.points[-1].runner:
            return False
        if first.points[-1].runner or first.points[-1].sharded in {p.sharded for p in second.points if p.sharded}:
            return True
        # Without a runner's name, those that take turns at the same cases are one runner.
        fewer, more = sorted((visits[one], visits[other]), key=len)
        side_by_side = sum(map(_Schedule(more).attends, fewer))
        return side_by_side <= len(fewer) / 2 and not set(first.ids).isdisjoint(second.ids)

    pools: list[list[int]] = []
    for number in sorted(range(len(timelines)), key=lambda number: -len(visits[number])):
        if pool := next((pool for pool in pools if all(alike(number, other) for other in pool)), None):
            pool.append(number)
        else:
            pools.append([number])
    return pools


def _missed(own: list[_Visit], others: list[_Visit]) -> Iterator[tuple[_Visit, list[Point]]]:
    """For each outage, the visits of the night before it, each with the nights that follow."""
    schedule, nights = _Schedule(own), list[_Visit]()
    for visit in itertools.filterfalse(schedule.attends, others):
        if visit.seconds > own[0].seconds and not (nights and schedule.together(nights[-1], visit)):
            nights.append(visit)
    row, ours = sorted(own + nights), {visit.timeline for visit in own}
    present = np.array([visit.timeline in ours for visit in row])
    # A device with a workflow of its own may just start later in the night than the others.
    jobs = {visit.point.job for visit in own} - {""}
    apart = bool(jobs) and jobs.isdisjoint(visit.point.job for visit in others)
    for gap in long_gaps(present, np.array([visit.seconds for visit in row]), least=1 + apart):
        before = [visit for visit in row[: gap.last + 1] if visit.timeline in ours]
        last = {visit.timeline: visit for visit in before if visit is before[-1] or _twins(visit, before[-1])}
        for visit in last.values() if len(before) > len(last) else ():
            empty = [
                replace(visit.point, commit=one.point.commit, time=one.point.time, sharded="", silent=True)
                for one in row[gap.raised : gap.back][:_MOST_MISSED]
            ]
            yield visit, empty


def _mark_stand_in(timeline: Timeline, visits: list[_Visit], other: Timeline, their_visits: list[_Visit]) -> None:
    seconds, their_seconds = (np.array([visit.seconds for visit in some]) for some in (visits, their_visits))
    _, rows, their_rows = np.intersect1d(timeline.ids, other.ids, return_indices=True)
    newest = np.where(timeline.states[rows] != State.ABSENT, seconds, -np.inf).max(axis=1)
    later = (other.states[their_rows] > State.SKIPPED) & (their_seconds > newest[:, None])
    for row, columns in zip(rows.tolist(), later, strict=True):
        if columns.any():
            timeline.stood_in.setdefault(row, []).extend(other.points[column] for column in np.flatnonzero(columns))

"""The levels that a series' findings divide it into, so that any two points can be compared."""

import math
from dataclasses import dataclass

import numpy as np

from bench_ci.history.finding import Finding
from bench_ci.model.alert import Change
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.timeline import Timeline


@dataclass
class Level:
    start: int
    end: int
    value: float
    """Exactly that of an earlier level, where the series has returned to it."""
    kind: str
    """Of the step that led to it: lasting, suspected, not reproduced, or explained by the machine."""


def levels(timeline: Timeline, row: int, findings: list[Finding]) -> list[Level]:
    """None for a series that never changed. A point within a drift, or within a change that fades, is on none."""
    if not (steps := sorted((one for one in findings if one.series == row), key=lambda one: one.point)):
        return []
    points = np.flatnonzero(timeline.values[row] == timeline.values[row]).tolist()
    end = points[-1] + 1
    found = [Level(points[0], end, steps[0].change.old or 0.0, "")]
    events = [(one.point, False, place) for place, one in enumerate(steps)]
    events += [(one.recovered, True, place) for place, one in enumerate(steps) if one.recovered is not None]
    before: dict[int, float] = {}
    has_returned = False
    # Where several changes are undone together, the earliest tells the level.
    for point, is_return, place in sorted(events, key=lambda event: (*event[:2], -event[2])):
        one, last = steps[place], found[-1]
        change = one.change
        if not is_return:
            before[place] = last.value
        # A recovery and the step that made it are one, though noise may date them a point apart.
        if is_return and not change.is_nearer_new(last.value):
            overshoot = (before[place] - last.value) * math.copysign(1, change.moved or 0)
            last.value = last.value if overshoot > THRESHOLD * abs(last.value) else before[place]
        elif is_return or not (has_returned and change.is_nearer_new(last.value)):
            last.end = min(last.end, point)
            faded = change.status == "recovered" and one.recovered is None
            start, value = (point, before[place]) if is_return else (max(point, one.since), _new_value(change))
            found.append(Level(start, one.raised + 1 if faded else end, value, _kind(change)))
        has_returned = is_return
    return found


def _new_value(change: Change) -> float:
    if change.old and change.moved is not None:
        return change.old + change.moved * abs(change.old)
    return change.new or 0.0


def _kind(change: Change) -> str:
    if change.verdict not in ("regressed", "improved"):
        return "explained by the machine"
    return {"suspected": "suspected", "cleared": "not reproduced"}.get(change.status, "lasting")

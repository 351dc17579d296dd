"""The levels that a series' findings divide it into, so that any two points can be compared."""

from dataclasses import dataclass

import numpy as np

from bench_ci.history.finding import Finding
from bench_ci.model.timeline import Timeline


@dataclass
class Level:
    start: int
    end: int
    value: float
    """Exactly that of an earlier level, where the series has returned to it."""
    kind: str
    """Of the step that led to it: lasting, suspected, or explained by the machine."""


def levels(timeline: Timeline, row: int, findings: list[Finding]) -> list[Level]:
    """None for a series that never changed. A point within a drift, or within a change that fades, is on none."""
    if not (steps := sorted((one for one in findings if one.series == row), key=lambda one: one.point)):
        return []
    points = np.flatnonzero(timeline.values[row] == timeline.values[row]).tolist()
    end = points[-1] + 1
    found = [Level(points[0], end, steps[0].change.old or 0.0, "")]
    undoable: list[tuple[Finding, float]] = []
    for one, until in zip(steps, [*(later.point for later in steps[1:]), end], strict=False):
        change, before = one.change, found[-1].value
        found[-1].end = min(found[-1].end, one.point)
        undone = [level for earlier, level in undoable if earlier.change.recovered_at == change.commit]
        value = undone[0] if undone else change.new or 0.0
        undoable = [pair for pair in undoable if pair[0].change.recovered_at != change.commit] + [(one, before)]
        found.append(Level(max(one.point, one.since), until, value, _kind(one)))
        later = {other.change.commit for other in steps if other.point > one.point}
        if change.status == "recovered" and change.recovered_at not in later:
            back = [at for at in range(one.point + 1, until) if timeline.commit(at) == change.recovered_at]
            found[-1].end = back[0] if back else min(one.raised + 1, until)
            found.append(Level(back[0] if back else until, until, before, _kind(one)))
    return found


def _kind(finding: Finding) -> str:
    return "lasting" if finding.change.verdict in ("regressed", "improved") else "explained by the machine"

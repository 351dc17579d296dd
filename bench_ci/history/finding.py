"""A change with its place in a timeline."""

from dataclasses import dataclass
from typing import Any

from bench_ci.model.alert import Change
from bench_ci.model.command import Command
from bench_ci.model.timeline import Timeline


@dataclass
class Finding:
    change: Change
    case: int
    series: int | None
    """None for a change of the whole case."""
    point: int
    raised: int
    first_estimate: float | None = None
    """The new value as it looked on the point of raising."""
    first_eager_ratio: float | None = None
    old_points: int = 0
    since: int = 0
    """The point from which the series has had its new level."""
    recovered: int | None = None
    """The first point that was back at the old level."""


def describe(timeline: Timeline, case: int, points: tuple[int | None, int, int, int], **fields: Any) -> Change:
    """`points` are the good one, the onset, the bad one and that of raising."""
    good, onset, bad, raised = points
    before, after = timeline.points[bad if good is None else good].software, timeline.points[bad].software
    names = sorted(before.keys() | after.keys()) if before and after else []
    versions = {name: (before.get(name, ""), after.get(name, "")) for name in names}
    return Change(
        benchmark=timeline.cases[case].benchmark,
        case=timeline.ids[case],
        device=timeline.name,
        commit=timeline.commit(onset),
        raised_at=timeline.commit(raised),
        good="" if good is None else timeline.commit(good),
        bad=timeline.commit(bad),
        software={name: pair for name, pair in versions.items() if pair[0] != pair[1]},
        rerun=Command.parse(timeline.reruns[case]),
        **fields,
    )

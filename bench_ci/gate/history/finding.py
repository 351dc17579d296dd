"""A change with its place in a timeline."""

from dataclasses import dataclass
from typing import Any

from bench_ci.records.alert import Change
from bench_ci.records.timeline import Timeline


@dataclass
class Finding:
    change: Change
    case: int
    series: int | None
    """None for a change of the whole case."""
    night: int
    raised: int
    first_estimate: float | None = None
    """The new value as it looked on the night of raising."""
    first_eager_ratio: float | None = None
    old_nights: int = 0
    since: int = 0
    """The night from which the series has had its new level."""


def describe(timeline: Timeline, case: int, nights: tuple[int | None, int, int, int], **fields: Any) -> Change:
    """`nights` are the good one, the onset, the bad one and that of raising."""
    good, onset, bad, raised = nights
    before, after = timeline.nights[bad if good is None else good].software, timeline.nights[bad].software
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
        rerun=timeline.reruns[case],
        **fields,
    )

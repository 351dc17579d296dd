"""The steps of a count of work. It has no noise, so every difference between two points is one."""

import numpy as np

from bench_ci.model.timeline import Timeline
from bench_ci.model.units import show
from bench_ci.stats.noise import Floats, Ints
from bench_ci.util.commits import short
from bench_ci.util.grouping import grouped

NOTABLE = 0.01
"""A count that rises by this share makes its case's time a suspicion."""


def steps(values: Floats) -> tuple[Ints, Ints]:
    """For each step, the last point with the old value and the first with the new one."""
    points = np.flatnonzero(values == values)
    moved = np.flatnonzero(np.diff(values[points]))
    return points[moved], points[moved + 1]


def describe_steps(timeline: Timeline, row: int, good: int, bad: int) -> str:
    """How a count moved between two points. Empty if it did not, or if a gap hides when it did."""
    series, values = timeline.series[row], timeline.values[row, good : bad + 1]
    before, onsets = steps(values)
    if not len(onsets) or (old := values[before[0]]) == (new := values[onsets[-1]]):
        return ""
    amounts = [show(old, series.unit), show(new, series.unit)]
    if amounts[0] == amounts[1]:
        amounts = [f"{value:,.0f} {series.unit}" for value in (old, new)]
    first, last = (short(timeline.commit(good + int(onset))) for onset in (onsets[0], onsets[-1]))
    when = f"at {first}" if len(onsets) == 1 else f"in {len(onsets):,} steps from {first} to {last}"
    return f"{series.metric} {amounts[0]} → {amounts[1]} {when}"


class Work:
    """The counts of each case's work, for the series that measure its cost."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        counted = (row for row, one in enumerate(timeline.series) if one.counted)
        self._rows = grouped(counted, lambda row: (timeline.series[row].case, timeline.series[row].definition))

    def _counts(self, row: int, points: Ints) -> Floats:
        series = self.timeline.series[row]
        return self.timeline.values[self._rows.get((series.case, series.definition), [])][:, points]

    def rises(self, row: int, points: Ints) -> Floats:
        """At each of these points, the largest share by which a count has risen since the one before."""
        counts = self._counts(row, points)
        shares = np.diff(counts, prepend=np.nan) / np.maximum(np.roll(counts, 1, axis=1), 1)
        return np.asarray(np.fmax.reduce(shares, initial=0))

    def undone(self, row: int, points: Ints, onset: int) -> int | None:
        """The position from which all counts that rose at `onset` have stayed back, if there is one."""
        counts = self._counts(row, points[onset - 1 :])
        risen = counts[counts[:, 1] >= np.maximum(counts[:, 0], 1) * (1 + NOTABLE)]
        back = np.asarray((risen <= risen[:, :1] + (risen[:, 1:2] - risen[:, :1]) / 3).all(axis=0))
        return onset + int(np.flatnonzero(~back)[-1]) if len(risen) and back[-1] else None

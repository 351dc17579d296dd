"""The steps of a count of work. It has no noise, so every difference between two points is one."""

import numpy as np

from bench_ci.model.timeline import Timeline
from bench_ci.model.units import show
from bench_ci.stats.noise import Floats, Ints
from bench_ci.util.commits import short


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

"""When something that reports on a schedule is overdue."""

import math
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from bench_ci.stats.noise import Flags, Floats

ONE_NIGHT = timedelta(hours=12)
_REMEMBERED = 30
# A gap that comes once a week is part of the schedule. A rarer one was an outage, and excuses no other.
_USUAL = 0.85
_DUE = 0.75


class Gap(NamedTuple):
    """Positions in a row of points."""

    last: int
    back: int
    """The row's length, for a gap that has not ended."""
    raised: int


def long_gaps(present: Flags, seconds: Floats, least: int = 1) -> Iterator[Gap]:
    """Those that are over twice the usual one, so that a weekly case is not missed every night.

    Nor is a nightly case missed by a run in the middle of the day. `seconds` are the points' times.
    """
    seen = np.append(np.flatnonzero(present), len(present))
    lengths = np.diff(seen) - 1
    for place in np.flatnonzero(lengths >= least).tolist():
        last, back, first = int(seen[place]), int(seen[place + 1]), max(place - _REMEMBERED, 0)
        usual = int(np.sort(lengths[first:place])[math.ceil(_USUAL * (place - first)) - 1]) if place else 0
        raised = last + max(least, 2 * usual + 1)
        if place and raised < back:
            interval = np.median(np.diff(seconds[seen[first : place + 1]]))
            while raised < back and ONE_NIGHT.total_seconds() <= interval > (seconds[raised] - seconds[last]) / _DUE:
                raised += 1
        if raised < back:
            yield Gap(last, back, raised)

"""Values that leave their series' noise at once, and for how many points they stay out.

A jump is measured by its clearance: how far its lowest value lies above the earlier level, as a multiple of the
highest that noise had taken the series before. So a series with spikes needs a larger jump than a quiet one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench_ci.stats import noise
from bench_ci.stats.change_points import LEARNING, SEGMENT_POINTS
from bench_ci.stats.noise import Floats, Ints

WATCHED = 8
"""For so many points a jump is followed."""
# docs/reference/figures.md says how the constants below were chosen.
_SUSPICIOUS = np.array([1.3, 0.85])
"""The clearance that makes a suspicion at a jump's first point, and at its second."""
_STAYS = 0.5
_LEAST_REACH = 3.0
_SMALLEST_SIGMA = 0.003
_ROWS_AT_ONCE = 256


@dataclass
class Jumps:
    """An entry for each jump. Positions count the values of one series."""

    rows: Ints
    onsets: Ints
    clearance: Floats
    """A column for each of its points. NaN for those that are still to come."""

    @cached_property
    def trusted(self) -> Floats:
        """The clearance, marked down where a series is too young to have shown its spikes."""
        return np.asarray(self.clearance * np.sqrt(np.minimum(self.onsets / noise.MEMORY, 1))[:, None])

    def suspected(self) -> Ints:
        """How many points after its onset each became a suspicion, or -1."""
        beyond = self.clearance[:, : len(_SUSPICIOUS)] > _SUSPICIOUS
        return np.where(beyond.any(axis=1), beyond.argmax(axis=1), -1)

    def lengths(self) -> Ints:
        """For how many points each has stayed out."""
        return np.asarray((self.clearance > _STAYS).sum(axis=1))

    def passed(self, length: int) -> tuple[Ints, Ints]:
        """Those that stayed out for so many points and then came back, and the position at which each did."""
        back = self.clearance < self.clearance[:, length - 1 : length] / 3
        which = np.flatnonzero(back.any(axis=1) & (self.clearance[:, length - 1] > _STAYS))
        return which, self.onsets[which] + back[which].argmax(axis=1)


def find_jumps(values: Floats, smallest: Floats) -> Jumps:
    """`values` are logarithms, higher for worse, with each row's NaNs at its end."""
    parts: list[tuple[Ints, Ints, Floats]] = [(np.empty(0, int), np.empty(0, int), np.empty((0, WATCHED)))]
    for first in range(0, len(values), _ROWS_AT_ONCE):
        some = values[first : first + _ROWS_AT_ONCE]
        rows, onsets, clearance = _jumps((some - some[:, :1]).astype(np.float32), smallest[first:][: len(some)])
        parts.append((rows + first, onsets, clearance))
    return Jumps(*map(np.concatenate, zip(*parts, strict=True)))


def _jumps(values: Floats, smallest: Floats) -> tuple[Ints, Ints, Floats]:
    level = noise.median(sliding_window_view(noise.padded(values, SEGMENT_POINTS)[:, :-1], SEGMENT_POINTS, axis=1))
    lift, steps = values - level, noise.gaps(values)
    # A spread from few values may be far too small.
    sigma = noise.spread(steps) * (1 + 4 / np.arange(1, values.shape[1] + 1, dtype=np.float32))
    # A spike goes up and down. An earlier step went only one way, and must not hide the next.
    spikes = np.fmin(_recent_highest(lift), _recent_highest(-steps))
    reach = noise.padded(np.fmax(spikes, _LEAST_REACH * np.maximum(sigma, _SMALLEST_SIGMA)), 1)[:, :-1]
    begins = (lift > _STAYS * reach) & (lift >= smallest[:, None]) & (steps > lift / 2)
    begins[:, :LEARNING] = False
    rows, onsets = np.nonzero(begins)
    ahead = sliding_window_view(np.pad(values, ((0, 0), (0, WATCHED)), constant_values=np.nan), WATCHED, axis=1)
    lowest = np.minimum.accumulate(ahead[rows, onsets], axis=1) - level[rows, onsets, None]
    return rows, onsets, np.where(lowest < smallest[rows, None], 0, lowest) / reach[rows, onsets, None]


def _recent_highest(values: Floats) -> Floats:
    """Of each value and the 63 before it."""
    for lag in (1, 2, 4, 8, 16, 32):
        values = np.fmax(values, noise.padded(values, lag)[:, :-lag])
    return values

"""Changes in a metric that has had no noise, such as a count. They need no statistics, and may be of any size."""

import numpy as np

from bench_ci.stats.change_points import LASTING, LEARNING, ChangePoint
from bench_ci.stats.noise import MEMORY, Floats

# A size that moves by a page or two is not worth anyone's time.
_SMALLEST = 0.001


def exact_change_points(row: int, values: Floats, is_count: bool) -> list[ChangePoint]:
    """`values` are logarithms without gaps. A count is believed at once, and anything else when it repeats."""
    starts = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    steady, wait = (LASTING, 1) if is_count else (LEARNING, 2)
    found: list[ChangePoint] = []
    flickered = -MEMORY
    for since, onset, end in zip(starts, starts[1:], starts[2:], strict=False):
        step = float(values[onset] - values[since])
        follows_change = bool(found) and found[-1].onset == since
        was_constant = onset - flickered >= MEMORY and (follows_change or onset - since >= steady)
        if was_constant and end - onset >= wait and (is_count or abs(step) >= _SMALLEST):
            found.append(ChangePoint(row, onset, onset + wait - 1, step > 0, False, since, {onset: 0.0}))
        if onset - since < LASTING and since:
            flickered = onset
    return found

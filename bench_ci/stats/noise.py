"""What a series' past says about its noise. Rows are series, and a column depends on no later column."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

MEMORY = 60
_SPREAD_MEMORY = 32
# The mean of the smallest four fifths of the gaps between normal values, in standard deviations.
_TRIMMED_GAP = 0.79
_LAG = 5


def logarithm(values: Floats) -> Floats:
    """But for a constant, the logarithm. It also keeps zero and negative values in order."""
    return np.asarray(np.arcsinh(np.clip(values, -1e280, 1e280) * 1e18))


def median(values: Floats) -> Floats:
    """Along the last axis, without the NaNs. NumPy's nanmedian is many times slower, and warns."""
    if not values.shape[-1]:
        return np.full(values.shape[:-1], np.nan)
    ordered = np.sort(values.reshape(-1, values.shape[-1]), axis=1)
    if (ordered[:, -1] == ordered[:, -1]).all():
        total = ordered[:, (values.shape[-1] - 1) // 2] + ordered[:, values.shape[-1] // 2]
    else:
        rows, count = np.arange(len(ordered)), (ordered == ordered).sum(axis=1)
        total = ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]
    return np.asarray(total / 2).reshape(values.shape[:-1])


def middle(values: Floats) -> float:
    """The median of one short row."""
    known = sorted(values[values == values].tolist())
    return float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2 if known else np.nan


def padded(values: Floats, width: int) -> Floats:
    return np.pad(values, ((0, 0), (width, 0)), constant_values=np.nan)


def gaps(values: Floats, lag: int = 1) -> Floats:
    return np.asarray(values - padded(values, lag)[:, : values.shape[1]], dtype=np.float32)


def spread(steps: Floats) -> Floats:
    """The standard deviation, from the gaps between neighbours, so that neither a step nor a spike inflates it."""
    sizes = np.abs(steps)
    # Once the memory is full, the answer changes slowly, and every fourth is enough.
    columns = np.arange(steps.shape[1])
    fresh = np.flatnonzero((columns < _SPREAD_MEMORY) | (columns % 4 == 0))
    windows = sliding_window_view(padded(sizes, _SPREAD_MEMORY - 1), _SPREAD_MEMORY, axis=1)
    count = np.minimum(fresh, _SPREAD_MEMORY)
    kept = np.maximum(count * 4 // 5, 1)
    weights = ((np.arange(_SPREAD_MEMORY) < kept[:, None]) / kept[:, None] / _TRIMMED_GAP).astype(np.float32)
    found = np.empty((len(sizes), len(fresh)), np.float32)
    for first in range(0, len(sizes), 32):
        ordered = np.sort(windows[first : first + 32, fresh], axis=2)
        found[first : first + 32] = np.einsum("snw,nw->sn", np.fmax(ordered, 0, out=ordered), weights)
    return found.take(np.searchsorted(fresh, columns, side="right") - 1, axis=1)


def spread_of(ordered_gaps: Floats) -> float:
    """The same for one series, from the sizes of its gaps."""
    return float(ordered_gaps[: max(len(ordered_gaps) * 4 // 5, 1)].mean()) / _TRIMMED_GAP


def recent_sum(values: Floats) -> Floats:
    sums = np.cumsum(np.where(values == values, values, 0), axis=1, dtype=np.float64)
    sums[:, MEMORY:] -= sums[:, :-MEMORY].copy()
    return sums.astype(np.float32)


def persistence(values: Floats, sigma: Floats) -> Floats:
    """How much further apart values are some points apart than on neighbouring points: 0 for independent noise."""
    scale = 2 * sigma + 1e-4
    far = gaps(values, _LAG) / scale
    near = np.where(far == far, gaps(values) / scale, np.nan)
    far_sum, near_sum = (recent_sum(np.minimum(np.square(one), 1)) for one in (far, near))
    # The constant keeps a short or a quiet past from saying much.
    return np.maximum((far_sum + 5) / (near_sum + 5) - 1, 0)


def share(steps: Floats, shared_steps: Floats) -> Floats:
    """How much of a shared movement each series has been following, from 0 to 1. It is 0 until that is clear."""
    size = np.abs(shared_steps)
    bound = 3 * spread(steps) + size
    weight = np.minimum(1, 4 * spread(shared_steps) / (size + 1e-9))
    own, shared = np.clip(steps, -bound, bound) * weight, shared_steps * weight
    both, own_squares, squares = recent_sum(own * shared), recent_sum(own * own), recent_sum(shared * shared) + 1e-12
    explained = both * both / (squares * own_squares + 1e-24)
    count = np.minimum(np.arange(steps.shape[1], dtype=np.float32), MEMORY)
    certainty = np.clip(1 - 6 * (1 - explained) / (explained * np.maximum(count - 4, 0) + 1e-9), 0, 1)
    return np.asarray(np.clip(both / squares * certainty, 0, 1), dtype=np.float32)


def rank_lead(before: Floats, after: Floats) -> float:
    """Mann and Whitney's statistic, in standard deviations: how much higher the later values lie."""
    variance = (len(before) + len(after) + 1) / (3 * len(before) * len(after))
    return float(np.sign(after[:, None] - before).mean() / np.sqrt(variance))

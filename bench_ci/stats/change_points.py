"""Finds change points online, in many series at once.

Each recent point is a candidate for the onset. A new value is ranked among the values before each candidate, and the
rank, as a normal score, is added to that candidate's evidence. Ranks make spikes and mixed machines part of the
expected noise. They are smoothed with a heavy tail, so a value far beyond all others counts for more than one just
beyond them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench_ci.stats import noise
from bench_ci.stats.noise import Floats, Ints, median, middle

WINDOW = 80
CANDIDATES = 24
LASTING = 3
"""The fewest points of a segment."""
LEARNING = 5
"""Points before a new series is judged."""
SEGMENT_POINTS = 20
RATE = 1e-3
"""False alarms for each point of a series that a confirmed change may have at most."""
SUSPICION_RATE = 3e-3
# docs/reference/figures.md says how the constants below were chosen.
_BAR = 3.35
_SMOOTHING = 0.5
_SMALLEST_SMOOTHING = 0.006
_WANDER = 0.02
_PERSISTENCE = 3.0
_EDGE = 1.15
_CLEARLY = 2.0
_DRIFT_EVERY = 5
_DRIFT_FACTOR = 1.6
_POLYA = 1.65
_RAREST = 1e-4
# OpenBLAS gives a larger product to its threads, which on a busy machine made the scan several times slower.
_ONE_THREAD = 128

_POSITIONS = np.arange(WINDOW + 1)
_AGES = np.arange(CANDIDATES, 0, -1, dtype=np.float32)
_BEFORE = (_POSITIONS[:, None] <= WINDOW - _AGES).astype(np.float32)
_INSIDE = (_POSITIONS[::-1] <= _POSITIONS[:, None]).astype(np.float32)
_NO_EVIDENCE = np.zeros_like(_AGES)
_NO_LOWEST = np.where(_AGES == 1, 1, -1).astype(np.float32)
_EDGE_WEIGHTS = -(_EDGE**2) * _AGES
_PERSISTENCE_WEIGHTS = _PERSISTENCE * (1 - 1 / _AGES)


def _tables() -> list[Floats]:
    """A column for each candidate, and a row for each length of a series' first level, then of its later ones."""
    before = np.tile(_POSITIONS, 2)[:, None] + 1 - _AGES
    usable = before >= np.repeat([LEARNING, LASTING], WINDOW + 1)[:, None]
    before = np.maximum(before, 1)
    variance = _AGES * (1 + _AGES / before + (_AGES - 1) * _WANDER)
    tables = (1 / before, before / (2 * before + _AGES + 1), 1 / variance)
    return [(table * usable).astype(np.float32) for table in tables]


_WEIGHT, _SHARPNESS, _PRECISION = _tables()


@dataclass
class ChangePoint:
    """Positions count the values of one series."""

    row: int
    onset: int
    raised: int
    up: bool
    gradual: bool
    since: int
    """Where the earlier level begins."""
    doubt: dict[int, float]
    """Each onset that the values allow, with the logarithm of how much less likely it is than the best."""


class Scan:
    """`values` are logarithms, higher for worse, with each row's NaNs at its end.

    `smallest` is the least step of interest in each row, and `shared` a movement that the rows may have in common.
    """

    def __init__(self, values: Floats, smallest: Floats, rate: float = RATE, shared: Floats | None = None) -> None:
        self.values, self.smallest = values, smallest
        # Real noise has heavier tails than the normal law, and comes in bursts that only waiting tells from a step.
        stricter = math.log(RATE / rate)
        self.bar, self.lasting = _BAR + 0.4 * stricter, LASTING + max(math.ceil(stricter), 0)
        self.change_points: list[ChangePoint] = []
        rows = len(values)
        centred = (values - values[:, :1]).astype(np.float32)
        self._windows = sliding_window_view(np.pad(centred, ((0, 0), (WINDOW, 0))), WINDOW + 1, axis=1)
        steps = noise.gaps(values)
        self._shared = self._share = None
        if shared is not None:
            self._share = noise.share(steps, shared_steps := noise.gaps(shared))
            self._shared = np.pad(shared.astype(np.float32), ((0, 0), (WINDOW, 0)))
            self._shared_windows = sliding_window_view(self._shared, WINDOW + 1, axis=1)
            steps = steps - self._share * shared_steps
        self.sigma = noise.spread(steps)
        # A spread from few values may be far too small.
        width = _SMOOTHING * self.sigma * (1 + 4 / np.arange(1, values.shape[1] + 1, dtype=np.float32))
        self._squared_width = np.square(np.maximum(width, _SMALLEST_SMOOTHING))
        wander = noise.persistence(np.nancumsum(steps, axis=1), self.sigma)
        self._persistence = sliding_window_view(np.pad(wander, ((0, 0), (CANDIDATES, 0))), CANDIDATES, axis=1)
        self._evidence, self._lowest = (np.tile(one, (rows, 1)) for one in (_NO_EVIDENCE, _NO_LOWEST))
        with np.errstate(divide="ignore"):
            self._least_evidence = np.where(self.lasting <= _AGES, self.bar / np.sqrt(_PRECISION), np.inf)
            lowest = -np.expm1(self.bar**2 / _EDGE_WEIGHTS) / _SHARPNESS - 1
            self._least_lowest = np.where(self.lasting <= _AGES, lowest, np.inf)
        self._start, self._next, self._seen = (np.zeros(rows, np.int64) for _ in range(3))

    def advance(self, known: Ints) -> None:
        """Reads each series up to this many values."""
        while len(rows := np.flatnonzero(self._next < known)):
            now = self._next[rows]
            self._next[rows] += 1
            self._seen[rows] = np.maximum(self._seen[rows], now)
            self._read(rows, now)

    def keep(self, amount: Floats, first: Ints, known: Ints) -> None:
        """A part of the shared movement, from `first` on, has proved lasting, and must no longer be taken out."""
        assert self._shared is not None
        self._shared[:, WINDOW:] -= amount[:, None] * (np.arange(self.values.shape[1]) >= first[:, None])
        self._seen = np.maximum(self._seen, known - 1)
        self._next = np.minimum(self._next, np.maximum(first - CANDIDATES // 2, self._start))
        self._evidence[:], self._lowest[:] = _NO_EVIDENCE, _NO_LOWEST

    def _read(self, rows: Ints, now: Ints) -> None:
        """The whole cost of a history is here, so arrays are reused, and what depends on a length is looked up."""
        window = self._windows[rows, now]
        if self._share is not None:
            shared = self._shared_windows[rows, now]
            window -= np.multiply(shared, self._share[rows, now, None], out=shared)
        start = self._start[rows]
        length = np.minimum(now - start, WINDOW)
        distance = window[:, -1:] - window
        scale = np.square(distance)
        scale += self._squared_width[rows, now, None]
        distance /= np.sqrt(scale, out=scale)
        young = np.flatnonzero(length < WINDOW)
        distance[young] *= _INSIDE[length[young]]
        kind = length + (start > 0) * (WINDOW + 1)
        rank = np.empty((len(rows), CANDIDATES), np.float32)
        for first in range(0, len(rows), _ONE_THREAD):
            np.matmul(distance[first : first + _ONE_THREAD], _BEFORE, out=rank[first : first + _ONE_THREAD])
        rank *= _WEIGHT.take(kind, axis=0)
        # Polya's approximation of the normal quantile, for a rank between -1 and 1.
        evidence = np.copysign(np.sqrt(-_POLYA * np.log(np.maximum(1 - rank * rank, _RAREST))), rank)
        evidence += self._evidence.take(rows, axis=0)
        lowest = np.minimum(rank, self._lowest.take(rows, axis=0))
        self._evidence[rows, :-1], self._lowest[rows, :-1] = evidence[:, 1:], lowest[:, 1:]
        near = np.abs(evidence) > self._least_evidence.take(kind, axis=0)
        near |= lowest > self._least_lowest.take(kind, axis=0)
        if len(warm := np.flatnonzero(np.bincount(np.flatnonzero(near) // CANDIDATES))):
            self._weigh(rows[warm], now[warm], kind[warm], evidence[warm], lowest[warm], window[warm])
        due = (now % _DRIFT_EVERY == 0) & (now - self._start[rows] >= 3 * SEGMENT_POINTS)
        if due.any():
            self._look_for_drift(rows[due], now[due])

    def _weigh(self, rows: Ints, now: Ints, kind: Ints, evidence: Floats, lowest: Floats, window: Floats) -> None:
        """Of the series that would pass the bar if their noise were independent, takes those that do."""
        moved = evidence * evidence * _PRECISION[kind]
        # Among machines of mixed speed a small step hardly moves the ranks, but the best values stop coming.
        edge = np.log(1 - (1 + lowest) * _SHARPNESS[kind]) * _EDGE_WEIGHTS
        strength = np.maximum(moved, edge) / (1 + self._persistence[rows, now + 1] * _PERSISTENCE_WEIGHTS)
        strength = strength[:, : 1 - self.lasting]
        if len(hot := np.flatnonzero(strength.max(axis=1) > self.bar**2)):
            best = strength[hot].argmax(axis=1)
            by_edge = edge[hot, best] >= moved[hot, best]
            sign = np.where(by_edge, 1, np.sign(evidence[hot, best])).astype(np.float32)
            factor = np.where(_INSIDE[kind[hot] % (WINDOW + 1)], sign[:, None], np.nan)
            both = np.stack([window[hot], self._windows[rows[hot], now[hot]]]) * factor
            split = WINDOW + 1 - CANDIDATES + best
            self._confirm(rows[hot], now[hot], sign, split, split - np.where(by_edge, 2, CANDIDATES), both)

    def _confirm(self, rows: Ints, now: Ints, sign: Floats, split: Ints, earliest: Ints, both: Floats) -> None:
        """Of the series with enough evidence, takes those whose step is large enough and still there.

        `both` holds their windows without the shared movement and with it, turned so that the step is upward.
        """
        window = both[0]
        old, new = _levels(window, split)
        sigma = np.maximum(self.sigma[rows, now], _SMALLEST_SMOOTHING)[:, None]
        # The likelihood of each onset, under heavy-tailed noise.
        old_misfit, new_misfit = (np.log1p(np.square((window - level[:, None]) / sigma) / 4) for level in (old, new))
        fit = np.cumsum(2.5 * (old_misfit - new_misfit)[:, ::-1], axis=1)[:, ::-1]
        fit[:, LASTING:][np.isnan(window[:, :-LASTING])] = fit[earliest[:, None] > _POSITIONS] = -np.inf
        onset = fit.argmax(axis=1)
        olds, news = _levels(both, onset)
        old, step = olds[0], news[0] - olds[0]
        last, age = window[:, -LASTING:], WINDOW + 1 - onset
        lowest, highest = last.min(axis=1), last.max(axis=1)
        lasts = (age >= self.lasting) & (lowest > old + step / 3)
        # Two bad points after a middling one must wait for a third.
        lasts &= fit[:, 1 - LASTING :].max(axis=1) < fit.max(axis=1) - _CLEARLY
        # Spikes in a row differ in height, and the values of a new level do not.
        lasts &= (age > LASTING) | (highest - lowest <= np.maximum(5 * sigma[:, 0], step / 2))
        for found in np.flatnonzero(lasts & ((news - olds).min(axis=0) >= self.smallest[rows])):
            row, first = int(rows[found]), int(now[found]) - WINDOW
            losses = enumerate((fit[found].max() - fit[found]).tolist(), first)
            doubt = {position: loss for position, loss in losses if loss < 4}
            self._record(row, first + int(onset[found]), bool(sign[found] > 0), doubt)

    def _look_for_drift(self, rows: Ints, now: Ints) -> None:
        """Holds the newest values against the first of their level, which may have left the window long ago."""
        first, last = (
            self._windows[rows, end, -SEGMENT_POINTS:] for end in (self._start[rows] + SEGMENT_POINTS - 1, now)
        )
        moved = median(last) - median(first)
        far = np.flatnonzero(np.abs(moved) >= _DRIFT_FACTOR * self.smallest[rows])
        if not len(far):
            return
        ranks = np.sign(last[far, :, None] - first[far, None, :]).mean(axis=(1, 2)) * np.sign(moved[far])
        # Mann and Whitney's statistic. At its largest it is 5.4, and a very high bar must not rule drift out.
        sure = ranks / np.sqrt((2 * SEGMENT_POINTS + 1) / (3 * SEGMENT_POINTS**2)) > min(self.bar + 0.8, 5.3)
        for found in far[sure]:
            row, start = int(rows[found]), int(self._start[rows[found]])
            values = self.values[row, start : now[found] + 1]
            side = np.sign(values - middle(values[:SEGMENT_POINTS]) - moved[found] / 2)
            onset = start + int(np.cumsum(side * np.sign(moved[found]))[LASTING - 1 : -LASTING].argmin()) + LASTING
            before, after = values[: onset - start], values[onset - start :]
            jump = middle(after[:SEGMENT_POINTS]) - middle(before[-SEGMENT_POINTS:])
            self._record(row, onset, bool(moved[found] > 0), {onset: 0.0}, gradual=jump / moved[found] < 0.75)

    def _record(self, row: int, onset: int, up: bool, doubt: dict[int, float], gradual: bool = False) -> None:
        start, now = int(self._start[row]), int(self._next[row]) - 1
        gradual = bool(gradual) or _is_gradual(self.values[row, start : now + 1], onset - start)
        self.change_points.append(ChangePoint(row, onset, int(self._seen[row]), up, gradual, start, doubt))
        # The values since the onset are read again, as the beginning of the new level.
        self._start[row] = self._next[row] = max(onset, now - SEGMENT_POINTS) if gradual else onset
        self._evidence[row], self._lowest[row] = _NO_EVIDENCE, _NO_LOWEST


def _levels(window: Floats, onset: Ints) -> tuple[Floats, Floats]:
    after = onset[:, None] <= _POSITIONS
    return median(np.where(after, np.nan, window)), median(np.where(after, window, np.nan))


def _is_gradual(values: Floats, onset: int) -> bool:
    """Whether a slope, after a flat beginning, fits clearly better than a step."""
    if len(values) - onset < 2 * LASTING:
        return False
    as_step = sum(float(np.abs(part - middle(part)).sum()) for part in (values[:onset], values[onset:]))
    bends = np.linspace(0, onset - 1, 8)[:, None]
    ramps = np.maximum(np.arange(len(values)) - bends, 0)
    ramps -= ramps.mean(axis=1, keepdims=True)
    tame = np.clip(values, *np.sort(values)[[2, -3]])
    rest = values - ramps * ((ramps * tame).sum(axis=1) / np.square(ramps).sum(axis=1))[:, None]
    return bool(np.abs(rest - median(rest)[:, None]).sum(axis=1).min() < as_step * (1 - 1 / len(values)))

"""Finds lasting shifts, night by night, in many series at once.

Each recent night is a candidate for the start of a shift. A new value is ranked among the values before each candidate,
and the rank, as a normal score, is added to that candidate's evidence. Ranks make spikes and mixed machines part of
the expected noise. They are smoothed with a heavy tail, so a value far beyond all others counts for more than one
just beyond them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench_ci.gate.history import noise
from bench_ci.gate.history.noise import Flags, Floats, Ints, median, middle

WINDOW = 80
CANDIDATES = 24
LASTING = 3
"""Nights that a shift must last, and that a level must have lasted before the next shift."""
LEARNING = 5
"""Nights before a new series is judged."""
LEVEL_NIGHTS = 20
RATE = 1e-3
"""False alarms for each night of a series that the lowest bar allows."""
# docs/history.md says how the constants below were chosen.
_LOWEST_BAR = 3.35
_SMOOTHING = 0.5
_SMALLEST_SMOOTHING = 0.006
_WANDER = 0.02
_PERSISTENCE = 3.0
_BEST_SCORE = 4.0
_EDGE = 1.15
_DRIFT_EVERY = 5
_DRIFT_FACTOR = 1.6
_AGES = np.arange(CANDIDATES, 0, -1, dtype=np.float32)
_POSITIONS = np.arange(WINDOW + 1)


@dataclass
class Shift:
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

    `smallest` is the least shift of interest in each row, and `shared` a movement that the rows may have in common.
    """

    def __init__(self, values: Floats, smallest: Floats, rate: float = RATE, shared: Floats | None = None) -> None:
        self.values, self.smallest = values, smallest
        # Real noise has heavier tails than the normal law, and comes in bursts that only waiting tells from a step.
        stricter = max(math.log(RATE / rate), 0)
        self.bar, self.lasting = _LOWEST_BAR + 0.4 * stricter, LASTING + int(stricter)
        self.shifts: list[Shift] = []
        rows = len(values)
        centred = (values - values[:, :1]).astype(np.float32)
        self._windows = sliding_window_view(noise.padded(centred, WINDOW), WINDOW + 1, axis=1)
        steps = noise.gaps(values)
        self._shared = self._share = None
        if shared is not None:
            self._share = noise.share(steps, noise.gaps(shared))
            self._shared = noise.padded(shared.astype(np.float32), WINDOW)
            self._shared_windows = sliding_window_view(self._shared, WINDOW + 1, axis=1)
            steps = steps - self._share * noise.gaps(shared)
        self.sigma = noise.spread(steps)
        wander = noise.persistence(np.nancumsum(steps, axis=1), self.sigma).astype(np.float32)
        self._persistence = sliding_window_view(np.pad(wander, ((0, 0), (CANDIDATES, 0))), CANDIDATES, axis=1)
        self._evidence, self._lowest = np.zeros((2, rows, CANDIDATES), np.float32)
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
        self._evidence[:] = self._lowest[:] = 0

    def _read(self, rows: Ints, now: Ints) -> None:
        from scipy.special import ndtri

        raw = window = self._windows[rows, now]
        if self._share is not None:
            window = raw - self._share[rows, now, None] * self._shared_windows[rows, now]
        length = np.minimum(now - self._start[rows], WINDOW)
        inside = (WINDOW - length)[:, None] <= _POSITIONS
        # A spread from few values may be far too small.
        width = np.maximum(_SMOOTHING * self.sigma[rows, now] * (1 + 4 / (now + 1)), _SMALLEST_SMOOTHING)
        above = np.where(inside, (window[:, -1:] - window) / width[:, None].astype(np.float32), 0)[:, :-1]
        above /= np.sqrt(1 + above * above)
        older = WINDOW - CANDIDATES
        sums = above[:, :older].sum(axis=1, keepdims=True) + np.cumsum(above[:, older:], axis=1)
        before = length[:, None].astype(np.float32) + 1 - _AGES
        usable = before >= np.where(self._start[rows], LASTING, LEARNING)[:, None]
        before = np.maximum(before, 1)
        ranks = np.clip(0.5 + 0.5 * sums / before, 0, 1)
        scores = np.clip(ndtri(ranks), -_BEST_SCORE, _BEST_SCORE) * usable
        evidence = scores.copy()
        evidence[:, :-1] += self._evidence[rows, 1:]
        self._evidence[rows] = evidence
        variance = _AGES * (1 + _AGES / before + (_AGES - 1) * _WANDER)
        inflation = 1 + _PERSISTENCE * self._persistence[rows, now + 1] * (1 - 1 / _AGES)
        strength = evidence / np.sqrt(variance * inflation)
        # Among machines of mixed speed a small step hardly moves the ranks, but the best values stop coming.
        lowest = ranks * usable
        np.minimum(lowest[:, :-1], self._lowest[rows, 1:], out=lowest[:, :-1])
        self._lowest[rows] = lowest
        surprise = -_AGES * np.log(1 - lowest * before / (before + (_AGES + 1) / 2))
        edge = _EDGE * np.sqrt(surprise / inflation)
        strength = np.where(edge > np.abs(strength), edge, strength)[:, : 1 - self.lasting]
        best = np.abs(strength).argmax(axis=1)
        strongest = strength[np.arange(len(rows)), best]
        if len(hot := np.flatnonzero(np.abs(strongest) > self.bar)):
            masked = (np.where(inside[hot], one[hot], np.nan) for one in (window, raw))
            self._confirm(rows[hot], now[hot], np.sign(strongest[hot]), older + 1 + best[hot], *masked)
        due = (now % _DRIFT_EVERY == 0) & (now - self._start[rows] >= 3 * LEVEL_NIGHTS)
        if due.any():
            self._look_for_drift(rows[due], now[due])

    def _confirm(self, rows: Ints, now: Ints, sign: Floats, split: Ints, window: Floats, raw: Floats) -> None:
        """Of the series with enough evidence, takes those whose shift is large enough and still there."""
        window, raw = window * sign[:, None], raw * sign[:, None]
        after = split[:, None] <= _POSITIONS
        old, new = _levels(window, after)
        sigma = np.maximum(self.sigma[rows, now], _SMALLEST_SMOOTHING)[:, None]
        # The likelihood of each onset, under heavy-tailed noise.
        old_misfit, new_misfit = (np.log1p(np.square((window - level[:, None]) / sigma) / 4) for level in (old, new))
        gain = np.where(window == window, 2.5 * (old_misfit - new_misfit), -np.inf)
        fit = np.cumsum(gain[:, ::-1], axis=1)[:, ::-1]
        fit[np.isnan(noise.padded(window, LASTING)[:, :-LASTING])] = -np.inf
        onset = fit.argmax(axis=1)
        after = onset[:, None] <= _POSITIONS
        (old, new), (raw_old, raw_new) = _levels(window, after), _levels(raw, after)
        last, age = window[:, -LASTING:], WINDOW + 1 - onset
        lasts = (age >= self.lasting) & (last.min(axis=1) > old + (new - old) / 3)
        # Spikes in a row differ in height, and the values of a new level do not.
        lasts &= (age > LASTING) | (np.ptp(last, axis=1) <= np.maximum(5 * sigma[:, 0], (new - old) / 3))
        large = np.minimum(new - old, raw_new - raw_old) >= self.smallest[rows]
        for found in np.flatnonzero(lasts & large):
            row, first = int(rows[found]), int(now[found]) - WINDOW
            loss = fit[found].max() - fit[found]
            doubt = {first + int(position): float(loss[position]) for position in np.flatnonzero(loss < 4)}
            self._record(row, first + int(onset[found]), bool(sign[found] > 0), doubt)

    def _look_for_drift(self, rows: Ints, now: Ints) -> None:
        """Holds the newest values against the first of their level, which may have left the window long ago."""
        span = np.arange(LEVEL_NIGHTS)
        first = self.values[rows[:, None], self._start[rows, None] + span]
        last = self.values[rows[:, None], now[:, None] - span]
        moved = median(last) - median(first)
        far = np.flatnonzero(np.abs(moved) >= _DRIFT_FACTOR * self.smallest[rows])
        ranks = np.sign(last[far, :, None] - first[far, None, :]).mean(axis=(1, 2)) * np.sign(moved[far])
        # Mann and Whitney's statistic. At its largest it is 5.4, and a very high bar must not rule drift out.
        sure = ranks / np.sqrt((2 * LEVEL_NIGHTS + 1) / (3 * LEVEL_NIGHTS**2)) > min(self.bar + 0.8, 5.3)
        for found in far[sure]:
            row, start = int(rows[found]), int(self._start[rows[found]])
            side = np.sign(self.values[row, start : now[found] + 1] - middle(first[found]) - moved[found] / 2)
            onset = start + int(np.cumsum(side * np.sign(moved[found]))[LASTING - 1 : -LASTING].argmin()) + LASTING
            before, after = self.values[row, start:onset], self.values[row, onset : now[found] + 1]
            jump = middle(after[:LEVEL_NIGHTS]) - middle(before[-LEVEL_NIGHTS:])
            self._record(row, onset, bool(moved[found] > 0), {onset: 0.0}, gradual=jump / moved[found] < 0.75)

    def _record(self, row: int, onset: int, up: bool, doubt: dict[int, float], gradual: bool = False) -> None:
        start, now = int(self._start[row]), int(self._next[row]) - 1
        gradual = bool(gradual) or _is_gradual(self.values[row, start : now + 1], onset - start)
        self.shifts.append(Shift(row, onset, int(self._seen[row]), up, gradual, start, doubt))
        # The values since the onset are read again, as the beginning of the new level.
        self._start[row] = self._next[row] = max(onset, now - LEVEL_NIGHTS) if gradual else onset
        self._evidence[row] = self._lowest[row] = 0


def _levels(window: Floats, after: Flags) -> tuple[Floats, Floats]:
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

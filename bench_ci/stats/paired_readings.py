"""Decides from paired rounds whether a percentile, or a metric of the user's own, is worse on head."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from bench_ci.model.metrics import LARGE, Better
from bench_ci.stats.intervals import Estimate, as_change, estimate
from bench_ci.stats.sequential import (
    CHECKPOINTS,
    FEWEST_ROUNDS,
    GUARD_LEVEL,
    GUARD_SHARE,
    GUARD_SPREAD,
    LARGE_LEVEL,
    MANY_DEGREES,
    PASS_LEVEL,
    PATIENCE,
    Decision,
    across_builds,
    cautious,
    too_few,
)

# If each process draws one of two values, head is the worse in this share of rounds, and always by the same amount.
# So rounds that agree exactly are still no proof until there are enough of them.
AGREEING_BY_CHANCE = 0.25
# After PATIENCE rounds, a metric that looks worse by fewer standard errors than this would not be shown to be.
PROMISING = 1.5


class Round(NamedTuple):
    """The two sides' readings pair up by position."""

    base: Sequence[float]
    head: Sequence[float]
    build: int = 0


class Worsening(NamedTuple):
    """In one round."""

    center: float
    error: float | None
    """From the scatter of its pairs, if it has several."""
    build: int


class Scale:
    """Times and rates are compared by their log ratios. Other values may be zero or negative, so by differences."""

    def __init__(self, rounds: Sequence[Round], better: Better, timing: bool) -> None:
        self._sign = 1 if better == "lower" else -1
        self.by_ratio = timing and all(min(*one.base, *one.head) > 0 for one in rounds)
        self._level = abs(statistics.fmean(statistics.fmean(one.base) for one in rounds)) if rounds else 0.0
        self.rounds = list(map(self._worsening, rounds))

    def _worsening(self, one: Round) -> Worsening:
        pairs = list(zip(one.head, one.base, strict=False))
        if self.by_ratio:
            apart = [math.log(new) - math.log(old) for new, old in pairs]
        else:
            apart = [new - old for new, old in pairs]
        if len(apart) == 1:
            return Worsening(self._sign * apart[0], None, one.build)
        if self.by_ratio:
            lower, center, upper = statistics.quantiles(apart)
            spread = 0.93 * (upper - lower)  # as it bears on a median
        else:
            center, spread = statistics.fmean(apart), statistics.stdev(apart)
        return Worsening(self._sign * center, spread / math.sqrt(len(apart)), one.build)

    def size(self, share: float) -> float:
        """Of a worsening by this share of base's value. From zero, any is beyond every threshold."""
        return math.log1p(share) if self.by_ratio else share * self._level

    def share(self, size: float) -> float | None:
        if self.by_ratio:
            return as_change(size)
        return size / self._level if self._level and abs(size) < 1e20 * self._level else None

    def decision(self, found: Estimate, with_interval: bool = True) -> Decision:
        """Its figures are those of the value itself, whichever way is better."""
        center, margin = self._sign * found.center + 0.0, found.margin(0.025)
        low, high = (self.share(center - margin), self.share(center + margin)) if with_interval else (None, None)
        return Decision("pass", change=self.share(center), low=low, high=high, needs_totals=False, bounded=True)


def decide_readings(scale: Scale, threshold: float, error_rate: float, compiled: bool, same_work: bool) -> Decision:
    """`error_rate` is this metric's share of false alarms, for all its checkpoints together."""
    if same_work and (guarded := _guard(scale, threshold)):
        return guarded
    if len(scale.rounds) < FEWEST_ROUNDS:
        return too_few(len(scale.rounds))
    return across_builds(scale.rounds, lambda some, level: _decide(scale, some, threshold, level), error_rate, compiled)


def _pooled(rounds: Sequence[Worsening]) -> Estimate:
    """Rounds cannot be more precise than the pairs that they are made of, however well they happen to agree."""
    within = math.hypot(*(one.error or 0 for one in rounds)) / len(rounds)
    found = estimate([one.center for one in rounds]) if len(rounds) > 1 else Estimate(rounds[0].center, 0.0, 1)
    return Estimate(found.center, max(found.error, within), found.degrees)


def _guard(scale: Scale, threshold: float) -> Decision | None:
    """As for latency. A percentile has one reading a round, which says nothing of its own noise, and gets no guard."""
    rounds, count = scale.rounds, len(scale.rounds)
    if not rounds or any(one.error is None for one in rounds):
        return None
    found, limit = _pooled(rounds), scale.size(threshold)
    wary = Estimate(found.center, max(found.error, scale.size(GUARD_SPREAD) / math.sqrt(count)), MANY_DEGREES)
    unremarkable = -limit <= found.center <= limit * (GUARD_SHARE if count == 1 else 1)
    if unremarkable and _at_most(wary, scale.size(max(threshold, LARGE)), GUARD_LEVEL):
        return scale.decision(found, with_interval=count >= FEWEST_ROUNDS)
    return None


def _at_most(found: Estimate, limit: float, level: float) -> bool:
    return found.center + found.margin(level) <= limit


def _decide(scale: Scale, rounds: Sequence[Worsening], threshold: float, level: float) -> Decision:
    count, limit, large = len(rounds), scale.size(threshold), max(threshold, LARGE)
    # Other load inflates the scatter of a time's pairs, and hardly moves their median.
    found = estimate([one.center for one in rounds]) if scale.by_ratio else _pooled(rounds)
    wary = cautious(found, threshold) if scale.by_ratio else found
    decision = scale.decision(found)
    decision.bounded, decision.looks_worse = _at_most(found, scale.size(large), LARGE_LEVEL), found.center > limit
    decision.surely_worse = wary.above(0, level) and AGREEING_BY_CHANCE**count <= level
    if decision.looks_worse and decision.surely_worse:
        decision.verdict = "regressed"
        decision.reason = f"worse beyond the threshold of {100 * threshold:g}%" if limit else "is worse than on base"
    elif found.center < -limit and wary.below(0, level):
        decision.verdict = "improved"
    elif not _at_most(found, limit, PASS_LEVEL):
        # A metric may be too noisy by its nature, and must then not fail every comparison.
        if decision.bounded or count >= PATIENCE:
            seen = scale.share(max(wary.margin(level), limit))
            shown = f"the smallest change that {count} rounds could have shown is {seen or 0:.1%}"
            decision.verdict = "inconclusive"
            decision.reason = shown if seen else f"{count} rounds disagree on whether it is worse"
            if decision.looks_worse and wary.above(0, level):
                decision.reason = f"looks worse, but {count} rounds are not enough to be sure"
        else:
            decision.verdict = "missing"
            decision.reason = (
                f"{count} rounds have not ruled out that it is {100 * large:g}% worse; --budget allows more"
            )
        at_the_end = Estimate(found.center, found.error * math.sqrt(count / CHECKPOINTS[-1]), found.degrees)
        may_fail = decision.looks_worse and found.center > PROMISING * found.error
        decision.futile = count >= PATIENCE and not (may_fail or _at_most(at_the_end, limit, PASS_LEVEL))
    return decision

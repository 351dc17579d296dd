"""Decides from paired rounds whether head is slower, at set checkpoints so that the error rate holds across them."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from bench_ci.model.metrics import LARGE
from bench_ci.model.results import PairedRound
from bench_ci.model.verdict import Verdict
from bench_ci.stats.intervals import Estimate, as_change, change, estimate

CHECKPOINTS = (4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 18, 21, 24, 28, 34, 40)
FEWEST_ROUNDS = CHECKPOINTS[0]
# At each checkpoint. Over all, a case that is slower by just the threshold passes less often than PASS_ERROR_RATE.
PASS_LEVEL = 0.015
PASS_ERROR_RATE = 0.10
# The level at which a LARGE slowdown, or one of the threshold if that is more, must be ruled out.
LARGE_LEVEL = 0.05
# Totals catch cost that is not in every call. A pass rules out this much of it; or, where other load keeps that from
# being shown in so many readings, only the larger amounts.
UNEVEN_RESOLUTION, UNEVEN_LEVEL = 0.05, 0.025
NOISY_RESOLUTIONS = {8: LARGE, 4: 0.10}
# Whatever the threshold, a total that seems less than this much slower is not pursued.
UNEVEN_NOISE = 0.03
TOTAL_SHARE = 0.25
# A case that is heading for red gets no whole second of long batches for up to this many rounds.
LONGEST_WAIT = 12
# The standard error of one round's typical ratio.
TYPICAL_ERROR = 0.007
# Rounds whose luck is either good or bad, with little between, can agree by chance far more often than a t test allows
# for. So no change is believed on the ground that rounds agree more closely than this, or than half the threshold.
LEAST_SPREAD = 0.015
# A case with the same work may pass after any round, if it looks slower by less than the threshold (this share of it
# after the first),
GUARD_SHARE = 2 / 3
# and a LARGE slowdown is ruled out at this level, though rounds may differ by this much and few cannot show that.
GUARD_LEVEL, GUARD_SPREAD = 0.005, 0.05
REPEATS = (1, 3, 5, 9)
# A metric other than time keeps its case open for up to this many rounds, unless more would settle it.
PATIENCE = 14
_TINY = 1e-12
MANY_DEGREES = 30


class Ratios(NamedTuple):
    """The logarithm of head's time over base's, in one round."""

    typical: float
    """The median of the short pairs, which stands up best to other load."""
    total: float | None
    """None in a round without long batches."""
    error: float = math.inf
    """The total's standard error, from the scatter of its pairs. A single stall makes it as large as the stall."""
    brief: bool = False


@dataclass
class Decision:
    verdict: Verdict
    reason: str = ""
    change: float | None = None
    low: float | None = None
    high: float | None = None
    recompile: bool = False
    """The slowdown is certain for these builds, and may be no more than their luck."""
    surely_worse: bool = False
    """There is evidence of a slowdown, whatever its size."""
    in_total: bool = False
    """Whether the change is that of the total time, and not of a typical call."""
    needs_totals: bool = True
    """Whether the next rounds need long batches too."""
    bounded: bool = False
    """Whether a large slowdown is ruled out."""
    same_work: bool = False
    """Whether it passed by the guard alone."""
    looks_worse: bool = False
    """Whether the estimate is beyond the threshold."""
    futile: bool = False
    """Whether it is so noisy that further rounds would not decide it."""

    @property
    def open(self) -> bool:
        return self.verdict in ("inconclusive", "missing")


class _OfABuild(Protocol):
    @property
    def build(self) -> int: ...


AnyRound = TypeVar("AnyRound", bound=_OfABuild)


def _log_ratio(new: float, old: float) -> float:
    return math.log(max(new, _TINY)) - math.log(max(old, _TINY))


def ratios(one: PairedRound) -> Ratios:
    typical = statistics.median(map(_log_ratio, one.head.short, one.base.short))
    if not (one.head.long and one.base.long):
        return Ratios(typical, None)
    return Ratios(typical, *total_ratio(one.base.long, one.head.long), one.brief)


def total_ratio(base: Sequence[float], head: Sequence[float]) -> tuple[float, float]:
    """With its standard error."""
    old, new = (max(statistics.fmean(side), _TINY) for side in (base, head))
    apart = [ours / new - theirs / old for ours, theirs in zip(head, base, strict=False)]
    count = len(apart)  # few pairs tell little of their own scatter
    return _log_ratio(new, old), math.hypot(*apart) / count * (count + 2) / (count - 1) if count > 1 else math.inf


def _decision(verdict: Verdict, found: Estimate, reason: str = "") -> Decision:
    margin = found.margin(0.025)
    return Decision(
        verdict, reason, as_change(found.center), as_change(found.center - margin), as_change(found.center + margin)
    )


def decide_timing(
    rounds: Sequence[PairedRound], threshold: float, error_rate: float, compiled: bool, same_work: bool = False
) -> Decision:
    """`error_rate` is this case's share of false alarms, for all its checkpoints together."""
    if same_work and rounds and (guarded := guard([ratios(one) for one in rounds], threshold)):
        return guarded
    if len(rounds) < FEWEST_ROUNDS:
        return too_few(len(rounds))
    return across_builds(rounds, lambda some, at: decide(list(map(ratios, some)), threshold, at), error_rate, compiled)


def too_few(rounds: int) -> Decision:
    return Decision("missing", f"{rounds} rounds are too few to judge; --budget allows more time")


def across_builds(
    rounds: Sequence[AnyRound], rule: Callable[[Sequence[AnyRound], float], Decision], error_rate: float, compiled: bool
) -> Decision:
    """`rule` decides some rounds at a level. Compiled code fails only if a second build confirms it."""
    later = [one for one in rounds if one.build]
    first = rule([one for one in rounds if not one.build], error_rate / len(CHECKPOINTS))
    if later and first.verdict != "regressed":  # another metric asked for the second builds
        return rule(rounds, error_rate / len(CHECKPOINTS))
    if not compiled or first.verdict != "regressed":
        return first
    if len(later) < FEWEST_ROUNDS:
        first.verdict = "inconclusive" if first.bounded else "missing"
        first.recompile, first.surely_worse = not later, False
        first.reason = "looks slower, but time ran out before a second compilation confirmed it; --budget allows more"
        return first
    # The first builds have paid the false-alarm rate. The second need only show that it was not their luck.
    second = rule(later, PASS_LEVEL)
    second.surely_worse = second.verdict == "regressed"
    remark = "confirmed after recompiling both sides" if second.surely_worse else "the first compilation was slower"
    second.reason = "; ".join(filter(None, (second.reason, remark)))
    return second


def cautious(found: Estimate, threshold: float, sign: int = 1) -> Estimate:
    least = min(LEAST_SPREAD, threshold / 2) / math.sqrt(found.degrees + 1)
    return Estimate(sign * found.center, max(found.error, least), found.degrees)


class _Totals:
    """What the rounds with long batches say. One can clear a case, but only repeats can fail it."""

    def __init__(self, rounds: Sequence[Ratios], typical: Estimate, threshold: float) -> None:
        self.brief = all(one.brief for one in rounds if one.total is not None)
        """Brief ones would water down a cost that only the others hold, so they count until there are others."""
        readings = [
            (one.total, one.total - one.typical, one.error)
            for one in rounds
            if one.total is not None and one.brief == self.brief
        ]
        totals, excesses, errors = zip(*readings, strict=True)
        error = math.hypot(*errors, *[TYPICAL_ERROR] * len(errors)) / len(errors)
        error = max(error, statistics.pstdev(excesses) / math.sqrt(max(len(excesses) - 1, 1)))
        # Within one round, the luck of the processes is in both ratios, and so not in their difference.
        excess = Estimate(statistics.fmean(excesses), error, MANY_DEGREES)
        self.pooled = Estimate(typical.center + excess.center, math.hypot(typical.error, error), typical.degrees)
        self.repeated = estimate(totals) if len(totals) >= FEWEST_ROUNDS else None

        def clears(found: Estimate, resolution: float, level: float) -> bool:
            unremarkable = found.center < math.log1p(max(threshold, UNEVEN_NOISE))
            return unremarkable and found.below(math.log1p(max(threshold, resolution)), level)

        self.passes = any(clears(found, UNEVEN_RESOLUTION, UNEVEN_LEVEL) for found in (excess, self.pooled))
        for count, resolution in NOISY_RESOLUTIONS.items():
            self.passes |= bool(
                self.repeated and len(totals) >= count and clears(self.repeated, resolution, PASS_LEVEL)
            )
        self.passes &= not self.brief

    def contradicts(self, sign: int) -> bool:
        """A typical call may get slower while the total gets faster, as when periodic work is spread out."""
        if self.repeated:
            return Estimate(sign * self.repeated.center, self.repeated.error, self.repeated.degrees).below(
                0, PASS_LEVEL
            )
        return sign * self.pooled.center < 0

    def below(self, limit: float, level: float) -> bool:
        return any(found.below(limit, level) for found in (self.pooled, self.repeated) if found)


def guard(rounds: Sequence[Ratios], threshold: float) -> Decision | None:
    """Passes a case whose work is the same, or leaves it to the full rule. It fails none, so it adds no false alarm."""
    values, count = [one.typical for one in rounds], len(rounds)
    found = estimate(values) if count > 1 else Estimate(values[0], 0.0, 1)
    typical = Estimate(found.center, max(found.error, GUARD_SPREAD / math.sqrt(count)), MANY_DEGREES)
    totals, limit, large = _Totals(rounds, typical, threshold), math.log1p(threshold), max(threshold, LARGE)
    unremarkable = -max(limit, GUARD_SPREAD) < typical.center < limit * (GUARD_SHARE if count == 1 else 1)
    unremarkable &= totals.passes or totals.pooled.center < math.log1p(max(threshold, UNEVEN_RESOLUTION))
    bounded = typical.below(math.log1p(large), GUARD_LEVEL) and totals.below(math.log1p(large), LARGE_LEVEL)
    if not (unremarkable and bounded):
        return None
    decision = _decision("pass", found) if count >= FEWEST_ROUNDS else Decision("pass", change=as_change(found.center))
    decision.same_work, decision.bounded, decision.needs_totals = True, True, False
    return decision


def doubts_the_total(rounds: Sequence[Ratios], threshold: float) -> bool:
    """Whether the total alone keeps the guard from passing a case."""
    return not guard(
        [one._replace(typical=0.0, total=one.total and one.total - one.typical) for one in rounds], threshold
    )


def decide(rounds: Sequence[Ratios], threshold: float, level: float) -> Decision:
    """One checkpoint, at which a false alarm may happen with the probability `level`."""
    typical = estimate([one.typical for one in rounds])
    totals = _Totals(rounds, typical, threshold)
    total, limit, large = totals.repeated, math.log1p(threshold), max(threshold, LARGE)
    typical_level, total_level = level * (1 - TOTAL_SHARE), level * TOTAL_SHARE
    bounded = not totals.brief and all(one.below(math.log1p(large), LARGE_LEVEL) for one in (totals, typical))

    def moved(sign: int) -> Estimate | None:
        """The statistic that shows a change beyond the threshold in one direction."""
        one = cautious(typical, threshold, sign)
        if one.center > limit and one.above(0, typical_level) and not totals.contradicts(sign):
            return typical
        whole = total and cautious(total, threshold, sign)
        return total if whole and whole.center > limit and whole.above(0, total_level) else None

    if slower := moved(1):
        uneven = slower is total and typical.below(slower.center / 2, PASS_LEVEL)
        reason = f"slower beyond the threshold of {100 * threshold:g}%"
        hint = " in total, though not in a typical call: look for periodic or background work" if uneven else ""
        decision = _decision("regressed", slower, reason + hint)
        decision.in_total = slower is total
    elif (faster := moved(-1)) and (faster is total or (totals.passes and bounded)):
        decision = _decision("improved", faster)
        decision.in_total = faster is total
    elif typical.below(limit, PASS_LEVEL) and totals.passes and bounded:
        decision = _decision("pass", typical)
    elif not bounded:
        reason = f"{len(rounds)} rounds have not ruled out a slowdown of {100 * large:g}%"
        decision = _decision("missing", typical, f"{reason}; allow more time with --budget, or use a quieter machine")
    else:
        only_total = typical.below(limit, PASS_LEVEL)
        doubted, at = (total or totals.pooled, total_level) if only_total else (typical, typical_level)
        seen = max(as_change(cautious(doubted, threshold).margin(at)), threshold)
        reason = f"the smallest change that {len(rounds)} rounds could have shown is {seen:.1%}"
        decision = _decision(
            "inconclusive", typical, f"a typical call is no slower, but in total {reason}" if only_total else reason
        )
    decision.bounded = bounded
    decision.surely_worse = cautious(typical, threshold).above(0, typical_level)
    # While the typical call is heading for a verdict of its own, an unremarkable total can wait. One that says the
    # opposite would veto that verdict for good, so it is measured on.
    is_slower = typical.center > limit
    decision.looks_worse = is_slower or decision.verdict == "regressed"
    can_wait = is_slower and (
        len(rounds) < LONGEST_WAIT
        if totals.brief
        else totals.below(typical.center + math.log1p(LARGE) / 2, LARGE_LEVEL)
    )
    decision.needs_totals = not (totals.passes or can_wait) or (is_slower and totals.contradicts(1))
    return decision


def decide_repeats(
    base: Sequence[float], head: Sequence[float], threshold: float, negligible: float, level: float
) -> Decision:
    """For what is read once in a process. One reading can clear a case, but only repeats can fail it."""
    # The ratio of two values near zero would be all noise.
    readings = [_log_ratio(max(new, negligible), max(old, negligible)) for new, old in zip(head, base, strict=False)]
    old, new = statistics.median(base), statistics.median(head)
    found = estimate(readings) if len(readings) > 1 else Estimate(readings[0], math.inf, 1)
    decision = _decision("pass", found) if len(readings) > 1 else Decision("pass", change=as_change(found.center))
    if min(old, new) <= negligible:
        decision.change, decision.low, decision.high = change(new, old), None, None
    limit = math.log1p(threshold)
    if abs(new - old) <= negligible or abs(found.center) <= limit:
        return decision
    if found.center < 0:
        decision.verdict = "improved" if len(readings) == 1 or found.below(0, level) else "pass"
    elif len(readings) >= REPEATS[1] and found.above(0, level):
        decision.verdict, decision.reason = "regressed", f"grew beyond the threshold of {100 * threshold:g}%"
    else:
        decision.verdict, decision.reason = (
            "inconclusive",
            f"grew, but {len(readings)} readings are not enough to be sure",
        )
    return decision

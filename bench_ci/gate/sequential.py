"""Decides from paired rounds whether head is slower, at set looks so that the error rate holds across them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench_ci.gate.intervals import Estimate, as_change, estimate
from bench_ci.records.results import PairedRound
from bench_ci.records.verdict import Verdict

LOOKS = (4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 18, 21, 24, 28, 34, 40)
FEWEST_ROUNDS = LOOKS[0]
# At each look. Over all looks, a case that is slower by exactly the threshold passes less often than PASS_ERROR_RATE.
PASS_LEVEL = 0.015
PASS_ERROR_RATE = 0.10
# Totals catch cost that is not in every call, but other load moves them, so a pass can only rule out this much.
TOTAL_RESOLUTION = 0.10
TOTAL_SHARE = 0.25
# Rounds whose luck is either good or bad, with little between, can agree by chance far more often than a t test allows
# for. So no change is believed on the ground that rounds agree more closely than this, or than half the threshold.
LEAST_SPREAD = 0.015
REPEATS = (1, 3, 5, 9)
_TINY = 1e-12


class Ratios(NamedTuple):
    """The logarithm of head's time over base's, in one round."""

    typical: float
    """The median of the short pairs, which stands up best to other load."""
    total: float | None
    """None once earlier rounds had settled it."""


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
    """Whether the next rounds need long slices too."""

    @property
    def open(self) -> bool:
        return self.verdict in ("inconclusive", "missing")


def _log_ratio(new: float, old: float) -> float:
    return math.log(max(new, _TINY)) - math.log(max(old, _TINY))


def ratios(one: PairedRound) -> Ratios:
    typical = statistics.median(map(_log_ratio, one.head.short, one.base.short))
    if not (one.head.long and one.base.long):
        return Ratios(typical, None)
    return Ratios(typical, _log_ratio(statistics.fmean(one.head.long), statistics.fmean(one.base.long)))


def _decision(verdict: Verdict, found: Estimate, reason: str = "") -> Decision:
    margin = found.margin(0.025)
    return Decision(
        verdict, reason, as_change(found.center), as_change(found.center - margin), as_change(found.center + margin)
    )


def decide_timing(rounds: Sequence[PairedRound], threshold: float, error_rate: float, compiled: bool) -> Decision:
    """`error_rate` is this case's share of false alarms, for all its looks together."""
    if len(rounds) < FEWEST_ROUNDS:
        return Decision("missing", f"{len(rounds)} rounds are too few to judge; --budget allows more time")
    later = [ratios(one) for one in rounds if one.build]
    first = decide([ratios(one) for one in rounds if not one.build], threshold, error_rate / len(LOOKS))
    if not compiled or first.verdict != "regressed":
        return first
    if len(later) < FEWEST_ROUNDS:
        first.verdict, first.recompile, first.surely_worse = "inconclusive", not later, False
        first.reason = "looks slower, but time ran out before a second compilation confirmed it"
        return first
    # The first builds have paid the false-alarm rate. The second need only show that it was not their luck.
    second = decide(later, threshold, PASS_LEVEL)
    second.surely_worse = second.verdict == "regressed"
    remark = "confirmed after recompiling both sides" if second.surely_worse else "the first compilation was slower"
    second.reason = "; ".join(filter(None, (second.reason, remark)))
    return second


def _cautious(found: Estimate, threshold: float, sign: int = 1) -> Estimate:
    least = min(LEAST_SPREAD, threshold / 2) / math.sqrt(found.degrees + 1)
    return Estimate(sign * found.center, max(found.error, least), found.degrees)


def decide(rounds: Sequence[Ratios], threshold: float, level: float) -> Decision:
    """One look, at which a false alarm may happen with the probability `level`."""
    typical = estimate([one.typical for one in rounds])
    total = estimate([one.total for one in rounds if one.total is not None])
    limit, total_limit = math.log1p(threshold), math.log1p(max(threshold, TOTAL_RESOLUTION))
    typical_level, total_level = level * (1 - TOTAL_SHARE), level * TOTAL_SHARE

    def shift(sign: int) -> Estimate | None:
        """The statistic that shows a change beyond the threshold in one direction."""
        one, whole = (_cautious(found, threshold, sign) for found in (typical, total))
        # A typical call may get slower while the total gets faster, as when periodic work is spread out.
        if one.center > limit and one.above(0, typical_level) and not whole.below(0, PASS_LEVEL):
            return typical
        return total if whole.center > limit and whole.above(0, total_level) else None

    total_passes = total.below(total_limit, PASS_LEVEL) and not total.above(limit, PASS_LEVEL)
    if slower := shift(1):
        uneven = slower is total and typical.below(total.center / 2, PASS_LEVEL)
        reason = f"slower beyond the threshold of {100 * threshold:g}%"
        hint = " in total, though not in a typical call: look for periodic or background work" if uneven else ""
        decision = _decision("regressed", slower, reason + hint)
        decision.in_total = slower is total
    elif faster := shift(-1):
        decision = _decision("improved", faster)
        decision.in_total = faster is total
    elif typical.below(limit, PASS_LEVEL) and total_passes:
        decision = _decision("pass", typical)
    else:
        only_total = typical.below(limit, PASS_LEVEL)
        doubted, at = (total, total_level) if only_total else (typical, typical_level)
        seen = max(as_change(_cautious(doubted, threshold).margin(at)), threshold)
        reason = f"the smallest change that {len(rounds)} rounds could have shown is {seen:.1%}"
        decision = _decision(
            "inconclusive", typical, f"a typical call is no slower, but in total {reason}" if only_total else reason
        )
    decision.surely_worse = _cautious(typical, threshold).above(0, typical_level)
    # While the typical call is heading for a verdict of its own, an unremarkable total can wait. One that says the
    # opposite would veto that verdict for good, so it is measured on.
    can_wait = typical.center > limit and total.center < total_limit
    decision.needs_totals = not (total_passes or can_wait) or total.below(0, PASS_LEVEL)
    return decision


def decide_repeats(
    base: Sequence[float], head: Sequence[float], threshold: float, negligible: float, error_rate: float
) -> Decision:
    """For what costs a compilation to read. One reading can clear a case, but only repeats can fail it."""
    readings = list(map(_log_ratio, head, base))
    old, new = statistics.median(base), statistics.median(head)
    found = estimate(readings) if len(readings) > 1 else Estimate(readings[0], math.inf, 1)
    decision = _decision("pass", found) if len(readings) > 1 else Decision("pass", change=as_change(found.center))
    if not old:
        decision.change = decision.low = decision.high = None
    limit, level = math.log1p(threshold), error_rate / (len(REPEATS) - 1)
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

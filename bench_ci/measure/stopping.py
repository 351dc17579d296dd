"""After each round of a case: whether it is decided, and else what its next round must measure."""

import dataclasses
import math
import time
from collections.abc import Collection

from bench_ci.gate import paired
from bench_ci.measure import interleave
from bench_ci.measure.case_pair import CasePair
from bench_ci.model.metrics import METRICS, of_kind
from bench_ci.model.results import Results
from bench_ci.stats import sequential
from bench_ci.stats.sequential import CHECKPOINTS, FEWEST_ROUNDS, PASS_LEVEL, PATIENCE, REPEATS, Decision, Ratios
from bench_ci.util.progress import Say

# From this share of the budget on, cases that would fail for lack of rounds go before those that are only unsure.
LAST_PART = 0.7
# With more cases than this, each side's long batches last only so many seconds in the first round.
FEW_CASES, BRIEF_TOTALS = 4, 0.08
# Once a comparison is red, a case that is not heading for red itself gets no more rounds than this.
MOOT_ROUNDS = 8
SAME_WORK_WEIGHT = 0.2


class Stopping:
    def __init__(self, results: Results, cases: int, budget: float, exact_rounds: int | None, say: Say) -> None:
        assert results.comparison
        self._results, self._usual, self._say = results, results.comparison.threshold, say
        self._cases, self._exact_rounds, self._red = cases, exact_rounds, False
        self._started, self._budget = time.monotonic(), budget

    @property
    def late(self) -> bool:
        return time.monotonic() > self._started + self._budget

    @property
    def in_last_part(self) -> bool:
        return time.monotonic() > self._started + LAST_PART * self._budget

    @property
    def first_totals(self) -> float:
        """A few cases get the whole second at once. Of many, only those get it that would pass with changed work."""
        few = self._exact_rounds or self._cases <= FEW_CASES
        return min(math.inf if few else BRIEF_TOTALS, interleave.TOTAL_SECONDS)

    def after_round(self, pair: CasePair) -> bool:
        """Tells whether the case's time has now regressed.

        The error rate allows for that only at checkpoints. Between them, only the guard can pass a case.
        """
        pairing, whole = pair.pairing, interleave.TOTAL_SECONDS
        rounds = [sequential.ratios(one) for one in pairing.rounds if one.build == pairing.rounds[-1].build]
        count, guarded = len(rounds), pairing.same_work and bool(sequential.guard(rounds, self._threshold(pair)))
        # Its latency's guard must not give the other metrics more chances to fail.
        guarded = guarded and (count < FEWEST_ROUNDS or not pair.record.added_metrics)
        if self._exact_rounds or not (count in CHECKPOINTS or guarded):
            pair.closed = count == self._exact_rounds
            pair.totals = max(pair.totals, whole * pair.needs_totals, self._early_totals(pair, rounds))
            return False
        decided = self._decide_after_inspections(pair)
        timings = [decided.pop(name) for name in of_kind("timed") if name in decided]
        added = [decided.pop(name) for name in list(decided) if name not in METRICS]
        timing = _together([*timings, *(one for one in added if not one.futile)])
        doubted = [name for name in _open(decided) if METRICS[name].each_round]
        pair.bounded = timing.verdict != "missing"
        last_chance = self.in_last_part and not pair.bounded
        pair.needs_totals = timing.needs_totals or last_chance or "leaked_memory" in doubted
        pair.totals = whole * (timing.recompile or pair.needs_totals)
        # Its verdict would change nothing, and a case that lies at the threshold takes the most rounds of all.
        moot = self._red and count >= MOOT_ROUNDS and pair.bounded and not timing.looks_worse
        if timing.recompile:
            self._say(f"{pair.planned.case.id} looks slower; recompiling both sides")
            pair.cache = pair.inspections
            pair.inspect_again()
            return False
        pair.closed = not ((timing.open and not moot) or (doubted and count < PATIENCE)) or count == CHECKPOINTS[-1]
        self._red |= pair.closed and timing.verdict == "regressed"
        return pair.closed and any(one.verdict == "regressed" for one in timings)

    def _threshold(self, pair: CasePair) -> float:
        return pair.record.threshold("latency", self._usual)

    def _early_totals(self, pair: CasePair, rounds: list[Ratios]) -> float:
        """The long batches of a round up to the first checkpoint."""
        if self._exact_rounds or len(rounds) >= FEWEST_ROUNDS:
            return 0.0
        if not pair.pairing.same_work:
            due = len(rounds) == FEWEST_ROUNDS - 1
            return interleave.TOTAL_SECONDS * (
                due and sequential.decide(rounds, self._threshold(pair), PASS_LEVEL).needs_totals
            )
        doubted = sequential.doubts_the_total(rounds, self._threshold(pair))
        return doubted * (interleave.TOTAL_SECONDS if len(rounds) > 1 else self.first_totals)

    def _decide_after_inspections(self, pair: CasePair) -> dict[str, Decision]:
        # A warm compile time is read in every round, so inspections add nothing to it.
        warm = {"compilation_time"} if pair.planned.settings.compile_cache == "warm" else set()
        for readings in REPEATS:
            while pair.inspections < readings and not self.late:
                pair.inspect_again()
            pair.derive()
            decided = paired.decisions(pair.record, self._results)
            if all(METRICS[name].each_round for name in _open(decided) - warm):
                break
        return decided


def weigh(pairs: Collection[CasePair]) -> None:
    """Moves the false-alarm rate to where the work changed. No timing has a say in that, so the sum still holds."""
    changed = sum(not pair.pairing.same_work for pair in pairs)
    for pair in pairs if 0 < changed < len(pairs) else ():
        extra = 0 if pair.pairing.same_work else (1 - SAME_WORK_WEIGHT) * len(pairs) / changed
        pair.pairing.weight = SAME_WORK_WEIGHT + extra


def _together(timings: list[Decision]) -> Decision:
    """The one of a case's times and added metrics that says what to do next.

    None may be left without a bound. Once one has regressed, the others would change nothing.
    """
    order = ("missing", "regressed", "inconclusive", "improved", "pass")
    leading = min(timings, key=lambda one: (order.index(one.verdict), not one.recompile, not one.looks_worse))
    return dataclasses.replace(leading, needs_totals=timings[0].needs_totals)  # only latency has long batches


def _open(decided: dict[str, Decision]) -> set[str]:
    """The repeated metrics that need more readings."""
    return {name for name in of_kind("repeated") if name in decided and decided[name].open}

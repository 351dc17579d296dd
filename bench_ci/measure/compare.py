"""`compare`: paired rounds, until each case is decided or the time is up."""

import contextlib
import statistics
import time
from collections.abc import Callable

from bench_ci.execute.fork_server import Failure
from bench_ci.execute.topology import spare_cpus
from bench_ci.gate import paired
from bench_ci.measure import interleave
from bench_ci.measure.case_pair import CasePair
from bench_ci.measure.context import RunContext
from bench_ci.measure.recording import new_results
from bench_ci.measure.versions import Sides
from bench_ci.model.device import Device
from bench_ci.model.metrics import METRICS
from bench_ci.model.results import Comparison, PairedRound
from bench_ci.stats.sequential import CHECKPOINTS, REPEATS, Decision, ratios
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say

# Further forks average out the luck of a process. They fill a round that would otherwise wait for the next fork server,
ROUND_SECONDS = 1.5
# and they go to a case whose rounds still differ by this much after many, lest it use them all up.
SCATTERED, MANY_ROUNDS, SCATTERED_SECONDS = 0.025, 10, 0.6
# From this share of the budget on, cases that would fail for lack of rounds go before those that are only unsure.
LAST_PART = 0.7
# A first call or a leak that looks worse keeps its case open for up to this many rounds.
PATIENCE = 14


class Comparing:
    def __init__(
        self, context: RunContext, sides: Sides, threshold: float, compile_threshold: float, say: Say | None = None
    ) -> None:
        self.launcher, self.sides, self.say = context.launcher, sides, say or context.say
        self.both, cases = (sides.base, sides.head), sides.chosen.runnable
        for side in self.both:
            side.start(self.launcher.survey_launch())
        self.described, of_base = (self.launcher.describe(side, cases) for side in (sides.head, sides.base))
        if of_base.device != self.described.device:
            devices = " and ".join(Device(**one.device).id for one in (of_base, self.described))
            raise InputError(f"base and head see different devices: {devices}")
        self.results = new_results(context.workspace, sides.chosen, self.described, sides.head_revision)
        self.results.notes += sides.definitions.notes if sides.definitions else []
        self.results.comparison = Comparison(
            base=sides.base_revision,
            software=of_base.software,
            threshold=threshold,
            compile_threshold=compile_threshold,
            removed=sides.definitions.removed if sides.definitions else [],
        )
        self.pairs = {one.case.id: CasePair(self.launcher, sides, one, self.described) for one in cases}

    def run(
        self, budget: float, save: Callable[[], None], exact_rounds: int | None = None, totals: bool = False
    ) -> None:
        """With `exact_rounds`, every case gets that many whatever they show, and with `totals` long batches in each."""
        self.deadline, self.exact_rounds, self.always_totals = time.monotonic() + budget, exact_rounds, totals
        last_part, (base, head) = time.monotonic() + LAST_PART * budget, self.both
        save()
        self.launcher.prepare_compiler(head, self.sides.chosen.runnable, self.say)
        if base.forks_from:
            base.toolchain = head.toolchain
        else:
            self.launcher.prepare_compiler(base, self.sides.chosen.runnable, self.say)
        number = 0
        while (due := [pair.planned for pair in self.pairs.values() if not pair.closed]) and not self._late:
            number += 1
            self.say(f"round {number}: {len(due)} of {len(self.pairs)} cases undecided")
            if time.monotonic() > last_part:
                due = [planned for planned in due if not self.pairs[planned.case.id].bounded] or due
            groups = self.launcher.grouped(due)
            for launch, cases in groups:
                servers = [side.start(launch) for side in self.both]
                # Compile times are not paired closely enough to stand the company.
                if len(groups) == 1 and not launch.compiler and number != exact_rounds:
                    for server in servers:
                        server.wait()
                    for side in self.both:
                        side.start_ahead(launch, spare_cpus(self.launcher.topology, launch.cores))
                for pair in (self.pairs[planned.case.id] for planned in cases if not self._late):
                    pair.launch = launch
                    self._advance(pair, ROUND_SECONDS / len(due))
                    save()
            for side in self.both:
                side.next_round()
        for side in self.both:
            side.close()
        if due:
            self.results.notes.append(f"The budget of {budget:g} s ran out in round {number}; --budget allows more.")
        self.results.finished = True
        save()

    @property
    def _late(self) -> bool:
        return time.monotonic() > self.deadline

    def _advance(self, pair: CasePair, spare_seconds: float) -> None:
        started, first = time.monotonic(), not pair.inspections
        # The failing side has recorded the cause.
        with contextlib.suppress(Failure):
            if first:
                pair.check_first()
            self._round(pair, spare_seconds)
            self._checkpoint(pair)
        if pair.head.ok and not pair.base.ok and not pair.head.latencies:
            with contextlib.suppress(Failure):
                self._round(pair, spare_seconds)
        pair.closed = pair.closed or not (pair.base.ok and pair.head.ok)
        pair.head.duration += time.monotonic() - started
        pair.derive()
        if first:
            self.results.cases.append(pair.record)

    def _round(self, pair: CasePair, spare_seconds: float) -> None:
        pairing, started = pair.pairing, time.monotonic()
        arms = [arm for arm in pair.arms(flip=len(pairing.rounds)) if arm.samples.ok]
        timed = (interleave.alternate if pairing.alternated else interleave.interleave)(arms, pair.totals)
        if len(arms) == 2 and not pairing.alternated:
            # Half of another fork's time, since it is better to end near the allowance than beyond it.
            allowed = spare_seconds - (time.monotonic() - started) / 2
            allowed = max(allowed, SCATTERED_SECONDS) if _scattered(pairing.rounds) else allowed
            interleave.interleave_again(arms, timed, until=started + allowed)
        for arm, readings in zip(arms, timed, strict=True):
            arm.samples.latencies.append(readings.short)
        if len(arms) == 2:
            base, head = timed if arms[0].samples is pair.base else timed[::-1]
            pairing.rounds.append(PairedRound(base=base, head=head, build=int(pair.cache > 0)))
            pair.totals = self.always_totals
            pair.follow_up_findings()

    def _checkpoint(self, pair: CasePair) -> None:
        """The error rate allows for a decision at these counts of rounds only."""
        if not pair.base.ok:
            return
        count = sum(one.build == pair.pairing.rounds[-1].build for one in pair.pairing.rounds)
        if self.exact_rounds or count not in CHECKPOINTS:
            pair.closed = count == self.exact_rounds
            pair.totals |= pair.needs_totals
            return
        decided = self._decide_after_inspections(pair)
        timing, doubted = decided["latency"], [name for name in _open(decided) if METRICS[name].each_round]
        pair.needs_totals = timing.needs_totals or "leaked_memory" in doubted
        pair.totals, pair.bounded = timing.recompile or pair.needs_totals, timing.verdict != "missing"
        if timing.recompile:
            self.say(f"{pair.planned.case.id} looks slower; recompiling both sides")
            pair.cache = pair.inspections
            pair.inspect_again()
        elif not (timing.open or (doubted and count < PATIENCE)) or count == CHECKPOINTS[-1]:
            pair.closed = True
            if timing.verdict == "regressed":
                pair.profile()

    def _decide_after_inspections(self, pair: CasePair) -> dict[str, Decision]:
        # A warm compile time is read in every round, so inspections add nothing to it.
        warm = {"compilation_time"} if pair.planned.settings.compile_cache == "warm" else set()
        for readings in REPEATS:
            while pair.inspections < readings and not self._late:
                pair.inspect_again()
            pair.derive()
            decided = paired.decisions(pair.record, self.results)
            if all(METRICS[name].each_round for name in _open(decided) - warm):
                break
        return decided


def _open(decided: dict[str, Decision]) -> set[str]:
    """The repeated metrics that need more readings."""
    return {name for name, decision in decided.items() if decision.open and METRICS[name].kind == "repeated"}


def _scattered(rounds: list[PairedRound]) -> bool:
    """Looks at the spread and never at the size, so it favours no verdict."""
    return len(rounds) >= MANY_ROUNDS and statistics.stdev(ratios(one).typical for one in rounds) > SCATTERED

"""`compare`: paired rounds, until each case is decided or the time is up."""

import contextlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench_ci.execute.changed_files import ChangedFiles
from bench_ci.execute.fork_server import Failure
from bench_ci.gate import paired
from bench_ci.measure import interleave
from bench_ci.measure.case_pair import CasePair
from bench_ci.measure.context import RunContext
from bench_ci.measure.next_server import NextServers
from bench_ci.measure.recording import new_results
from bench_ci.measure.templates import Templates, by_template
from bench_ci.measure.versions import Sides
from bench_ci.model.device import Device
from bench_ci.model.metrics import METRICS
from bench_ci.model.results import Comparison, PairedRound
from bench_ci.stats.sequential import (
    CHECKPOINTS,
    FEWEST_ROUNDS,
    PASS_LEVEL,
    REPEATS,
    Decision,
    Ratios,
    decide,
    doubts_the_total,
    guard,
    ratios,
)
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
# With more cases than this, each side's long batches last only so many seconds in the first round.
FEW_CASES, BRIEF_TOTALS = 4, 0.08
SAME_WORK_WEIGHT = 0.2
# A waiting fork server takes about a tenth of this.
MEMORY_FOR_A_SERVER = 3 * 2**30
# Once a comparison is red, a case that is not heading for red itself gets no more rounds than this.
MOOT_ROUNDS = 8


class Comparing:
    def __init__(
        self, context: RunContext, sides: Sides, threshold: float, compile_threshold: float, say: Say | None = None
    ) -> None:
        self.launcher, self.sides, self.say = context.launcher, sides, say or context.say
        self.threshold = threshold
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
        self.templates = Templates(self.both)
        self.pairs = {one.case.id: CasePair(self.launcher, sides, self.templates, one, self.described) for one in cases}
        pinned = any(side.pinned for side in self.both)
        self._same_software = not pinned and len({(one.python, one.image and one.image.name) for one in self.both}) == 1
        self._red = False
        self._opened_on_import: set[str] = set()

    def run(
        self,
        budget: float,
        save: Callable[[], None],
        exact_rounds: int | None = None,
        totals: bool = False,
        traces: Path | None = None,
    ) -> None:
        """With `exact_rounds`, every case gets that many whatever they show, and with `totals` long batches in each.

        The traces of regressed cases are kept under `traces`.
        """
        self.deadline, self.exact_rounds, self.always_totals = time.monotonic() + budget, exact_rounds, totals
        self._last_part, self._traces, (base, head) = time.monotonic() + LAST_PART * budget, traces, self.both
        save()
        self.launcher.prepare_compiler(head, self.sides.chosen.runnable, self.say)
        if base.forks_from:
            base.toolchain = head.toolchain
        else:
            self.launcher.prepare_compiler(base, self.sides.chosen.runnable, self.say)
        self._number, self._likely_rounds = 0, FEWEST_ROUNDS - 1
        with contextlib.closing(ChangedFiles(base, head)) as self._changed_files:
            while (due := [pair for pair in self.pairs.values() if not pair.closed]) and not self._late:
                self._number += 1
                self.say(f"round {self._number}: {len(due)} of {len(self.pairs)} cases undecided")
                if time.monotonic() > self._last_part:
                    due = [pair for pair in due if not pair.bounded] or due
                self._round_of_all(due, save)
                if self._number == 1:
                    self._weigh()
        for side in self.both:
            side.close()
        if due:
            self.results.notes.append(
                f"The budget of {budget:g} s ran out in round {self._number}; --budget allows more."
            )
        self.results.finished = True
        save()

    @property
    def _late(self) -> bool:
        return time.monotonic() > self.deadline

    def _round_of_all(self, due: list[CasePair], save: Callable[[], None]) -> None:
        groups = self.launcher.grouped([pair.planned for pair in due], any(pair.pairing.compiled for pair in due))
        for launch, cases in groups:
            servers = [side.start(launch) for side in self.both]
            self._next = NextServers(
                self.both, self.launcher.topology, launch, self._rounds_ahead if len(groups) == 1 else int
            )
            with self._next.while_waiting():
                for server in servers:
                    server.wait()
            for pair in (self.pairs[planned.case.id] for planned in by_template(cases) if not self._late):
                pair.launch = launch
                self._advance(pair, ROUND_SECONDS / len(due))
                save()
            self.templates.close()
        for side in self.both:
            side.next_round()

    def _rounds_ahead(self) -> int:
        """Changed work takes about so many rounds, and a guard seldom more than two further ones."""
        wanted = (self.exact_rounds or max(self._likely_rounds, self._number + 1)) - self._number
        return min(wanted, max(self.described.free_memory // MEMORY_FOR_A_SERVER, 1))

    def _weigh(self) -> None:
        """The false-alarm rate goes where the work changed. No timing has a say in that."""
        pairings = [pair.pairing for pair in self.pairs.values()]
        changed = sum(not one.same_work for one in pairings)
        for one in pairings if 0 < changed < len(pairings) else ():
            one.weight = SAME_WORK_WEIGHT + (not one.same_work) * (1 - SAME_WORK_WEIGHT) * len(pairings) / changed

    def _advance(self, pair: CasePair, spare_seconds: float) -> None:
        started, first = time.monotonic(), not pair.inspections
        if self.sides.definitions:
            self.sides.definitions.use(own=False)
        self._changed_files.opened()
        if self.templates.prepare(pair.launch, pair.planned, self.launcher.timeout(pair.planned)):
            self._opened_on_import = self._changed_files.opened()
        # The failing side has recorded the cause.
        with contextlib.suppress(Failure):
            if first:
                pair.check_first()
                imported = self._opened_on_import if self.templates.of(self.sides.head) else set()
                pair.compare_work(
                    imported | self._changed_files.opened(), self._same_software and not self.exact_rounds
                )
                pair.totals = self._first_totals
                self._likely_rounds = self._likely_rounds if pair.pairing.same_work else MOOT_ROUNDS
            self._round(pair, spare_seconds)
            self._checkpoint(pair)
        if pair.head.ok and not pair.base.ok and not pair.head.latencies:
            with contextlib.suppress(Failure):
                self._round(pair, spare_seconds)
        pair.closed = pair.closed or not (pair.base.ok and pair.head.ok)
        if pair.closed:
            pair.forget_profiles()
        pair.head.duration += time.monotonic() - started
        pair.derive()
        if first:
            self.results.cases.append(pair.record)

    @property
    def _first_totals(self) -> float:
        """A few cases get the whole second at once. Of many, only those get it that would pass with changed work."""
        few = self.exact_rounds or len(self.pairs) <= FEW_CASES
        return interleave.TOTAL_SECONDS if few else min(BRIEF_TOTALS, interleave.TOTAL_SECONDS)

    def _round(self, pair: CasePair, spare_seconds: float) -> None:
        pairing, started = pair.pairing, time.monotonic()
        arms = [arm for arm in pair.arms(flip=len(pairing.rounds)) if arm.samples.ok]
        if pair.totals == interleave.TOTAL_SECONDS and all(one.brief or not one.head.long for one in pairing.rounds):
            for arm in arms:
                arm.samples.readings.pop("leaked_memory", None)  # a whole second tells a leak from a cache that fills
        # A compiled case's first call counts, and is not paired closely enough to stand the company.
        with self._next.while_timing(pair.parallel, alone=pairing.compiled):
            timed = (interleave.alternate if pairing.alternated else interleave.interleave)(arms, pair.totals)
            if len(arms) == 2 and not pairing.alternated:
                # Half of another fork's time, since it is better to end near the allowance than beyond it.
                allowed = spare_seconds * self._next.starting - (time.monotonic() - started) / 2
                allowed = max(allowed, SCATTERED_SECONDS) if _scattered(pairing.rounds) else allowed
                interleave.interleave_again(arms, timed, until=started + allowed)
        for arm, readings in zip(arms, timed, strict=True):
            arm.samples.latencies.append(readings.short)
        if len(arms) == 2:
            base, head = timed if arms[0].samples is pair.base else timed[::-1]
            brief = interleave.is_brief(timed, pair.totals)
            pairing.rounds.append(PairedRound(base=base, head=head, build=int(pair.cache > 0), brief=brief))
            pair.totals = interleave.TOTAL_SECONDS * self.always_totals
            pair.follow_up_findings()

    def _checkpoint(self, pair: CasePair) -> None:
        """The error rate allows for a decision at these counts of rounds only. Before them, only the guard can pass."""
        if not pair.base.ok:
            return
        pairing, whole = pair.pairing, interleave.TOTAL_SECONDS
        rounds = [ratios(one) for one in pairing.rounds if one.build == pairing.rounds[-1].build]
        count, threshold = len(rounds), self.threshold
        guarded = pairing.same_work and guard(rounds, threshold)
        if self.exact_rounds or not (count in CHECKPOINTS or guarded):
            pair.closed = count == self.exact_rounds
            pair.totals = max(pair.totals, whole * pair.needs_totals)
            if count < FEWEST_ROUNDS and not self.exact_rounds:
                pair.totals = max(pair.totals, self._early_totals(pair, rounds))
            return
        decided = self._decide_after_inspections(pair)
        timing, doubted = decided["latency"], [name for name in _open(decided) if METRICS[name].each_round]
        last_chance = timing.verdict == "missing" and time.monotonic() > self._last_part
        pair.needs_totals = timing.needs_totals or last_chance or "leaked_memory" in doubted
        pair.totals, pair.bounded = whole * (timing.recompile or pair.needs_totals), timing.verdict != "missing"
        # Its verdict would change nothing, and a case that lies at the threshold takes the most rounds of all.
        moot = self._red and count >= MOOT_ROUNDS and pair.bounded and (timing.change or 0) < threshold
        if timing.recompile:
            self.say(f"{pair.planned.case.id} looks slower; recompiling both sides")
            pair.cache = pair.inspections
            pair.inspect_again()
        elif not ((timing.open and not moot) or (doubted and count < PATIENCE)) or count == CHECKPOINTS[-1]:
            pair.closed = True
            if timing.verdict == "regressed":
                self._red = True
                pair.explain(self._traces)

    def _early_totals(self, pair: CasePair, rounds: list[Ratios]) -> float:
        """The long batches of a round up to the first checkpoint."""
        if pair.pairing.same_work and doubts_the_total(rounds, self.threshold):
            return interleave.TOTAL_SECONDS if len(rounds) > 1 else self._first_totals
        due = len(rounds) == FEWEST_ROUNDS - 1 and not pair.pairing.same_work
        return interleave.TOTAL_SECONDS * (due and decide(rounds, self.threshold, PASS_LEVEL).needs_totals)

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

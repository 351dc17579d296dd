"""`compare`: paired rounds, until each case is decided or the time is up."""

import contextlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench_ci.execute.changed_files import ChangedFiles
from bench_ci.execute.fork_server import Failure
from bench_ci.gate.policy.thresholds import changes_to_thresholds
from bench_ci.measure import interleave
from bench_ci.measure.case_pair import CasePair
from bench_ci.measure.context import RunContext
from bench_ci.measure.next_server import NextServers
from bench_ci.measure.recording import new_results
from bench_ci.measure.stopping import Stopping, weigh
from bench_ci.measure.templates import Templates, by_template
from bench_ci.measure.versions import Sides
from bench_ci.model.device import Device
from bench_ci.model.results import Comparison, PairedRound
from bench_ci.model.units import counted
from bench_ci.stats.sequential import ratios
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say

# Further forks average out the luck of a process. They fill a round that would otherwise wait for the next fork server,
ROUND_SECONDS = 1.5
# and they go to a case whose rounds still differ by this much after many, lest it use them all up.
SCATTERED, MANY_ROUNDS, SCATTERED_SECONDS = 0.025, 10, 0.6
# A waiting fork server takes about a tenth of this.
MEMORY_FOR_A_SERVER = 3 * 2**30
# About how many rounds a comparison takes if some work has changed, and if none has.
ROUNDS_IF_CHANGED, ROUNDS_IF_SAME = 8, 3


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
        self.templates = Templates(self.both)
        self.pairs = {one.case.id: CasePair(self.launcher, sides, self.templates, one, self.described) for one in cases}
        pinned = any(side.pinned for side in self.both)
        self._same_software = not pinned and len({(one.python, one.image and one.image.name) for one in self.both}) == 1
        self._opened_on_import: set[str] = set()
        self._reviews = context.request.review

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
        self._stopping = stopping = Stopping(self.results, len(self.pairs), budget, exact_rounds, self.say)
        self.exact_rounds, self.always_totals, self._traces, (base, head) = exact_rounds, totals, traces, self.both
        save()
        self.launcher.prepare_compiler(head, self.sides.chosen.runnable, self.say)
        if base.forks_from:
            base.toolchain, base.broken_wrappers = head.toolchain, head.broken_wrappers
        else:
            self.launcher.prepare_compiler(base, self.sides.chosen.runnable, self.say)
        self._number, self._likely_rounds = 0, ROUNDS_IF_SAME
        with contextlib.closing(ChangedFiles(base, head)) as self._changed_files:
            while (due := [pair for pair in self.pairs.values() if not pair.closed]) and not stopping.late:
                self._number += 1
                self.say(f"round {self._number}: {len(due)} of {counted(len(self.pairs), 'case')} undecided")
                if stopping.in_last_part:
                    due = [pair for pair in due if not pair.bounded] or due
                self._round_of_all(due, save)
                if self._number == 1:
                    weigh(self.pairs.values())
        for side in self.both:
            side.close()
        if due:
            self.results.notes.append(
                f"The budget of {budget:g} s ran out in round {self._number}; --budget allows more."
            )
        self.results.finished = True
        save()

    def _round_of_all(self, due: list[CasePair], save: Callable[[], None]) -> None:
        groups = self.launcher.grouped([pair.planned for pair in due], any(pair.pairing.compiled for pair in due))
        for launch, cases in groups:
            servers = [side.start(launch) for side in self.both]
            ahead = self._rounds_ahead if len(groups) == 1 else lambda: 0
            self._next = NextServers(self.both, self.launcher.topology, launch, ahead)
            with self._next.while_waiting():
                for server in servers:
                    server.wait()
            for pair in (self.pairs[planned.case.id] for planned in by_template(cases) if not self._stopping.late):
                pair.launch = launch
                self._advance(pair, ROUND_SECONDS / len(due))
                save()
            self.templates.close()
        for side in self.both:
            side.next_round()

    def _rounds_ahead(self) -> int:
        wanted = (self.exact_rounds or max(self._likely_rounds, self._number + 1)) - self._number
        return min(wanted, max(self.described.free_memory // MEMORY_FOR_A_SERVER, 1))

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
                self._check_first(pair)
            self._round(pair, spare_seconds)
            if pair.base.ok and self._stopping.after_round(pair):
                pair.explain(self._traces)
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
            self._review(pair)

    def _review(self, pair: CasePair) -> None:
        """Only a pull request fails for asking less of itself."""
        results = self.results
        assert results.comparison
        for one in changes_to_thresholds(pair.planned, pair.record, results.comparison):
            note = f"Head loosens the gate, and is judged as on base: {one.subject} {one.change}."
            if self._reviews and one not in results.loosened:
                results.loosened.append(one)
            elif not self._reviews and note not in results.notes:
                results.notes.append(note)

    def _check_first(self, pair: CasePair) -> None:
        pair.check_first()
        opened = self._changed_files.opened()
        opened |= self._opened_on_import if self.templates.of(self.sides.head) else set()
        pair.compare_work(opened, may_be_same=self._same_software and not self.exact_rounds)
        pair.totals = self._stopping.first_totals
        self._likely_rounds = self._likely_rounds if pair.pairing.same_work else ROUNDS_IF_CHANGED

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
            if pair.base.untraced or pair.head.untraced:
                pairing.untraced = True
            pair.totals = interleave.TOTAL_SECONDS * self.always_totals
            pair.follow_up_findings()


def _scattered(rounds: list[PairedRound]) -> bool:
    """Looks at the spread and never at the size, so it favours no verdict."""
    return len(rounds) >= MANY_ROUNDS and statistics.stdev(ratios(one).typical for one in rounds) > SCATTERED

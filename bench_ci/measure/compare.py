"""`compare`: paired rounds, until each case is decided or the time is up."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench_ci.execute.fork_server import Failure, Worker
from bench_ci.execute.side import Launch, Side
from bench_ci.execute.topology import spare_cpus
from bench_ci.gate import paired
from bench_ci.measure import interleave, output_checks
from bench_ci.measure.context import DEFAULT_TIMEOUT, RunContext
from bench_ci.measure.interleave import Arm
from bench_ci.measure.profiles import changed_operators, profile
from bench_ci.measure.request import Say
from bench_ci.measure.samples import Samples
from bench_ci.measure.versions import Sides
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Check, Comparison, Outcome, PairedRound, Pairing
from bench_ci.plan.cases import Planned
from bench_ci.plan.support import is_compiled
from bench_ci.stats.sequential import CHECKPOINTS, REPEATS, ratios
from bench_ci.util.errors import InputError

# Building a model takes more memory than running it.
MEMORY_HEADROOM, CHECK_HEADROOM = 1.5, 12
# Further forks average out the luck of a process. They fill a round that would otherwise wait for the next fork server,
ROUND_SECONDS = 1.5
# and they go to a case whose rounds still differ by this much after many, lest it use them all up.
SCATTERED, MANY_ROUNDS, SCATTERED_SECONDS = 0.025, 10, 0.6
# From this share of the budget on, cases that would fail for lack of rounds go before those that are only unsure.
LAST_PART = 0.7
# A first call or a leak that looks worse keeps its case open for up to this many rounds.
PATIENCE = 14


@dataclass
class CasePair:
    """One case on both sides."""

    planned: Planned
    record: CaseResult
    pairing: Pairing
    base: Samples
    head: Samples
    checks: int = 0
    cache: int = 0
    """Which check's compiler cache the timed processes use."""
    totals: bool = True
    """Whether the next round needs long batches."""
    needs_totals: bool = False
    """Whether the last checkpoint asked for more of them."""
    on_base: Planned | None = None
    """The case as base's own file defines it, where head's file does not run there."""
    tried_on_base: frozenset[str] = frozenset()
    """The kinds of head's findings that base has been searched for."""
    compared_late: bool = False
    bounded: bool = False
    """Whether a large slowdown has been ruled out."""
    closed: bool = False


class Comparing:
    """Of the cases that the run context has planned."""

    def __init__(
        self, bench: RunContext, sides: Sides, threshold: float, compile_threshold: float, say: Say | None = None
    ) -> None:
        self.bench, self.sides, self.say = bench, sides, say or bench.say
        for side in (sides.base, sides.head):
            side.start(bench.survey_launch())
        self.described, of_base = bench.describe(sides.head), bench.describe(sides.base)
        if of_base["device"] != self.described["device"]:
            devices = " and ".join(Device(**one["device"]).id for one in (of_base, self.described))
            raise InputError(f"base and head see different devices: {devices}")
        self.results = bench.new_results(self.described, sides.head_revision)
        self.results.notes += sides.definitions.notes if sides.definitions else []
        self.results.comparison = Comparison(
            base=sides.base_revision,
            software=of_base["software"],
            threshold=threshold,
            compile_threshold=compile_threshold,
            removed=sides.definitions.removed if sides.definitions else [],
        )
        self.spare_seconds = 0.0
        """Each case's share of a round's time."""
        self.pairs = {planned.case.id: self._new_pair(planned) for planned in bench.runnable}

    def _new_pair(self, planned: Planned) -> CasePair:
        record = self.bench.new_case_result(planned)
        record.pairing = Pairing(base=Outcome(), compiled=is_compiled(planned.settings))
        base, head = (Samples(planned, outcome, compared=True) for outcome in (record.pairing.base, record))
        return CasePair(planned, record, record.pairing, base, head)

    def run(
        self, budget: float, save: Callable[[], None], exact_rounds: int | None = None, totals: bool = False
    ) -> None:
        """With `exact_rounds`, every case gets that many whatever they show, and with `totals` long batches in each."""
        self.deadline, self.exact_rounds, self.always_totals = time.monotonic() + budget, exact_rounds, totals
        last_part = time.monotonic() + LAST_PART * budget
        save()
        self.bench.prepare_compiler(self.sides.head)
        if self.sides.base.forks_from:
            self.sides.base.toolchain = self.sides.head.toolchain
        else:
            self.bench.prepare_compiler(self.sides.base)
        number = 0
        while (due := [pair.planned for pair in self.pairs.values() if not pair.closed]) and not self._late:
            number += 1
            self.say(f"round {number}: {len(due)} of {len(self.pairs)} cases undecided")
            if time.monotonic() > last_part:
                due = [planned for planned in due if not self.pairs[planned.case.id].bounded] or due
            groups, self.spare_seconds = self.bench.grouped(due), ROUND_SECONDS / len(due)
            for launch, cases in groups:
                servers = [side.start(launch) for side in (self.sides.base, self.sides.head)]
                # Compile times are not paired closely enough to stand the company.
                if len(groups) == 1 and not launch.compiler:
                    for server in servers:
                        server.wait()
                    for side in (self.sides.base, self.sides.head):
                        side.start_ahead(launch, spare_cpus(self.bench.topology, launch.cores))
                for pair in (self.pairs[planned.case.id] for planned in cases if not self._late):
                    self._advance(launch, pair)
                    save()
            for side in (self.sides.base, self.sides.head):
                side.next_round()
        for side in (self.sides.base, self.sides.head):
            side.close()
        if due:
            self.results.notes.append(f"The budget of {budget:g} s ran out in round {number}; --budget allows more.")
        self.results.finished = True
        save()

    @property
    def _late(self) -> bool:
        return time.monotonic() > self.deadline

    def _advance(self, launch: Launch, pair: CasePair) -> None:
        started, first = time.monotonic(), not pair.checks
        # The failing side has recorded the cause.
        with contextlib.suppress(Failure):
            if first:
                self._first_check(launch, pair)
            self._round(launch, pair)
            self._checkpoint(launch, pair)
        if pair.head.ok and not pair.base.ok and not pair.head.latencies:
            with contextlib.suppress(Failure):
                self._round(launch, pair)
        pair.closed = pair.closed or not (pair.base.ok and pair.head.ok)
        pair.head.duration += time.monotonic() - started
        self._derive(pair)
        if first:
            self.results.cases.append(pair.record)

    def _derive(self, pair: CasePair) -> None:
        pair.base.derive()
        pair.head.derive(pair.base if pair.base.ok else None)

    def _arms(self, launch: Launch, pair: CasePair, cache: int, flip: int = 0) -> list[Arm]:
        """Base then head, or the reverse when `flip` is odd."""

        def arm(samples: Samples, side: Side, planned: Planned) -> Arm:
            @contextlib.contextmanager
            def start(seed: int | None = None) -> Iterator[Worker]:
                if self.sides.definitions and side is self.sides.base:
                    self.sides.definitions.use(own=pair.on_base is not None)
                with self.bench.case_worker(side, launch, planned, cache, seed) as worker:
                    yield worker

            return Arm(samples, start)

        base = arm(pair.base, self.sides.base, pair.on_base or pair.planned)
        return [base, arm(pair.head, self.sides.head, pair.planned)][:: -1 if flip % 2 else 1]

    def _first_check(self, launch: Launch, pair: CasePair) -> None:
        pair.checks, definitions = 1, self.sides.definitions
        with contextlib.suppress(Failure):
            _check(self._arms(launch, pair, cache=0)[0], first=True)
        if not pair.base.ok:
            self._fall_back_on_own_file(launch, pair)
        elif definitions and pair.planned.benchmark.name in definitions.redefined:
            pair.head.note("has another definition than on base. Both sides ran head's, so that change is not measured")
        _check(self._arms(launch, pair, cache=0)[1], first=True)
        pair.pairing.compiled |= any("graph_breaks" in samples.checked for samples in (pair.base, pair.head))
        if pair.base.ok:
            self._note_imports(pair)
            needed = MEMORY_HEADROOM * sum(pair.base.memories + pair.head.memories)
            pair.pairing.alternated = self.described["exclusive"] or 0 < self.described["free_memory"] < needed
            if all("graph_breaks" in samples.checked and not samples.cold_starts for samples in (pair.base, pair.head)):
                self._check_again(launch, pair)  # to time the library's own compilation
        if pair.pairing.alternated:
            pair.head.note("ran as whole processes in turn, since the device cannot hold both sides; that is noisier")
        self._check_outputs(launch, pair)

    def _fall_back_on_own_file(self, launch: Launch, pair: CasePair) -> None:
        """Head may have renamed what its benchmark calls."""
        definitions, outcome = self.sides.definitions, pair.pairing.base
        if not definitions:
            return
        try:
            own = definitions.on_base(pair.planned)
        except Failure:
            return  # whether base has the case is not known, so it is not new
        if own and definitions.differ:
            pair.on_base = dataclasses.replace(pair.planned, benchmark=own)
            outcome.status, outcome.reason, outcome.log, cause = "ok", "", "", outcome.reason
            with contextlib.suppress(Failure):
                _check(self._arms(launch, pair, cache=0)[0], first=True)
                pair.head.note(f"ran from base's own file on base, where head's does not run: {cause}")
        pair.pairing.new = own is None or outcome.status == "skipped"

    def _check_outputs(self, launch: Launch, pair: CasePair) -> None:
        arms = self._arms(launch, pair, cache=0)
        if not (folders := self._output_folders(pair)):
            return
        wanted = pair.planned.benchmark.compare_outputs
        if not wanted:
            pair.head.note("opts out of comparing its outputs with base's")
        # The check holds several copies of what the calls return and change.
        roomy = not 0 < self.described["free_memory"] < CHECK_HEADROOM * sum(pair.base.memories + pair.head.memories)
        # Two pools of threads on the same cores would spin away each other's time.
        roomy &= len(spare_cpus(self.bench.topology, launch.cores)) >= len(launch.cores.cpus)
        together = pair.base.ok and roomy and not pair.pairing.alternated
        for group in [(0, 1)] if together else [(index,) for index, one in enumerate(arms) if one.samples.ok]:
            output_checks.check_outputs([arms[at] for at in group], [folders[at] for at in group], save=wanted)
        if not pair.head.ok:
            raise Failure(pair.record.reason)
        output_checks.record_changed_values(arms[1])
        if wanted and pair.base.ok:
            pair.pairing.outputs = self._against_base(launch, pair)

    def _against_base(self, launch: Launch, pair: CasePair, after: int = 0) -> Check:
        def judge(files: list[Path]) -> dict[str, Any]:
            timeout = self.bench.request.timeout or pair.planned.options.timeout or DEFAULT_TIMEOUT
            with self.sides.head.worker(launch, timeout) as worker:
                return dict(
                    worker.ask("compare_outputs", files=list(map(str, files)), tolerance=pair.planned.tolerance)
                )

        base, head = self._arms(launch, pair, pair.cache)
        return output_checks.against_base(base, head, self._output_folders(pair), judge, after)

    def _output_folders(self, pair: CasePair) -> list[Path]:
        """Base's and head's, or none."""
        found = (self.bench.outputs_folder(side, pair.planned) for side in (self.sides.base, self.sides.head))
        return [folder for folder in found if folder]

    def _follow_up_findings(self, launch: Launch, pair: CasePair) -> None:
        """Of calls that do not repeat each other."""
        if untried := pair.head.findings.keys() - pair.base.findings.keys() - pair.tried_on_base:
            pair.tried_on_base |= untried
            output_checks.try_on_base(self._arms(launch, pair, pair.cache)[0], pair.head.most_calls)
        # Where base's own calls drift, head's late call can only be held against base's.
        drifts = pair.head.findings.keys() & pair.base.findings.keys() & {"varies", "late"}
        if drifts and not pair.compared_late and pair.pairing.outputs and pair.pairing.outputs.status == "pass":
            pair.compared_late = True
            pair.pairing.outputs = self._against_base(launch, pair, after=pair.head.most_calls)

    def _note_imports(self, pair: CasePair) -> None:
        for samples in (pair.base, pair.head):
            samples.outcome.imported = samples.checked["imported"]
        of_software = self.sides.same_source or self.sides.base.repinned or self.sides.head.repinned
        if not of_software and not (pair.record.imported and pair.pairing.base.imported):
            pair.head.note("imported nothing from the checkout, so both sides may have run the same code")

    def _round(self, launch: Launch, pair: CasePair) -> None:
        pairing = pair.pairing
        arms = [arm for arm in self._arms(launch, pair, pair.cache, len(pairing.rounds)) if arm.samples.ok]
        started = time.monotonic()
        timed = (interleave.alternate if pairing.alternated else interleave.interleave)(arms, pair.totals)
        if len(arms) == 2 and not pairing.alternated:
            # Half of another fork's time, since it is better to end near the allowance than beyond it.
            allowed = self.spare_seconds - (time.monotonic() - started) / 2
            allowed = max(allowed, SCATTERED_SECONDS) if _scattered(pairing.rounds) else allowed
            interleave.interleave_again(arms, timed, until=started + allowed)
        for arm, readings in zip(arms, timed, strict=True):
            arm.samples.latencies.append(readings.short)
        if len(arms) == 2:
            base, head = timed if arms[0].samples is pair.base else timed[::-1]
            pairing.rounds.append(PairedRound(base=base, head=head, build=int(pair.cache > 0)))
            pair.totals = self.always_totals
            self._follow_up_findings(launch, pair)

    def _checkpoint(self, launch: Launch, pair: CasePair) -> None:
        """The error rate allows for these checkpoints only."""
        if not pair.base.ok:
            return
        count = sum(one.build == pair.pairing.rounds[-1].build for one in pair.pairing.rounds)
        if self.exact_rounds or count not in CHECKPOINTS:
            pair.closed = count == self.exact_rounds
            pair.totals |= pair.needs_totals
            return
        self._repeat_doubtful_checks(launch, pair)
        decided = paired.decisions(pair.record, self.results)
        timing, doubted = decided["latency"], [one for one in paired.EACH_ROUND if one in decided and decided[one].open]
        pair.needs_totals = timing.needs_totals or "leaked_memory" in doubted
        pair.totals, pair.bounded = timing.recompile or pair.needs_totals, timing.verdict != "missing"
        if timing.recompile:
            self.say(f"{pair.planned.case.id} looks slower; recompiling both sides")
            pair.cache = pair.checks
            self._check_again(launch, pair)
        elif not (timing.open or (doubted and count < PATIENCE)) or count == CHECKPOINTS[-1]:
            pair.closed = True
            if timing.verdict == "regressed":
                self._profile(launch, pair)

    def _repeat_doubtful_checks(self, launch: Launch, pair: CasePair) -> None:
        for readings in REPEATS:
            while pair.checks < readings and not self._late:
                self._check_again(launch, pair)
            self._derive(pair)
            decided = paired.decisions(pair.record, self.results)
            # A warm compile time is read in every round, so checks add nothing to it.
            cold = ["compilation_time"] if pair.planned.settings.compile_cache == "cold" else []
            if not any(
                decided[metric].open for metric in ("peak_memory", "resident_memory", *cold) if metric in decided
            ):
                return

    def _check_again(self, launch: Launch, pair: CasePair) -> None:
        for arm in self._arms(launch, pair, cache=pair.checks, flip=pair.checks):
            _check(arm, first=False)
        pair.checks += 1

    def _profile(self, launch: Launch, pair: CasePair) -> None:
        # With samples of their own, so that a failing profiler cannot turn a regression into something else.
        arms = [Arm(Samples(pair.planned, Outcome()), one.start) for one in self._arms(launch, pair, pair.cache)]
        try:
            base, head = [profile([one])[0] for one in arms] if pair.pairing.alternated else profile(arms)
        except Failure as failure:
            pair.head.note(f"could not be profiled: {failure.reason}")
            return
        pair.pairing.operators = changed_operators(base, head)


def _scattered(rounds: list[PairedRound]) -> bool:
    """Looks at the spread and never at the size, so it favours no verdict."""
    return len(rounds) >= MANY_ROUNDS and statistics.stdev(ratios(one).typical for one in rounds) > SCATTERED


def _check(arm: Arm, **options: object) -> None:
    with arm.blamed(), arm.start() as worker:
        arm.samples.add_check(worker.ask("check", **options))

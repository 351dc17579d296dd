"""`compare`: paired rounds, until each case is decided or the time is up."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench_ci.gate import paired
from bench_ci.gate.sequential import LOOKS, REPEATS, ratios
from bench_ci.plan.cases import Planned
from bench_ci.plan.support import is_compiled
from bench_ci.records.device import Device
from bench_ci.records.errors import InputError
from bench_ci.records.results import CaseResult, Check, Comparison, Outcome, PairedRound, Pairing
from bench_ci.runner import output_checks, turns
from bench_ci.runner.processes import Child, Failure
from bench_ci.runner.profiles import changed_operators, profile
from bench_ci.runner.request import Say
from bench_ci.runner.side import Launch, Side
from bench_ci.runner.tally import Tally
from bench_ci.runner.topology import spare_cpus
from bench_ci.runner.turns import Player
from bench_ci.runner.versions import Sides
from bench_ci.runner.workbench import DEFAULT_TIMEOUT, Workbench

# Building a model takes more memory than running it.
MEMORY_HEADROOM, CHECK_HEADROOM = 1.5, 12
# Further forks average out the luck of a process. They fill a round that would otherwise wait for the next parent,
ROUND_SECONDS = 1.5
# and they go to a case whose rounds still differ by this much after many, lest it use them all up.
SCATTERED, MANY_ROUNDS, SCATTERED_SECONDS = 0.025, 10, 0.6
# From this share of the budget on, cases that would fail for lack of rounds go before those that are only unsure.
LAST_PART = 0.7
# A first call or a leak that looks worse keeps its case open for up to this many rounds.
PATIENCE = 14


@dataclass
class Match:
    """One case on both sides."""

    planned: Planned
    record: CaseResult
    pairing: Pairing
    base: Tally
    head: Tally
    checks: int = 0
    cache: int = 0
    """Which check's compiler cache the timed processes use."""
    totals: bool = True
    """Whether the next round needs long slices."""
    needs_totals: bool = False
    """Whether the last look asked for more of them."""
    on_base: Planned | None = None
    """The case as base's own file defines it, where head's file does not run there."""
    tried_on_base: frozenset[str] = frozenset()
    """The kinds of head's findings that base has been searched for."""
    compared_late: bool = False
    bounded: bool = False
    """Whether a large slowdown has been ruled out."""
    closed: bool = False


class Comparing:
    """Of the cases that the workbench has planned."""

    def __init__(
        self, bench: Workbench, sides: Sides, threshold: float, compile_threshold: float, say: Say | None = None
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
        self.matches = {planned.case.id: self._new_match(planned) for planned in bench.runnable}

    def _new_match(self, planned: Planned) -> Match:
        record = self.bench.new_case_result(planned)
        record.pairing = Pairing(base=Outcome(), compiled=is_compiled(planned.settings))
        base, head = (Tally(planned, outcome, compared=True) for outcome in (record.pairing.base, record))
        return Match(planned, record, record.pairing, base, head)

    def run(
        self, budget: float, save: Callable[[], None], exact_rounds: int | None = None, totals: bool = False
    ) -> None:
        """With `exact_rounds`, every case gets that many whatever they show, and with `totals` long slices in each."""
        self.deadline, self.exact_rounds, self.always_totals = time.monotonic() + budget, exact_rounds, totals
        last_part = time.monotonic() + LAST_PART * budget
        save()
        self.bench.prepare_compiler(self.sides.head)
        if self.sides.base.forks_from:
            self.sides.base.toolchain = self.sides.head.toolchain
        else:
            self.bench.prepare_compiler(self.sides.base)
        number = 0
        while (due := [match.planned for match in self.matches.values() if not match.closed]) and not self._late:
            number += 1
            self.say(f"round {number}: {len(due)} of {len(self.matches)} cases undecided")
            if time.monotonic() > last_part:
                due = [planned for planned in due if not self.matches[planned.case.id].bounded] or due
            groups, self.spare_seconds = self.bench.grouped(due), ROUND_SECONDS / len(due)
            for launch, cases in groups:
                parents = [side.start(launch) for side in (self.sides.base, self.sides.head)]
                # Compile times are not paired closely enough to stand the company.
                if len(groups) == 1 and not launch.compiler:
                    for parent in parents:
                        parent.wait()
                    for side in (self.sides.base, self.sides.head):
                        side.start_ahead(launch, spare_cpus(self.bench.topology, launch.cores))
                for match in (self.matches[planned.case.id] for planned in cases if not self._late):
                    self._advance(launch, match)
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

    def _advance(self, launch: Launch, match: Match) -> None:
        started, first = time.monotonic(), not match.checks
        # The failing side has recorded the cause.
        with contextlib.suppress(Failure):
            if first:
                self._first_check(launch, match)
            self._round(launch, match)
            self._look(launch, match)
        if match.head.ok and not match.base.ok and not match.head.latencies:
            with contextlib.suppress(Failure):
                self._round(launch, match)
        match.closed = match.closed or not (match.base.ok and match.head.ok)
        match.head.duration += time.monotonic() - started
        self._derive(match)
        if first:
            self.results.cases.append(match.record)

    def _derive(self, match: Match) -> None:
        match.base.derive()
        match.head.derive(match.base if match.base.ok else None)

    def _players(self, launch: Launch, match: Match, cache: int, flip: int = 0) -> list[Player]:
        """Base then head, or the reverse when `flip` is odd."""

        def player(tally: Tally, side: Side, planned: Planned) -> Player:
            @contextlib.contextmanager
            def start(seed: int | None = None) -> Iterator[Child]:
                if self.sides.definitions and side is self.sides.base:
                    self.sides.definitions.use(own=match.on_base is not None)
                with self.bench.case_child(side, launch, planned, cache, seed) as child:
                    yield child

            return Player(tally, start)

        base = player(match.base, self.sides.base, match.on_base or match.planned)
        return [base, player(match.head, self.sides.head, match.planned)][:: -1 if flip % 2 else 1]

    def _first_check(self, launch: Launch, match: Match) -> None:
        match.checks, definitions = 1, self.sides.definitions
        with contextlib.suppress(Failure):
            _check(self._players(launch, match, cache=0)[0], first=True)
        if not match.base.ok:
            self._fall_back_on_own_file(launch, match)
        elif definitions and match.planned.benchmark.name in definitions.redefined:
            match.head.note(
                "has another definition than on base. Both sides ran head's, so that change is not measured"
            )
        _check(self._players(launch, match, cache=0)[1], first=True)
        match.pairing.compiled |= any("graph_breaks" in tally.checked for tally in (match.base, match.head))
        if match.base.ok:
            self._note_imports(match)
            needed = MEMORY_HEADROOM * sum(match.base.memories + match.head.memories)
            match.pairing.alternated = self.described["exclusive"] or 0 < self.described["free_memory"] < needed
            if all("graph_breaks" in tally.checked and not tally.cold_starts for tally in (match.base, match.head)):
                self._check_again(launch, match)  # to time the library's own compilation
        if match.pairing.alternated:
            match.head.note("ran as whole processes in turn, since the device cannot hold both sides; that is noisier")
        self._check_outputs(launch, match)

    def _fall_back_on_own_file(self, launch: Launch, match: Match) -> None:
        """Head may have renamed what its benchmark calls."""
        definitions, outcome = self.sides.definitions, match.pairing.base
        if not definitions:
            return
        try:
            own = definitions.on_base(match.planned)
        except Failure:
            return  # whether base has the case is not known, so it is not new
        if own and definitions.differ:
            match.on_base = dataclasses.replace(match.planned, benchmark=own)
            outcome.status, outcome.reason, outcome.log, cause = "ok", "", "", outcome.reason
            with contextlib.suppress(Failure):
                _check(self._players(launch, match, cache=0)[0], first=True)
                match.head.note(f"ran from base's own file on base, where head's does not run: {cause}")
        match.pairing.new = own is None or outcome.status == "skipped"

    def _check_outputs(self, launch: Launch, match: Match) -> None:
        players = self._players(launch, match, cache=0)
        if not (folders := self._output_folders(match)):
            return
        wanted = match.planned.benchmark.compare_outputs
        if not wanted:
            match.head.note("opts out of comparing its outputs with base's")
        # The check holds several copies of what the calls return and change.
        roomy = not 0 < self.described["free_memory"] < CHECK_HEADROOM * sum(match.base.memories + match.head.memories)
        # Two pools of threads on the same cores would spin away each other's time.
        roomy &= len(spare_cpus(self.bench.topology, launch.cores)) >= len(launch.cores.cpus)
        together = match.base.ok and roomy and not match.pairing.alternated
        for group in [(0, 1)] if together else [(index,) for index, one in enumerate(players) if one.tally.ok]:
            output_checks.check_outputs([players[at] for at in group], [folders[at] for at in group], save=wanted)
        if not match.head.ok:
            raise Failure(match.record.reason)
        output_checks.record_changed_values(players[1])
        if wanted and match.base.ok:
            match.pairing.outputs = self._against_base(launch, match)

    def _against_base(self, launch: Launch, match: Match, after: int = 0) -> Check:
        def judge(files: list[Path]) -> dict[str, Any]:
            timeout = self.bench.request.timeout or match.planned.options.timeout or DEFAULT_TIMEOUT
            with self.sides.head.child(launch, timeout) as child:
                return dict(
                    child.ask("compare_outputs", files=list(map(str, files)), tolerance=match.planned.tolerance)
                )

        base, head = self._players(launch, match, match.cache)
        return output_checks.against_base(base, head, self._output_folders(match), judge, after)

    def _output_folders(self, match: Match) -> list[Path]:
        """Base's and head's, or none."""
        found = (self.bench.outputs_folder(side, match.planned) for side in (self.sides.base, self.sides.head))
        return [folder for folder in found if folder]

    def _follow_up_findings(self, launch: Launch, match: Match) -> None:
        """Of calls that do not repeat each other."""
        if untried := match.head.findings.keys() - match.base.findings.keys() - match.tried_on_base:
            match.tried_on_base |= untried
            output_checks.try_on_base(self._players(launch, match, match.cache)[0], match.head.most_calls)
        # Where base's own calls drift, head's late call can only be held against base's.
        drifts = match.head.findings.keys() & match.base.findings.keys() & {"varies", "late"}
        if drifts and not match.compared_late and match.pairing.outputs and match.pairing.outputs.status == "pass":
            match.compared_late = True
            match.pairing.outputs = self._against_base(launch, match, after=match.head.most_calls)

    def _note_imports(self, match: Match) -> None:
        for tally in (match.base, match.head):
            tally.outcome.imported = tally.checked["imported"]
        of_software = self.sides.same_source or self.sides.base.repinned or self.sides.head.repinned
        if not of_software and not (match.record.imported and match.pairing.base.imported):
            match.head.note("imported nothing from the checkout, so both sides may have run the same code")

    def _round(self, launch: Launch, match: Match) -> None:
        pairing = match.pairing
        players = [
            player for player in self._players(launch, match, match.cache, len(pairing.rounds)) if player.tally.ok
        ]
        started = time.monotonic()
        played = (turns.alternate if pairing.alternated else turns.take_turns)(players, match.totals)
        if len(players) == 2 and not pairing.alternated:
            # Half of another fork's time, since it is better to end near the allowance than beyond it.
            allowed = self.spare_seconds - (time.monotonic() - started) / 2
            allowed = max(allowed, SCATTERED_SECONDS) if _scattered(pairing.rounds) else allowed
            turns.take_turns_again(players, played, until=started + allowed)
        for player, readings in zip(players, played, strict=True):
            player.tally.latencies.append(readings.short)
        if len(players) == 2:
            base, head = played if players[0].tally is match.base else played[::-1]
            pairing.rounds.append(PairedRound(base=base, head=head, build=int(match.cache > 0)))
            match.totals = self.always_totals
            self._follow_up_findings(launch, match)

    def _look(self, launch: Launch, match: Match) -> None:
        """The error rate allows for these looks only."""
        if not match.base.ok:
            return
        count = sum(one.build == match.pairing.rounds[-1].build for one in match.pairing.rounds)
        if self.exact_rounds or count not in LOOKS:
            match.closed = count == self.exact_rounds
            match.totals |= match.needs_totals
            return
        self._repeat_doubtful_checks(launch, match)
        decided = paired.decisions(match.record, self.results)
        timing, doubted = decided["latency"], [one for one in paired.EACH_ROUND if one in decided and decided[one].open]
        match.needs_totals = timing.needs_totals or "leaked_memory" in doubted
        match.totals, match.bounded = timing.recompile or match.needs_totals, timing.verdict != "missing"
        if timing.recompile:
            self.say(f"{match.planned.case.id} looks slower; recompiling both sides")
            match.cache = match.checks
            self._check_again(launch, match)
        elif not (timing.open or (doubted and count < PATIENCE)) or count == LOOKS[-1]:
            match.closed = True
            if timing.verdict == "regressed":
                self._profile(launch, match)

    def _repeat_doubtful_checks(self, launch: Launch, match: Match) -> None:
        for readings in REPEATS:
            while match.checks < readings and not self._late:
                self._check_again(launch, match)
            self._derive(match)
            decided = paired.decisions(match.record, self.results)
            # A warm compile time is read in every round, so checks add nothing to it.
            cold = ["compilation_time"] if match.planned.settings.compile_cache == "cold" else []
            if not any(
                decided[metric].open for metric in ("peak_memory", "resident_memory", *cold) if metric in decided
            ):
                return

    def _check_again(self, launch: Launch, match: Match) -> None:
        for player in self._players(launch, match, cache=match.checks, flip=match.checks):
            _check(player, first=False)
        match.checks += 1

    def _profile(self, launch: Launch, match: Match) -> None:
        # With tallies of their own, so that a failing profiler cannot turn a regression into something else.
        players = [
            Player(Tally(match.planned, Outcome()), one.start) for one in self._players(launch, match, match.cache)
        ]
        try:
            base, head = [profile([one])[0] for one in players] if match.pairing.alternated else profile(players)
        except Failure as failure:
            match.head.note(f"could not be profiled: {failure.reason}")
            return
        match.pairing.operators = changed_operators(base, head)


def _scattered(rounds: list[PairedRound]) -> bool:
    """Looks at the spread and never at the size, so it favours no verdict."""
    return len(rounds) >= MANY_ROUNDS and statistics.stdev(ratios(one).typical for one in rounds) > SCATTERED


def _check(player: Player, **options: object) -> None:
    with player.blamed(), player.start() as child:
        player.tally.add_check(child.ask("check", **options))

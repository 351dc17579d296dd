"""`compare`: paired rounds, until each case is decided or the time is up."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench_ci.gate import paired
from bench_ci.gate.sequential import LOOKS, REPEATS, ratios
from bench_ci.plan.cases import Planned
from bench_ci.plan.support import is_compiled
from bench_ci.records.device import Device
from bench_ci.records.errors import InputError
from bench_ci.records.results import CaseResult, Check, Comparison, Outcome, PairedRound, Pairing
from bench_ci.runner import turns
from bench_ci.runner.processes import Failure
from bench_ci.runner.profiles import changed_operators, profile
from bench_ci.runner.request import Say
from bench_ci.runner.side import Launch
from bench_ci.runner.tally import Tally, as_check
from bench_ci.runner.topology import spare_cpus
from bench_ci.runner.turns import Player
from bench_ci.runner.versions import Sides
from bench_ci.runner.workbench import Workbench

# Building a model takes more memory than running it.
MEMORY_HEADROOM = 1.5
# Further forks average out the luck of a process. They fill a round that would otherwise wait for the next parent,
ROUND_SECONDS = 1.5
# and they go to a case whose rounds still differ by this much after many, lest it use them all up.
SCATTERED, MANY_ROUNDS, SCATTERED_SECONDS = 0.025, 10, 0.6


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
    """Whether long slices are still needed."""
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
        self.results.notes += sides.notes + (sides.definitions.notes if sides.definitions else [])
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
        match = Match(planned, record, record.pairing, Tally(planned, record.pairing.base), Tally(planned, record))
        if self.sides.definitions and planned.benchmark.name in self.sides.definitions.redefined:
            match.head.note(
                "has another definition than on base. Both sides ran head's, so that change is not measured"
            )
        return match

    def run(self, budget: float, save: Callable[[], None], exact_rounds: int | None = None) -> None:
        """With `exact_rounds`, every case gets that many whatever they show, as a study of noise needs."""
        self.deadline, self.exact_rounds = time.monotonic() + budget, exact_rounds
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
        match.base.derive()
        match.head.derive()
        if first:
            self.results.cases.append(match.record)

    def _players(self, launch: Launch, match: Match, cache: int, flip: int = 0) -> list[Player]:
        """Base then head, or the reverse when `flip` is odd."""
        players = [
            Player(tally, functools.partial(self.bench.case_child, side, launch, match.planned, cache))
            for tally, side in ((match.base, self.sides.base), (match.head, self.sides.head))
        ]
        return players[:: -1 if flip % 2 else 1]

    def _first_check(self, launch: Launch, match: Match) -> None:
        match.checks = 1
        base, head = self._players(launch, match, cache=0)
        outputs = self.bench.scratch / "outputs.pt"
        wanted = str(outputs) if match.planned.benchmark.compare_outputs else None
        outputs.unlink(missing_ok=True)
        with contextlib.suppress(Failure):
            _check(base, accuracy=True, save_outputs=wanted)
        _check(head, accuracy=True, base_outputs=wanted if match.base.ok and outputs.exists() else None)
        if "outputs" in match.head.checked:
            match.pairing.outputs = as_check(match.head.checked["outputs"])
            # An input that is drawn anew in each process may lie where no fingerprint reaches.
            if match.pairing.outputs.status == "wrong" and _differs_from_itself(base, str(outputs)):
                reason = "base's own output differs from one process to the next, so head's cannot be held against it"
                match.pairing.outputs = Check(status="incomparable", reason=reason)
        match.pairing.compiled |= any("graph_breaks" in tally.checked for tally in (match.base, match.head))
        if match.base.ok:
            self._note_imports(match)
            needed = MEMORY_HEADROOM * sum(match.base.memories + match.head.memories)
            match.pairing.alternated = self.described["exclusive"] or 0 < self.described["free_memory"] < needed
            if all("graph_breaks" in tally.checked and not tally.cold_starts for tally in (match.base, match.head)):
                self._check_again(launch, match)  # to time the library's own compilation
        if match.pairing.alternated:
            match.head.note("ran as whole processes in turn, since the device cannot hold both sides; that is noisier")
        if not wanted:
            match.head.note("opts out of comparing its outputs with base's")

    def _note_imports(self, match: Match) -> None:
        for tally in (match.base, match.head):
            tally.outcome.imported = tally.checked["imported"]
        if not self.sides.same_source and not (match.record.imported and match.pairing.base.imported):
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

    def _look(self, launch: Launch, match: Match) -> None:
        """The error rate allows for these looks only."""
        count = sum(one.build == match.pairing.rounds[-1].build for one in match.pairing.rounds)
        if self.exact_rounds or count not in LOOKS:
            match.closed = count == self.exact_rounds
            return
        self._repeat_doubtful_checks(launch, match)
        timing = paired.decisions(match.record, self.results)["latency"]
        match.totals = timing.recompile or timing.needs_totals
        if timing.recompile:
            self.say(f"{match.planned.case.id} looks slower; recompiling both sides")
            match.cache = match.checks
            self._check_again(launch, match)
        elif not timing.open or count == LOOKS[-1]:
            match.closed = True
            if timing.verdict == "regressed":
                self._profile(launch, match)

    def _repeat_doubtful_checks(self, launch: Launch, match: Match) -> None:
        for readings in REPEATS:
            while match.checks < readings and not self._late:
                self._check_again(launch, match)
            match.base.derive()
            match.head.derive()
            decided = paired.decisions(match.record, self.results)
            # A warm compile time is read in every round, so checks add nothing to it.
            cold = ["compilation_time"] if match.planned.settings.compile_cache == "cold" else []
            if not any(decided[metric].open for metric in ("peak_memory", *cold) if metric in decided):
                return

    def _check_again(self, launch: Launch, match: Match) -> None:
        for player in self._players(launch, match, cache=match.checks, flip=match.checks):
            _check(player, accuracy=False)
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


def _differs_from_itself(base: Player, saved: str) -> bool:
    with base.blamed(), base.start() as child:
        return bool(child.ask("check", accuracy=True, base_outputs=saved).get("outputs", {}).get("status") == "wrong")


def _check(player: Player, **options: object) -> None:
    with player.blamed(), player.start() as child:
        player.tally.add_check(child.ask("check", **options))

"""`run`: rounds in which each case takes turns with its reference and with probes of the machine."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable

from bench_ci.plan.cases import Planned
from bench_ci.records.results import CaseResult
from bench_ci.records.units import show
from bench_ci.runner import git
from bench_ci.runner.output_checks import check_outputs, record_changed_values
from bench_ci.runner.processes import Child, Failure
from bench_ci.runner.setup import set_up
from bench_ci.runner.side import Launch
from bench_ci.runner.tally import Tally
from bench_ci.runner.turns import Player
from bench_ci.runner.workbench import Workbench

# Long enough to average over cost that is not in every call.
SLICE_SECONDS = 0.025
SLICES = 10
FEWEST_SLICES = 3
SLICES_BUDGET = 3.0
WARM_UP_SECONDS = 0.05
MOST_COMPILES = 3
PROBES_TIMEOUT = 3600.0  # for all the probes of a round together

Doubts = Callable[[], dict[str, set[str]]]
"""For each case, the metrics that miss their targets so far."""


class Measuring:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.side = bench.side("head", bench.request.python)
        set_up(self.side, bench.setups, "the working tree")
        bench.plan(self.side)
        described = bench.describe(self.side)
        self.exclusive: bool = described["exclusive"]
        self.results = bench.new_results(described, git.working_revision(bench.repository))
        self.records = {one.case.id: bench.new_case_result(one) for one in bench.runnable}
        self.tallies = {one.case.id: Tally(one, self.records[one.case.id]) for one in bench.runnable}
        self._prober: Child | None = None

    def run(self, rounds: int, doubts: Doubts, save: Callable[[], None]) -> None:
        """A case that misses a target gets as many rounds again, so that a slow spell cannot fail it."""
        self.bench.prepare_compiler(self.side)
        save()
        for number in range(1, 2 * rounds + 1):
            doubted = doubts() if number > rounds else {}
            due = [
                tally.planned
                for name, tally in self.tallies.items()
                if tally.ok and (number <= rounds or name in doubted)
            ]
            if not due:
                break
            if number > 1:
                self.side.next_round()
                again = f"{len(due)} that miss a target" if doubted else f"{len(due)} cases"
                self.bench.say(f"round {number}{'' if doubted else f' of {rounds}'}: {again}")
            for launch, cases in self.bench.grouped(due):
                with contextlib.ExitStack() as self._probing:
                    self._prober = None
                    for planned in cases:
                        self._case_round(launch, planned, "compilation_time" in doubted.get(planned.case.id, ()))
                        save()
        self.results.finished = True
        save()

    def _case_round(self, launch: Launch, planned: Planned, recompile: bool) -> None:
        tally, record = self.tallies[planned.case.id], self.records[planned.case.id]
        first, started = not tally.checked, time.monotonic()
        try:
            if first or (recompile and len(tally.cold_starts) < MOST_COMPILES):
                with self.bench.case_child(self.side, launch, planned, build=len(tally.cold_starts)) as child:
                    tally.add_check(child.ask("check", first=first))
            if first and (folder := self.bench.outputs_folder(self.side, planned)):
                player = Player(tally, functools.partial(self.bench.case_child, self.side, launch, planned))
                check_outputs([player], [folder], save=False)
                record_changed_values(player)
            if tally.ok:
                self._time(launch, tally, record)
        except Failure as failure:
            tally.fail(failure)
        tally.duration += time.monotonic() - started
        tally.derive()
        if first:
            self.results.cases.append(record)
            latency = record.measurement("latency")
            outcome = show(latency.value, "s") if latency and tally.ok else record.status
            self.bench.say(f"[{len(self.results.cases)}/{len(self.results.planned)}] {planned.case.id}: {outcome}")

    def _time(self, launch: Launch, tally: Tally, record: CaseResult) -> None:
        readings = [self._probe(launch, tally.planned)]
        latencies, speedups = [], []
        with self.bench.case_child(self.side, launch, tally.planned) as child:
            first_call = child.ask("first_call", outputs=tally.expected and str(tally.expected))
            warm = child.ask("warm_up", at_least=WARM_UP_SECONDS, reference=True)
            costs = {False: warm["cost"]} | ({True: warm["reference_cost"]} if "reference_cost" in warm else {})
            slices = min(max(int(SLICES_BUDGET / sum(costs.values())), FEWEST_SLICES), SLICES)
            for index in range(slices):
                order = sorted(costs, reverse=index % 2 == 1)
                seconds = {
                    which: child.ask("turn", calls=math.ceil(SLICE_SECONDS / costs[which]), reference=which)
                    for which in order
                }
                latencies.append(seconds[False])
                speedups += [seconds[True] / seconds[False]] if True in seconds else []
            state = child.ask("state")
            tally.add_findings(child.ask("finish"))
        readings.append(self._probe(launch, tally.planned))
        tally.add_warm_up(first_call, warm)
        tally.add_state(state, our_processes=2)
        tally.latencies.append(latencies)
        tally.speedups += [speedups] if speedups else []
        for name in readings[0]:
            record.probes.setdefault(name, []).append(statistics.fmean(reading[name] for reading in readings))
        tally.peak_gflops += [
            rate for reading in readings for name, rate in reading.items() if name.startswith("matmul")
        ]
        if state:
            record.state["device"] = [*record.state.get("device", []), state]  # type: ignore[misc]

    def _probe(self, launch: Launch, planned: Planned) -> dict[str, float]:
        """In a process of its own: code that slowed the probes too would pass for a slow machine."""
        try:
            if self._prober is None or not self._prober.parent.alive:
                self._prober = self._probing.enter_context(self.side.child(launch, PROBES_TIMEOUT))
                self._prober.send("start_probes")
            with self._prober.running():
                rates: dict[str, float] = self._prober.ask(
                    "probe", dtype=planned.settings.dtype, tf32=planned.settings.tf32
                )
        except Failure as failure:
            self._prober = None
            raise Failure(f"the machine's probes failed: {failure.reason}", failure.log) from failure
        if self.exclusive:
            self._prober.close()
            self._prober = None
        return rates

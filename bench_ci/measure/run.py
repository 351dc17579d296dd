"""`run`: rounds in which each case alternates with its reference and with probes of the machine."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable

from bench_ci.execute.fork_server import Failure, Worker, WorkerProcess
from bench_ci.execute.repository import working_revision
from bench_ci.execute.side import Launch
from bench_ci.measure import added_metrics, peaks
from bench_ci.measure.arm import Arm
from bench_ci.measure.context import RunContext
from bench_ci.measure.interleave import add_times_outside_collectives, traced_calls
from bench_ci.measure.output_checks import check_outputs, record_changed_values
from bench_ci.measure.recording import new_case_result, new_results
from bench_ci.measure.samples import Samples
from bench_ci.measure.selecting import select_in_working_tree
from bench_ci.measure.templates import Templates, by_template
from bench_ci.model.results import CaseResult
from bench_ci.model.units import counted, show
from bench_ci.plan.cases import Planned
from bench_ci.protocol import Batch, DeviceTime, Finish, FirstCall, Probe, Rates, WarmUp

# Long enough to average over cost that is not in every call.
BATCH_SECONDS = 0.025
BATCHES = 10
FEWEST_BATCHES = 3
BATCHES_BUDGET = 3.0
WARM_UP_SECONDS = 0.05
MOST_COMPILES = 3
PROBES_TIMEOUT = 3600.0  # for all the probes of a round together

Doubts = Callable[[], dict[str, set[str]]]
"""For each case, the metrics that miss their targets so far."""


class Measuring:
    def __init__(self, context: RunContext) -> None:
        self.launcher, self.say = context.launcher, context.say
        self.side, chosen = select_in_working_tree(context)
        self.runnable = cases = chosen.runnable
        described = self.launcher.describe(self.side, cases)
        self.exclusive = described.exclusive
        self.results = new_results(context.workspace, chosen, described, working_revision(self.side.repository))
        self.records = {one.case.id: new_case_result(one, self.launcher, described.timer) for one in cases}
        self.samples = {one.case.id: Samples(one, self.records[one.case.id]) for one in cases}
        self._prober: WorkerProcess | None = None
        self._templates = Templates([self.side])

    def run(self, rounds: int, doubts: Doubts, save: Callable[[], None]) -> None:
        """A case that misses a target gets as many rounds again, so that a slow spell cannot fail it."""
        self.launcher.prepare_compiler(self.side, self.runnable, self.say)
        save()
        for number in range(1, 2 * rounds + 1):
            doubted = doubts() if number > rounds else {}
            due = [
                samples.planned
                for name, samples in self.samples.items()
                if samples.ok and (number <= rounds or name in doubted)
            ]
            if not due:
                break
            if number > 1:
                self.side.next_round()
                again = f"{len(due)} that miss a target" if doubted else counted(len(due), "case")
                self.say(f"round {number}{'' if doubted else f' of {rounds}'}: {again}")
            for launch, cases in self.launcher.grouped(due, any(one.compiled for one in self.samples.values())):
                with contextlib.ExitStack() as self._probing:
                    self._prober = None
                    for planned in by_template(cases):
                        self._case_round(launch, planned, "compilation_time" in doubted.get(planned.case.id, ()))
                        save()
        self._templates.close()
        self.results.finished = True
        save()

    def _case_round(self, launch: Launch, planned: Planned, recompile: bool) -> None:
        samples, record = self.samples[planned.case.id], self.records[planned.case.id]
        first, started = not samples.inspection, time.monotonic()
        self._templates.prepare(launch, planned, self.launcher.timeout(planned))
        arm = Arm(samples, functools.partial(self._worker, launch, planned))
        try:
            if first or (recompile and len(samples.cold_starts) < MOST_COMPILES):
                Arm(samples, functools.partial(arm.start, build=len(samples.cold_starts))).inspect(first)
            if first and (folder := self.launcher.outputs_folder(self.side, planned)):
                check_outputs([arm], [folder], save=False)
                record_changed_values(arm)
            if samples.ok:
                self._time(launch, arm, record)
        except Failure as failure:
            samples.fail(failure)
        samples.duration += time.monotonic() - started
        samples.derive()
        if first:
            self.results.cases.append(record)
            latency = record.measurement("latency")
            outcome = show(latency.value, "s") if latency and samples.ok else record.status
            self.say(f"[{len(self.results.cases)}/{len(self.results.planned)}] {planned.case.id}: {outcome}")

    def _worker(
        self, launch: Launch, planned: Planned, build: int = 0, seed: int | None = None
    ) -> contextlib.AbstractContextManager[Worker]:
        return self.launcher.case_worker(self.side, launch, planned, self._templates.of(self.side), build, seed)

    def _time(self, launch: Launch, arm: Arm, record: CaseResult) -> None:
        samples = arm.samples
        readings = [self._probe(launch, samples)]
        latencies, speedups = [], []
        with self._worker(launch, samples.planned) as worker:
            first_call = worker.ask(FirstCall(samples.expected))
            warm = worker.ask(WarmUp(WARM_UP_SECONDS, reference=True))
            costs = {False: warm.cost} | ({True: warm.reference_cost} if warm.reference_cost else {})
            batches = min(max(int(BATCHES_BUDGET / sum(costs.values())), FEWEST_BATCHES), BATCHES)
            for index in range(batches):
                order = sorted(costs, reverse=index % 2 == 1)
                seconds = {which: worker.ask(Batch(math.ceil(BATCH_SECONDS / costs[which]), which)) for which in order}
                latencies.append(seconds[False])
                speedups += [seconds[True] / seconds[False]] if True in seconds else []
            added_metrics.add_round([(arm, worker)], warm.cost)
            traced = DeviceTime(traced_calls(warm.cost))
            samples.add_device_times([arm.ask(worker, traced) for _ in range(batches * warm.traced)])
            add_times_outside_collectives([(arm, worker)], warm.cost)
            finished = arm.ask(worker, Finish())
        readings.append(self._probe(launch, samples))
        samples.add_warm_up(first_call, warm)
        samples.add_finish(finished, our_processes=2)
        samples.latencies.append(latencies)
        samples.speedups += [speedups] if speedups else []
        for name in readings[0].probes:
            record.probes.setdefault(name, []).append(statistics.fmean(reading.probes[name] for reading in readings))
        samples.rates += readings
        assert samples.inspection
        if reason := peaks.impossible(samples.inspection, samples.rates, statistics.median(latencies)):
            samples.latencies.clear()
            raise Failure(reason)
        work_type = samples.inspection.work_type
        if work_type and not peaks.utilization(samples.inspection, samples.rates, latencies):
            samples.note(f"has no flops_utilization, since the peak for its work in {work_type} is not known")
        if state := finished.device_state:
            record.state["device"] = [*record.state.get("device", []), state]  # type: ignore[misc]

    def _probe(self, launch: Launch, samples: Samples) -> Rates:
        """In a process of its own: code that slowed the probes too would pass for a slow machine."""
        settings, seen = samples.planned.settings, samples.inspection
        assert seen
        try:
            if self._prober is None or not self._prober.server.alive:
                self._prober = self._probing.enter_context(self.side.worker(launch, PROBES_TIMEOUT))
            with self._prober.running():
                rates = self._prober.ask(Probe(settings.dtype, settings.tf32, seen.work_type, seen.work_tf32))
        except Failure as failure:
            self._prober = None
            raise Failure(f"the machine's probes failed: {failure.reason}", failure.log) from failure
        if self.exclusive:
            self._prober.close()
            self._prober = None
        return rates

"""One case in one process: its inspection, the recording of its outputs, or its timing."""

import abc
import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from bench_ci.protocol import Build, Check, Finished, Inspection, Outputs, OwnMetric, RecordOutputs, Timing, Warm
from bench_ci.worker import compiler, leaves, ranks
from bench_ci.worker.accuracy import against_base, initial_values
from bench_ci.worker.accuracy.observing import Conditions
from bench_ci.worker.accuracy.series import Series
from bench_ci.worker.accuracy.timed import EXPECTED, TimedOutputs
from bench_ci.worker.errors import CaseError
from bench_ci.worker.imports import Checkout
from bench_ci.worker.measure import memory, own_metrics, timing
from bench_ci.worker.measure.growth import Growth
from bench_ci.worker.measure.threads import Threads
from bench_ci.worker.state import Rewind
from bench_ci.worker.step import Step, require_work

# How long a process goes on checking late calls, when it is asked for many.
LATE_CALLS_SECONDS = 2.0
# How long it spends on taking throttled batches again. Throttling that outlasts this is the device's steady state.
RETAKE_SECONDS = 0.5
Reading = TypeVar("Reading")


class Session(abc.ABC):
    """What a `Workload` and a pytest test have in common."""

    def __init__(self, case: Build, timer: timing.Timer, reference_timer: timing.Timer | None = None) -> None:
        self.settings, self.tolerance = case.settings, case.tolerance or 0.0
        self.timer, self.reference_timer = timer, reference_timer
        self.step, self.device = timer.step, timer.step.device
        self.leak = memory.Leak(self.device)
        self._retaking = 0.0
        self._warnings: set[str] = set()

    @abc.abstractmethod
    def inspect(self, first: bool, checkout: Checkout | None = None) -> Inspection:
        """With `checkout`, the first records a work profile."""

    @abc.abstractmethod
    def _against_reference(self, series: Series) -> Check: ...

    def _float64_step(self) -> Step:
        return self.step

    def _require_settings(self, output: Any) -> None:
        """Raises unless the work is what the case's name says."""
        self.device.end_warm_up()

    def first_call(self, expected: Path | None = None, inspecting: bool = False) -> float:
        """Seconds for the first call of each shape, compilation included."""
        self.device.synchronize()
        ranks.barrier()
        self.device.begin_warm_up()
        self._timed = self.timed_outputs(expected) if expected else None
        if self._timed:
            seconds, self._rewind = self._timed.first_call(), self._timed.rewind
        elif not inspecting and ranks.anyone(self.step.workload.metrics):
            with self.step.context():
                self._rewind = Rewind(self.step.inventory())
            seconds = self._plain_first_call()
            self._rewind.keep_only(self._rewind.first.changed())
        else:
            seconds = self._plain_first_call()
        self._growth = Growth(self.step)
        return seconds

    def timed_outputs(self, folder: Path) -> TimedOutputs:
        # Freezing turns whatever is no argument into a constant.
        return TimedOutputs(self.step, folder, self.tolerance, only_arguments=self.settings.freezing)

    def _plain_first_call(self) -> float:
        step = self.step
        started = time.perf_counter()
        with step.context():
            for shape in range(len(step.shapes)):
                output = step.bind(step.arguments(shape))()
        self.device.synchronize()
        seconds = time.perf_counter() - started
        require_work(output)
        self._require_settings(output)
        return seconds

    def check_outputs(self, folder: Path, save: Path | None = None) -> Outputs:
        series = Series(self.step, self.tolerance, Conditions())
        findings = series.expect(folder / EXPECTED, self.settings.cuda_graphs)
        if save:
            leaves.save(series.as_saved() | {"varies": findings["varies"].reason if "varies" in findings else ""}, save)
        unreset = series.changed_inputs if not self.step.makes_arguments and self.step.mode != "training" else []
        notes = [f"changes its input {name} and has no setup, so each call sees different values" for name in unreset]
        can_change_values = series.rewinds and series.start.has_inputs
        void = ranks.worst(series.void_output() or Check("pass"))
        accuracy = void if void.status == "wrong" else self._against_reference(series)
        return Outputs(accuracy, notes[:1], findings, can_change_values)

    def record_outputs(self, asked: RecordOutputs) -> None:
        step = self._float64_step() if asked.float64 else self.step
        values = initial_values.Given(asked.given) if asked.given and not asked.unlike else None
        conditions = Conditions(dropout=asked.dropout, float64=asked.float64)
        series = Series(step, self.tolerance, conditions, values, bool(asked.unlike), asked.after)
        leaves.save(series.as_saved(), asked.save)
        if asked.given and asked.unlike:
            initial_values.export(series.start, against_base.load(asked.unlike) or {}, asked.given)

    def warm_up(self, at_least: float, reference: bool) -> Warm:
        # What the build left behind would make a collection during timing long; new garbage is still collected.
        gc.freeze()
        reference_cost = None
        if reference and self.reference_timer:
            self.reference_timer(1)
            reference_cost, _ = timing.warm_up(self.reference_timer, time.perf_counter, at_least / 2)
        cost, settled = timing.warm_up(self.timer, time.perf_counter, at_least)
        self._graphs = compiler.graphs_compiled()
        return Warm(cost, settled, reference_cost, self.device.traced)

    def batch(self, calls: int, reference: bool = False) -> float:
        return self._steady(self.reference_timer if reference and self.reference_timer else self.timer, calls)

    def device_time(self, calls: int) -> float | None:
        if not self.device.sees_kernels():
            self._warnings.add("has no device_time, since the profiler may not trace this device's kernels")
            return None
        seconds = self._steady(self.timer.device_time, calls)
        if self.timer.cuda_graph and not seconds:
            raise CaseError("its CUDA graph is empty: a capture records only the current stream and those that join it")
        return seconds

    def time_calls(self, calls: int, threads: Threads | None) -> list[float]:
        """With `threads`, waiting for a core is taken for other load, unless the workload has threads of its own."""
        if threads:
            threads.spread()
        self.batch(1)
        watched = threads if threads and threads.are_torch_s() else None
        return self._steady(lambda calls: self.timer.each(calls, watched), calls)

    def read_metrics(self, seed: int) -> dict[str, OwnMetric]:
        # A loss would otherwise depend on how many steps there has been time for.
        self._rewind()
        found = own_metrics.read(self.timer, seed)
        self._graphs = compiler.graphs_compiled()  # the metrics function may compile code of its own
        return found

    def _steady(self, read: Callable[[int], Reading], calls: int) -> Reading:
        while True:
            started = time.perf_counter()
            with self.device.steady(calls):
                seconds = read(calls)
            causes = self.device.throttled_by()
            if not ranks.anyone(causes and self._retaking <= RETAKE_SECONDS):
                break
            self._retaking += time.perf_counter() - started
        self._warnings.update(f"was timed while the GPU was throttled by {cause}" for cause in causes)
        if compiler.graphs_compiled() != self._graphs:
            raise CaseError("recompiled during timing; run with TORCH_LOGS=recompiles to see which guard failed")
        return seconds

    def paired_batch(self, calls: int, warm_up: bool, threads: Threads) -> Timing:
        threads.spread()
        before, started = threads.preempted(), time.perf_counter()
        cold = self.batch(1) if warm_up else 0.0
        seconds = self.batch(calls)
        wall, preempted = time.perf_counter() - started, max(threads.preempted() - before, 0.0)
        # What happened during an untimed setup cannot be told from the rest.
        return Timing(seconds, seconds - self.timer.back_to_back * preempted / calls, wall, preempted, cold)

    def finish(self, after: int = 0, repeats: int = 1) -> Finished:
        state = self.device.state()
        if self._warnings:
            state["warnings"] = [*state.get("warnings", []), *sorted(self._warnings)]
        if after > self.timer.calls:
            self.timer(after - self.timer.calls)
        self._growth.require_none(lambda: self.timer(1), self.timer.slowdown())
        timed, until = self._timed, time.monotonic() + LATE_CALLS_SECONDS
        if timed:
            for repeat in range(repeats):
                if not repeat or ranks.everyone(not timed.findings and time.monotonic() < until):
                    timed.late_call(self.timer.bound, self.timer.calls)
            timed.call_on_changed_values(self.timer.bound)
        return Finished(self.timer.calls, timed.findings if timed else {}, state)

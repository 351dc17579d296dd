"""One case in one process: its check, the recording of its outputs, or its timing."""

import functools
import gc
import statistics
import time
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from bench_ci.worker import building, compiler, leaves, placement, tensors
from bench_ci.worker.accuracy import against_base, initial_values
from bench_ci.worker.accuracy.observing import Conditions
from bench_ci.worker.accuracy.procedure import Procedure, Subject
from bench_ci.worker.accuracy.rule import Check
from bench_ci.worker.accuracy.series import Series
from bench_ci.worker.accuracy.timed import EXPECTED, TimedOutputs
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip
from bench_ci.worker.measure import memory, profiling, timing
from bench_ci.worker.measure.growth import Growth
from bench_ci.worker.measure.threads import Threads
from bench_ci.worker.step import Step, require_work

# How long a process goes on checking late calls, when it is asked for many.
LATE_CALLS_SECONDS = 2.0


class Session:
    def __init__(
        self,
        device: Device,
        *,
        file: str,
        benchmark: str,
        params: dict[str, Any],
        settings: dict[str, Any],
        compile: dict[str, Any],
        tolerance: float | None,
    ) -> None:
        self.device, self.file, self.settings = device, Path(file), settings
        # Before the import, since what the measured code sets is part of what is measured.
        device.allow_tf32(settings["tf32"])
        definition = building.find(self.file, benchmark)
        self.tolerance = (definition.tolerance if tolerance is None else tolerance) or 0.0
        self.compiler = compiler.Compiler(settings, compile)
        self._build = functools.partial(building.build, self.file, definition, params)
        self.built = self._build(settings, device, self.compiler)
        self.step = self.built.step
        # Inductor records CUDA graphs itself.
        own_graph = settings["cuda_graphs"] and settings["backend"] != "inductor"
        if own_graph and not self.built.step.repeatable:
            raise Skip("a CUDA graph replays one fixed call, so it cannot follow a setup or a separate forward pass")
        cold_cache = self.built.workload.bytes is not None
        self.timer = timing.Timer(self.built.step, cold_cache, own_graph)
        self.reference_timer = timing.Timer(self.built.reference, cold_cache, cuda_graph=False)
        self.has_baseline = self.compiler.active or own_graph or self.built.workload.reference is not None

    def first_call(self, outputs: str | None = None) -> float:
        """Seconds for the first call of each shape, compilation included. `outputs` holds what it must give."""
        self.device.synchronize()
        self.device.begin_warm_up()
        self._timed = self._timed_outputs(outputs) if outputs else None
        seconds = self._timed.first_call() if self._timed else self._plain_first_call()
        self._growth = Growth(self.step)
        self._leak: memory.Leak | None = None
        return seconds

    def _timed_outputs(self, folder: str) -> TimedOutputs:
        # Freezing turns whatever is no argument into a constant.
        return TimedOutputs(self.step, Path(folder), self.tolerance, only_arguments=self.settings["freezing"])

    def _plain_first_call(self) -> float:
        """Also makes sure that the work is what the case's name says."""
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

    def _require_settings(self, output: Any) -> None:
        self.compiler.require_graphs()
        self.device.end_warm_up()
        outputs = {name: leaf for name, leaf in leaves.flatten(output).items() if isinstance(leaf, Tensor)}
        placement.require_device(self.device.torch, self._measured_tensors(), outputs)
        if self.built.workload.place:
            placement.require_dtype(self.settings["dtype"], self._measured_tensors() | outputs)

    def _measured_tensors(self) -> dict[str, Tensor]:
        workload = self.built.workload
        return tensors.named(args=workload.args, kwargs=workload.kwargs, inputs=workload.inputs, fn=workload.fn)

    def check(self, first: bool) -> dict[str, Any]:
        """Compile time and memory, in a process that holds no copy of anything."""
        seconds = self.first_call()
        report: dict[str, Any] = {"notes": self._advice(), "work": self._work()}
        # A library may compile its own code, whatever the case's backend. The first check may then pay for what the
        # compiler does once on a machine, so only the later ones time it.
        compiled = self.compiler.active or compiler.graphs_compiled()
        if self.compiler.active or self.device.compiles or (compiled and not first):
            report["first_call"] = seconds
        if compiled:
            report["graph_breaks"] = compiler.graph_breaks()
        own = set(map(id, self._measured_tensors().values()))
        of_reference = tensors.named(reference=self.built.workload.reference).values()
        report["peak_memory"] = memory.peak_memory(self.step, [one for one in of_reference if id(one) not in own])
        report["resident_memory"] = memory.resident_memory()
        report["notes"] += self.device.notes()
        return report

    def check_outputs(self, folder: str, save: str | None = None) -> dict[str, Any]:
        """Holds them against the reference, and leaves in `folder` what timed processes must give."""
        series = Series(self.step, self.tolerance, Conditions())
        findings = series.expect(Path(folder, EXPECTED), self.settings["cuda_graphs"])
        if save:
            varies = findings["varies"].reason if "varies" in findings else ""
            leaves.save(series.as_saved() | {"varies": varies}, save)
        notes = []
        if series.changed_inputs and not self.step.makes_arguments and self.step.mode != "training":
            notes = [
                f"changes its input {series.changed_inputs[0]} and has no setup, so each call sees different values"
            ]
        return {
            "notes": notes,
            "can_change_values": series.rewinds and series.start.has_inputs,
            "findings": {kind: check.as_json() for kind, check in findings.items()},
            "accuracy": (series.void_output() or self._against_reference(series)).as_json(),
        }

    def _against_reference(self, series: Series) -> Check:
        drift = series.drifts() if self.built.workload.reference and self.step.mode == "inference" else ""
        series.first = series.second = []
        subject = Subject(self.built, series.rewind.later)
        check = Procedure(subject, self._build_on_host, self.tolerance).run()
        # The procedure puts every buffer back before each call, which hides one that the call should have cleared.
        if drift and check.status == "pass" and not series.changed_inputs:
            subject.initial.restore()
            if not Series(self.built.reference, self.tolerance, Conditions()).drifts():
                return Check("wrong", None, f"its second call differs from its first, unlike the reference's: {drift}")
        return check

    def record_outputs(
        self,
        save: str,
        dropout: bool = True,
        after: int = 0,
        float64: bool = False,
        given: str | None = None,
        unlike: str | None = None,
    ) -> None:
        """For `against_base`. With `unlike`, a recording under another seed, this writes `given`; else it reads it."""
        step = self._float64_step() if float64 else self.step
        values = initial_values.Given(Path(given)) if given and not unlike else None
        series = Series(step, self.tolerance, Conditions(dropout=dropout, float64=float64), values, bool(unlike), after)
        leaves.save(series.as_saved(), save)
        if given and unlike:
            initial_values.export(series.start, against_base.load(Path(unlike)) or {}, Path(given))

    def _float64_step(self) -> Step:
        return (self.built if self.device.hosts_reference else self._build_on_host()).reference

    def record_changed_values(self, folder: str) -> None:
        self._timed_outputs(folder).save_changed_values()

    def _build_on_host(self) -> building.Built:
        settings = self.settings | {"backend": "eager"}
        return self._build(settings, Device(), compiler.Compiler(settings, {}))

    def _advice(self) -> list[str]:
        notes = []
        modules = (held for _, held in tensors.reachable(fn=self.built.workload.fn) if isinstance(held, nn.Module))
        sensitive = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
        if self.step.mode == "inference" and any(isinstance(one, sensitive) and one.training for one in modules):
            notes.append("has dropout or batch norm in training mode; call .eval() on the model if that is not meant")
        if self.settings["cuda_graphs"] and compiler.skipped_cuda_graphs():
            notes.append(
                "ran at least in part without CUDA graphs, which Inductor skipped; TORCH_LOGS=cudagraphs says why"
            )
        return notes

    def _work(self) -> dict[str, float]:
        """The work in one call. It is declared for a forward pass, so only tokens carry over to the other modes."""
        workload, shapes = self.built.workload, self.built.step.shapes
        declared = {"tokens": workload.tokens}
        if self.settings["mode"] == "inference":
            declared |= {"flops": workload.flops, "bytes": workload.bytes}
        work = {
            name: statistics.fmean(
                float(amount(*args, **workload.kwargs) if callable(amount) else amount) for args in shapes
            )
            for name, amount in declared.items()
            if amount is not None
        }
        for name, amount in work.items():
            if not 0 < amount < float("inf"):
                raise CaseError(f"Workload's {name} must be a positive number, not {amount}")
        return work

    def warm_up(self, at_least: float, reference: bool) -> dict[str, Any]:
        """Follows `first_call`."""
        # What the build left behind would make a collection during timing long; new garbage is still collected.
        gc.freeze()
        report: dict[str, Any] = {}
        if reference and self.has_baseline:
            self.reference_timer(1)
            report["reference_cost"], _ = timing.warm_up(self.reference_timer, time.perf_counter, at_least / 2)
        report["cost"], report["settled"] = timing.warm_up(self.timer, time.perf_counter, at_least)
        self._graphs = compiler.graphs_compiled()
        return report

    def turn(self, calls: int, reference: bool) -> float:
        with self.device.steady(calls):
            seconds = (self.reference_timer if reference else self.timer)(calls)
        if compiler.graphs_compiled() != self._graphs:
            raise CaseError("recompiled during timing; run with TORCH_LOGS=recompiles to see which guard failed")
        return seconds

    def paired_batch(self, calls: int, lead_in: bool, threads: Threads) -> dict[str, float]:
        """With `lead_in`, one call first wins back the caches from whoever ran before."""
        threads.spread()
        before, started = threads.preempted(), time.perf_counter()
        report = {"lead_in": self.turn(1, reference=False)} if lead_in else {}
        report["seconds"] = self.turn(calls, reference=False)
        wall, preempted = time.perf_counter() - started, max(threads.preempted() - before, 0.0)
        # What happened during an untimed setup cannot be told from the rest.
        whole = self.step.repeatable and len(self.step.shapes) == 1
        return report | {
            "wall": wall,
            "preempted": preempted,
            "undisturbed": report["seconds"] - whole * preempted / calls,
        }

    def leaked(self) -> int:
        """The bytes that have come into use since this was last asked."""
        if not self._leak:
            self._leak = memory.Leak(self.device)
            return 0
        return self._leak.since_last()

    def finish(self, after: int = 0, repeats: int = 1) -> dict[str, Any]:
        """Follows the timing. Checks up to `repeats` late calls, once at least `after` calls have been made."""
        if after > self.timer.calls:
            self.timer(after - self.timer.calls)
        self._growth.require_none(lambda: self.timer(1), self.timer.slowdown())
        timed, until = self._timed, time.monotonic() + LATE_CALLS_SECONDS
        if timed:
            for repeat in range(repeats):
                if not repeat or (not timed.findings and time.monotonic() < until):
                    timed.late_call(self.timer.bound, self.timer.calls)
            timed.call_on_changed_values(self.timer.bound)
        findings = {kind: check.as_json() for kind, check in timed.findings.items()} if timed else {}
        return {"calls": self.timer.calls, "findings": findings}

    def profile(self, calls: int) -> dict[str, tuple[float, float]]:
        return profiling.operators(self.timer, calls, self.device)

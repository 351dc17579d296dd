"""One case in one process: either its check, or its timing."""

import functools
import gc
import inspect
import statistics
import time
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from bench_ci.worker import building, compiler, holdings, memory, placement, profiling, timing
from bench_ci.worker.accuracy import against_base
from bench_ci.worker.accuracy.leaves import flatten
from bench_ci.worker.accuracy.procedure import Procedure
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip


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
        accuracy: bool | None,
    ) -> None:
        self.device, self.file, self.settings = device, Path(file), settings
        definition = building.find(self.file, benchmark)
        self.tolerance = (definition.tolerance if tolerance is None else tolerance) or 0.0
        self.accuracy = definition.accuracy if accuracy is None else accuracy
        device.allow_tf32(settings["tf32"])
        self.compiler = compiler.Compiler(settings, compile)
        self._build = functools.partial(building.build, definition, params)
        self.built = self._build(settings, device, self.compiler)
        # Inductor records CUDA graphs itself.
        own_graph = settings["cuda_graphs"] and settings["backend"] != "inductor"
        if own_graph and not self.built.step.repeatable:
            raise Skip("a CUDA graph replays one fixed call, so it cannot follow a setup or a separate forward pass")
        cold_cache = self.built.workload.bytes is not None
        self.timer = timing.Timer(self.built.step, cold_cache, own_graph)
        self.reference_timer = timing.Timer(self.built.reference, cold_cache, cuda_graph=False)
        self.has_baseline = self.compiler.active or own_graph or self.built.workload.reference is not None

    def first_call(self) -> float:
        """Seconds for the first call of each shape, compilation included."""
        step, workload = self.built.step, self.built.workload
        self.device.synchronize()
        self.device.begin_warm_up()
        started = time.perf_counter()
        with step.context():
            for shape in range(len(step.shapes)):
                output = step.bind(step.arguments(shape))()
        self.device.synchronize()
        seconds = time.perf_counter() - started
        if inspect.isgenerator(output) or inspect.iscoroutine(output) or inspect.isasyncgen(output):
            raise CaseError("returns a generator or coroutine, whose work would never run; consume it, as with list()")
        self.compiler.require_graphs()
        self.device.end_warm_up()
        outputs = {name: leaf for name, leaf in flatten(output).items() if isinstance(leaf, Tensor)}
        placement.require_device(self.device.torch, self._measured_tensors(), outputs)
        if workload.place:
            placement.require_dtype(self.settings["dtype"], self._measured_tensors() | outputs)
        return seconds

    def _measured_tensors(self) -> dict[str, Tensor]:
        workload = self.built.workload
        return holdings.tensors(args=workload.args, kwargs=workload.kwargs, inputs=workload.inputs, fn=workload.fn)

    def check(self, accuracy: bool, save_outputs: str | None = None, base_outputs: str | None = None) -> dict[str, Any]:
        """All that is measured once and outside the timed process."""
        workload = self.built.workload
        inputs = against_base.fingerprint(self.built, self.file) if save_outputs or base_outputs else {}
        with self.built.step.context():
            initial = holdings.Snapshot(self.built.tensors())
        first = self.first_call()
        report: dict[str, Any] = {"notes": self._advice(initial), "work": self._work()}
        # A library may compile its own code, whatever the case's backend. The first check, the one for accuracy, may
        # then pay for what the compiler does once on a machine, so only the later ones time it.
        compiled = self.compiler.active or compiler.graphs_compiled()
        if self.compiler.active or self.device.compiles or (compiled and not accuracy):
            report["first_call"] = first
        if compiled:
            report["graph_breaks"] = compiler.graph_breaks()
        own = set(map(id, self._measured_tensors().values()))
        of_reference = holdings.tensors(reference=workload.reference).values()
        not_counted = [*initial.values.values(), *(tensor for tensor in of_reference if id(tensor) not in own)]
        report["peak_memory"] = memory.peak_memory(self.built.step, not_counted)
        report["notes"] += self.device.notes()
        initial.restore()
        del initial, not_counted
        if not (accuracy and self.accuracy):
            return report | {"accuracy": {"status": "unchecked", "reason": "the check is switched off for this case"}}
        procedure = Procedure(self.built, self._build_on_host, self.tolerance)
        report["accuracy"] = procedure.run()
        if save_outputs:
            against_base.save(Path(save_outputs), inputs, procedure)
        if base_outputs:
            report["outputs"] = against_base.compare(Path(base_outputs), inputs, procedure).as_json()
        return report

    def _build_on_host(self) -> building.Built:
        settings = self.settings | {"backend": "eager"}
        return self._build(settings, Device(), compiler.Compiler(settings, {}))

    def _advice(self, initial: holdings.Snapshot) -> list[str]:
        workload, mode = self.built.workload, self.settings["mode"]
        notes = []
        changed = [name for name in initial.changed() if name.startswith(("args", "kwargs", "inputs"))]
        if changed and workload.setup is None and mode != "training":
            notes.append(f"changes its input {changed[0]} and has no setup, so each call sees different values")
        modules = (held for _, held in holdings.reachable(fn=workload.fn) if isinstance(held, nn.Module))
        sensitive = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
        if mode == "inference" and any(isinstance(module, sensitive) and module.training for module in modules):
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

    def profile(self, calls: int) -> dict[str, tuple[float, float]]:
        return profiling.operators(self.timer, calls, self.device)

"""The session of a function marked with `@benchmark`, whose workload we place, cast, compile and check."""

import dataclasses
import statistics
from typing import Any

from torch import Tensor, nn

from bench_ci.protocol import Build, Check, Inspection
from bench_ci.worker import building, compiler, leaves, placement, ranks, tensors
from bench_ci.worker.accuracy.observing import Conditions
from bench_ci.worker.accuracy.procedure import Procedure, Subject
from bench_ci.worker.accuracy.series import Series
from bench_ci.worker.awaiting import NOT_COMPILABLE
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip
from bench_ci.worker.imports import Checkout
from bench_ci.worker.measure import own_metrics, readings
from bench_ci.worker.measure.timing import Timer
from bench_ci.worker.measure.work import add_work_profile
from bench_ci.worker.measure.work_type import work_type
from bench_ci.worker.session import Session
from bench_ci.worker.step import Step


class WorkloadSession(Session):
    def __init__(self, device: Device, case: Build) -> None:
        settings = case.settings
        # Before the import, since what the measured code sets is part of what is measured.
        device.allow_tf32(settings.tf32)
        self._definition = building.find(case.file, case.benchmark)
        self._case = (
            case if case.tolerance is not None else dataclasses.replace(case, tolerance=self._definition.tolerance)
        )
        self.compiler = compiler.Compiler(settings, case.compile)
        self.built = built = building.build(case, self._definition, device, self.compiler)
        if ranks.joined():
            built.step.repeatable = built.reference.repeatable = ranks.everyone(built.step.repeatable)
            _require_on_all_ranks("reference", built.workload.reference is not None)
            _require_on_all_ranks("inputs", len(built.step.shapes))
        # Inductor records CUDA graphs itself.
        own_graph = settings.cuda_graphs and settings.backend != "inductor"
        if own_graph and not built.step.repeatable:
            raise Skip("a CUDA graph replays one fixed call, so it cannot follow a setup or a separate forward pass")
        cold_cache = settings.cold_cache
        has_baseline = self.compiler.active or own_graph or built.workload.reference is not None
        reference_timer = Timer(built.reference, cold_cache, cuda_graph=False) if has_baseline else None
        super().__init__(self._case, Timer(built.step, cold_cache, own_graph), reference_timer)

    def _require_settings(self, output: Any) -> None:
        if self.step.awaits and self.step.fn is not self.built.workload.fn:
            raise CaseError(NOT_COMPILABLE)
        self.compiler.require_graphs()
        self.device.end_warm_up()
        outputs = {name: leaf for name, leaf in leaves.flatten(output).items() if isinstance(leaf, Tensor)}
        placement.require_device(self.device.torch, self._measured_tensors(), outputs)
        if self.built.workload.place:
            placement.require_dtype(self.settings.dtype, self._measured_tensors() | outputs)

    def _measured_tensors(self) -> dict[str, Tensor]:
        workload = self.built.workload
        return tensors.named(args=workload.args, kwargs=workload.kwargs, inputs=workload.inputs, fn=workload.fn)

    def inspect(self, first: bool, checkout: Checkout | None = None) -> Inspection:
        seconds = self.first_call(inspecting=True)
        notes, work = self._advice(), self._work()
        # A library may compile its own code, whatever the case's backend. The first inspection may then pay for what
        # the compiler does once on a machine, so only the later ones time it.
        compiled = self.compiler.active or self.device.compiles or (compiler.graphs_compiled() and not first)
        own = set(map(id, self._measured_tensors().values()))
        of_reference = tensors.named(
            reference=self.built.workload.reference, metrics=self.built.workload.metrics
        ).values()
        found = readings.read_all(self.step, [one for one in of_reference if id(one) not in own])
        inspection = Inspection([*notes, *self.device.notes()], found, seconds if compiled else None, work)
        if first and checkout:
            add_work_profile(inspection, self.step, checkout)
        if first:
            inspection.metrics = own_metrics.read(self.timer, seed=0)
        if "flops" in work:
            usual = self.device.usual_type(self.settings.dtype)
            inspection.work_type = work_type(inspection.profile, self._measured_tensors().values(), usual)
            inspection.work_tf32 = self.device.uses_tf32()
        # What is declared may count the same bytes many times.
        distinct = min(work.get("bytes", 0), sum(map(tensors.size, self._measured_tensors().values())))
        inspection.from_memory = distinct >= self.device.beyond_cache_bytes() or (
            self.settings.cold_cache and distinct >= work.get("bytes", 0) / 2
        )
        return inspection

    def _against_reference(self, series: Series) -> Check:
        drift = series.drifts() if self.built.workload.reference and self.step.mode == "inference" else ""
        series.first = series.second = []
        subject = Subject(self.built, series.rewind.later)
        check = Procedure(subject, self._build_on_host, self.tolerance).run()
        # The procedure puts every buffer back before each call, which hides one that the call should have cleared.
        if ranks.anyone(drift and check.status == "pass" and not series.changed_inputs):
            subject.initial.restore()
            if not Series(self.built.reference, self.tolerance, Conditions()).drifts() and drift:
                return Check("wrong", None, f"its second call differs from its first, unlike the reference's: {drift}")
        return check

    def _float64_step(self) -> Step:
        return (self.built if self.device.hosts_reference else self._build_on_host()).reference

    def _build_on_host(self) -> building.Built:
        eager = dataclasses.replace(self._case, settings=dataclasses.replace(self.settings, backend="eager"))
        return building.build(eager, self._definition, Device(), compiler.Compiler(eager.settings, {}))

    def _advice(self) -> list[str]:
        notes = []
        modules = (held for _, held in tensors.reachable(fn=self.built.workload.fn) if isinstance(held, nn.Module))
        sensitive = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
        if self.step.mode == "inference" and any(isinstance(one, sensitive) and one.training for one in modules):
            notes.append("has dropout or batch norm in training mode; call .eval() on the model if that is not meant")
        if self.settings.cuda_graphs and compiler.skipped_cuda_graphs():
            notes.append(
                "ran at least in part without CUDA graphs, which Inductor skipped; TORCH_LOGS=cudagraphs says why"
            )
        return notes

    def _work(self) -> dict[str, float]:
        """The work in one call. It is declared for a forward pass, so flops and bytes hold in no other mode."""
        workload, shapes = self.built.workload, self.built.step.shapes
        declared = {"tokens": workload.tokens, "bus_bytes": workload.bus_bytes}
        if self.settings.mode == "inference":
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


def _require_on_all_ranks(field: str, count: int) -> None:
    if ranks.anyone(count != ranks.largest(count)):
        raise CaseError(f"its ranks differ in Workload's {field}, so they would not make the same calls")

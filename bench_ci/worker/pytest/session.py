"""One test's call in one process, as a `Session` has a benchmark's. Nothing is placed, cast or compiled."""

import dataclasses
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from bench_ci.worker import compiler
from bench_ci.worker.accuracy.rule import Check
from bench_ci.worker.accuracy.series import Series
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, describe
from bench_ci.worker.measure import memory, timing
from bench_ci.worker.pytest.fixture import Call
from bench_ci.worker.pytest.step import CheckedStep, FixtureStep
from bench_ci.worker.session import Session
from bench_ci.worker.state import Rewind
from bench_ci.worker.step import Step, require_work

# The test's assertions may count on `pedantic`'s number of calls, which is made up unless it takes longer than this.
COUNTED_SECONDS = 2.0
# Otherwise, the calls that are made for the sake of `benchmark.stats`.
UNCOUNTED_CALLS, UNCOUNTED_SECONDS = 10, 0.02


@dataclasses.dataclass
class Asked:
    """What the controller asked for."""

    file: Path
    settings: dict[str, Any]
    tolerance: float


class FixtureSession(Session):
    def __init__(self, device: Device, call: Call, asked: Asked, placeless: Callable[[str], str]) -> None:
        self.device, self.file, self.settings = device, asked.file, asked.settings
        self.call, self.tolerance = call, asked.tolerance
        self.step = FixtureStep(call, asked.settings, device, asked.file, placeless)
        self.timer = timing.Timer(self.step, cold_cache=False, cuda_graph=False)
        self.has_baseline = False
        self.result: Any = None
        """After the check, what the fixture returns to the test."""

    def _require_settings(self, output: Any) -> None:
        self.device.end_warm_up()

    def _float64_step(self) -> Step:
        return self.step

    def profile(self, calls: int) -> dict[str, tuple[float, float]]:
        # A project may turn warnings into errors, and the profilers' are not its own.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return super().profile(calls)

    def check(self, first: bool) -> dict[str, Any]:
        """The rest of the test follows, and finds its tensors as after the calls that it asked for."""
        call, graphs = self.call, compiler.graphs_compiled()
        step = CheckedStep(call, self.settings, self.device, self.file, self.step.placeless)
        held = step.inventory()
        undo = Rewind(held) if call.count == 1 else None
        step.once()
        require_work(step.result)
        report: dict[str, Any] = {"notes": self.device.notes(), "work": {}}
        if call.count == 1 and not (call.setup or call.teardown):
            report["notes"].append(
                "asks for a single call and is timed over many; if later ones do less, give it a setup"
            )
        if held.tensors and self.device.torch.type not in {one.device.type for one in held.tensors.values()}:
            report["notes"].append(f"holds no tensor on {self.device.torch.type}; a pytest test places its own")
        if compiler.graphs_compiled():
            report["graph_breaks"] = compiler.graph_breaks()
        # Only a later check times compilation, as for any library that compiles its own code.
        if compiler.graphs_compiled() > graphs and not first:
            report["first_call"] = call.seconds[0]
        if undo:
            undo()
        step.result = None
        del undo, held
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            report["peak_memory"] = memory.peak_memory(step, ())
        report["resident_memory"] = memory.resident_memory()
        owed, allowed = (call.count, COUNTED_SECONDS) if call.count else (UNCOUNTED_CALLS, UNCOUNTED_SECONDS)
        until = time.monotonic() + allowed
        while len(call.seconds) < owed and time.monotonic() < until:
            step.once()
        self.result = step.result
        return report

    def check_outputs(self, folder: str, save: str | None = None) -> dict[str, Any]:
        """What cannot be watched is no fault of the test's. A call that fails here fails when it is timed too."""
        try:
            return super().check_outputs(folder, save)
        except CaseError:
            raise
        except Exception as error:
            trouble = f"its values cannot be read: {describe(error)}"
            if save:
                torch.save({"trouble": trouble}, save)
            return {"notes": [], "accuracy": Check("unchecked", None, trouble).as_json()}

    def _against_reference(self, series: Series) -> Check:
        return Check("unchecked", None, "a pytest test has no reference; the test itself passed")

"""The session of one test's call. Nothing is placed, cast or compiled."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from bench_ci.protocol import Build, Check, Inspection, Outputs
from bench_ci.worker import compiler
from bench_ci.worker.accuracy.series import Series
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, describe
from bench_ci.worker.imports import Checkout
from bench_ci.worker.measure import readings, timing
from bench_ci.worker.measure.work import add_work_profile
from bench_ci.worker.pytest.fixture import Call
from bench_ci.worker.pytest.step import CheckedStep, FixtureStep
from bench_ci.worker.session import Session
from bench_ci.worker.state import Rewind
from bench_ci.worker.step import require_work

# The test's assertions may count on `pedantic`'s number of calls, which is made up unless it takes longer than this.
COUNTED_SECONDS = 2.0
# Otherwise, the calls that are made for the sake of `benchmark.stats`.
UNCOUNTED_CALLS, UNCOUNTED_SECONDS = 10, 0.02


class FixtureSession(Session):
    def __init__(self, device: Device, call: Call, case: Build, placeless: Callable[[str], str]) -> None:
        step = FixtureStep(call, case.settings, device, case.file, placeless)
        super().__init__(case, timing.Timer(step, case.settings.cold_cache, cuda_graph=False))
        self.call = call
        self.result: Any = None
        """After the inspection, what the fixture returns to the test."""

    def inspect(self, first: bool, checkout: Checkout | None = None) -> Inspection:
        """The rest of the test follows, and finds its tensors as after the calls that it asked for."""
        call, graphs = self.call, compiler.graphs_compiled()
        step = CheckedStep(call, self.settings, self.device, self.step.file, self.step.placeless)
        held = step.inventory()
        undo = Rewind(held) if call.count == 1 else None
        step.once()
        require_work(step.result)
        notes = self.device.notes()
        if call.count == 1 and not (call.setup or call.teardown):
            notes.append("asks for a single call and is timed over many; if later ones do less, give it a setup")
        if held.tensors and self.device.torch.type not in {one.device.type for one in held.tensors.values()}:
            notes.append(f"holds no tensor on {self.device.torch.type}; a pytest test places its own")
        # Only a later inspection times compilation, as for any library that compiles its own code.
        cold_start = call.seconds[0] if compiler.graphs_compiled() > graphs and not first else None
        inspection = Inspection(notes, {}, cold_start)
        # The test may count its calls, and of two none is left for this.
        if first and checkout and call.count != 2:
            add_work_profile(inspection, step, checkout)
        if undo:
            undo()
        step.result = None
        del undo, held
        inspection.readings |= readings.read_all(step)
        owed, allowed = (call.count, COUNTED_SECONDS) if call.count else (UNCOUNTED_CALLS, UNCOUNTED_SECONDS)
        until = time.monotonic() + allowed
        while len(call.seconds) < owed and time.monotonic() < until:
            step.once()
        self.result = step.result
        return inspection

    def check_outputs(self, folder: Path, save: Path | None = None) -> Outputs:
        """What cannot be watched is no fault of the test's. A call that fails here fails when it is timed too."""
        try:
            return super().check_outputs(folder, save)
        except CaseError:
            raise
        except Exception as error:
            trouble = f"its values cannot be read: {describe(error)}"
            if save:
                torch.save({"trouble": trouble}, save)
            return Outputs(Check("unchecked", None, trouble))

    def _against_reference(self, series: Series) -> Check:
        return Check("unchecked", None, "a pytest test has no reference; the test itself passed")

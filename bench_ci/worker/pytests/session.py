"""One test's call in one process: either its check, or its timing. Nothing is placed, cast or compiled."""

import dataclasses
import inspect
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_ci.worker import compiler, memory, timing
from bench_ci.worker.accuracy.rule import Check
from bench_ci.worker.devices.base import Device
from bench_ci.worker.pytests.fixture import Call
from bench_ci.worker.pytests.outputs import Watched
from bench_ci.worker.pytests.step import CheckedStep, FixtureStep
from bench_ci.worker.session import Session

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
    accuracy: bool


class FixtureSession(Session):
    def __init__(self, device: Device, call: Call, asked: Asked, placeless: Callable[[str], str]) -> None:
        self.device, self.file, self.settings = device, asked.file, asked.settings
        self.call, self.asked, self.placeless = call, asked, placeless
        self.step = FixtureStep(call, asked.settings, device)
        self.timer = timing.Timer(self.step, cold_cache=False, cuda_graph=False)
        self.has_baseline = False
        self.result: Any = None
        """After the check, what the fixture returns to the test."""

    def first_call(self) -> float:
        self.device.begin_warm_up()
        seconds = self.timer(1)
        self.device.end_warm_up()
        return seconds

    def profile(self, calls: int) -> dict[str, tuple[float, float]]:
        # A project may turn warnings into errors, and the profilers' are not its own.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return super().profile(calls)

    def check(self, accuracy: bool, save_outputs: str | None = None, base_outputs: str | None = None) -> dict[str, Any]:
        """All that needs the test's state. `judge_outputs` follows, once the test has ended."""
        wanted = accuracy and self.asked.accuracy
        self.save_outputs, self.base_outputs = (save_outputs, base_outputs) if wanted else (None, None)
        comparing = bool(self.save_outputs or self.base_outputs)
        step, call = CheckedStep(self.call, self.settings, self.device), self.call
        graphs = compiler.graphs_compiled()
        self.watched = watched = Watched(step, self.file, self.placeless, recording=comparing)
        report: dict[str, Any] = {"notes": self._notes(step.result), "work": {}}
        if compiler.graphs_compiled():
            report["graph_breaks"] = compiler.graph_breaks()
        # Only a later check times compilation, as for any library that compiles its own code.
        if compiler.graphs_compiled() > graphs and not accuracy:
            report["first_call"] = call.seconds[0]
        if comparing:
            watched.repeat()
        if call.count == 1:
            watched.undo()
        step.result = None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            report["peak_memory"] = memory.peak_memory(step, watched.copies())
        # The repeated call began where the first had, so the tensors have seen one call fewer than were made.
        undone = comparing and bool(watched.changed) and not call.setup and call.count != 1
        owed, allowed = (call.count + undone, COUNTED_SECONDS) if call.count else (UNCOUNTED_CALLS, UNCOUNTED_SECONDS)
        until = time.monotonic() + allowed
        while len(call.seconds) < owed and time.monotonic() < until:
            step.once()
        self.result = step.result
        return report

    def judge_outputs(self) -> dict[str, Any]:
        """For a test that has passed."""
        reason = "a pytest test has no reference; the test itself passed"
        own = Check("unchecked", None, self.watched.trouble or reason)
        if not self.asked.accuracy:
            own = Check("unchecked", None, "the check is switched off for this case")
        report = {"accuracy": own.as_json()}
        if self.save_outputs:
            self.watched.save(self.save_outputs)
        if self.base_outputs:
            report["outputs"] = self.watched.compare(self.base_outputs, self.asked.tolerance).as_json()
        return report

    def _notes(self, output: Any) -> list[str]:
        call, watched, notes = self.call, self.watched, self.device.notes()
        changed = [name for name in watched.changed if name.startswith(("args", "kwargs"))]
        if changed and not (call.setup or call.teardown):
            notes.append(f"changes its input {changed[0]} and has no setup, so each call sees different values")
        elif call.count == 1 and not (call.setup or call.teardown):
            notes.append("asks for a single call and is timed over many; if later ones do less, give it a setup")
        if inspect.isgenerator(output) or inspect.iscoroutine(output) or inspect.isasyncgen(output):
            notes.append("returns a generator or coroutine, whose work is not timed")
        if watched.held and self.device.torch.type not in {one.device.type for one in watched.held.values()}:
            notes.append(f"holds no tensor on {self.device.torch.type}; a pytest test places its own")
        return notes

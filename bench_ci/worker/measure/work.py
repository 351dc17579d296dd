"""The work profile: what one call does, which is exact where its time is noisy."""

import ast
import cProfile
import gc
import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from bench_ci.protocol import Function, Inspection, WorkProfile
from bench_ci.worker import awaiting, compiler, linux, tensors
from bench_ci.worker.devices.base import Call
from bench_ci.worker.errors import describe
from bench_ci.worker.fingerprint import short_hash
from bench_ci.worker.imports import Checkout
from bench_ci.worker.measure import code, collectives, reach, threads
from bench_ci.worker.profiler import profiled
from bench_ci.worker.step import Step

GENERATED = "(generated)"
_OURS = str(Path(__file__).parents[1])
_INSTALLED = re.compile(r".*(-packages|/lib/python[\d.]+t?)/")
_STARTS_COMPANY = re.compile(r"start_(new|joinable)_thread|fork_exec|posix\.(fork|posix_spawn|system)")
# Calls whose other threads take less than this share of the main thread's time leave the other cores free.
_SERIAL = 0.05


def add_work_profile(inspection: Inspection, step: Step, checkout: Checkout) -> None:
    """A call that fails here fails when it is timed too, and otherwise only the profile is lacking."""
    try:
        profile = inspection.profile = _Recorder(step, checkout).record()
    except Exception as error:
        inspection.notes.append(f"has no work profile: {describe(error)}")
        return
    # A thread that waits for another makes as many calls as there is time for.
    if not profile.concurrent:
        inspection.readings |= {
            "python_calls": sum(one.calls for one in profile.functions.values() if one.file),
            "operator_calls": sum(sum(inputs.values()) for inputs in profile.operators.values()),
            "allocated_bytes": profile.allocated,
        }


class _Recorder:
    def __init__(self, step: Step, checkout: Checkout) -> None:
        self.step, self.checkout, self.origins, self.profile = step, checkout, checkout.origins, WorkProfile()
        self._cache = str(Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR", "/nowhere/inductor")).parent)
        self._ran: set[CodeType] = set()

    def record(self) -> WorkProfile:
        """Of one call of each shape, in a process that has made its first."""
        step, profile, before = self.step, self.profile, self._held_values()
        with step.context():
            for shape in range(len(step.shapes)):
                self._observe(step.bind(step.arguments(shape)))
        compiler.end_compile_workers()
        profile.concurrent |= threads.has_company() or awaiting.has_background_tasks()
        # What a call changes is state, such as the time that it took, and no setting.
        settings = {name: text for name, text in self._held_values().items() if before.get(name) == text}
        profile.values = settings | dict(self._named_values()) | _global_settings()
        profile.libraries = dict(map(self._library, linux.libraries()))
        generated = {one.co_filename for one in self._ran if one.co_filename.startswith(self._cache)}
        profile.generated = sorted(map(self._generated_hash, generated))
        return profile

    def _observe(self, call: Call) -> None:
        functions, collecting = cProfile.Profile(), gc.isenabled()
        gc.disable()  # or finalisers would count, whenever they happen to run
        try:
            with profiled(record_shapes=True, profile_memory=True, use_kineto=True) as operators:
                whole, main = time.process_time(), time.thread_time()
                functions.runcall(call)
                self.step.device.synchronize()
                main = time.thread_time() - main
                self.profile.parallel |= time.process_time() - whole > (1 + _SERIAL) * main + 5e-5
        finally:
            if collecting:
                gc.enable()
        for entry in functions.getstats():
            self._add_function(entry.code, entry.callcount)
        for event in operators.kineto_results.events():
            self._add_event(event)

    def _add_function(self, ran: CodeType | str, calls: int) -> None:
        if isinstance(ran, str):
            self.profile.concurrent |= bool(_STARTS_COMPANY.search(ran))
            found = Function(code.steady(ran))
        elif ran.co_filename.startswith(_OURS):
            return
        else:
            file, own = self.place(ran.co_filename), ran.co_filename.startswith(self.origins.own)
            found = Function(code.steady(getattr(ran, "co_qualname", ran.co_name)), file, ran.co_firstlineno, own)
            self._ran.add(ran)
        function = self.profile.functions.setdefault(f"{found.file}:{found.name}", found)
        function.calls += calls
        if isinstance(ran, CodeType) and (function.own or not ran.co_filename.startswith("/")):
            function.code = sorted([*function.code, code.code_hash(ran)])

    def _add_event(self, event: Any) -> None:
        name = event.name()
        if name == "[memory]":
            self.profile.allocated += max(event.nbytes(), 0)
        elif collective := collectives.described(event):
            sizes = self.profile.collectives.setdefault(collective[0], {})
            sizes[str(collective[1])] = sizes.get(str(collective[1]), 0) + 1
        elif "::" in name:  # the others are annotations, whose names may hold anything
            # Before torch 2.5, events have no strides.
            strides = event.structured_input_strides() if hasattr(event, "structured_input_strides") else []
            inputs = self.profile.operators.setdefault(name, {})
            signature = _signature(event.dtypes(), event.shapes(), strides)
            inputs[signature] = inputs.get(signature, 0) + 1

    def place(self, file: str) -> str:
        """A file's name, which is the same on both sides."""
        if file.startswith(self._cache):
            return GENERATED
        folder = next((one for one in self.origins.own if file.startswith(one)), "")
        return file.removeprefix(folder) if folder else code.steady(_INSTALLED.sub("", file))

    def _held_values(self) -> dict[str, str]:
        """The numbers in its arguments, closures and objects."""
        held = tensors.walk(self.step.roots(), str(self.step.file))
        numbers = ((name, value) for name, value, _ in held if type(value) in (bool, int, float))
        return {f":{name}": text for name, value in numbers if not _is_a_date(value) and (text := code.constant(value))}

    def _named_values(self) -> Iterator[tuple[str, str]]:
        own = self.origins.own
        modules = {file: module for file, module in self.checkout.modules().items() if file.startswith(own)}
        ran = [one for one in self._ran if one.co_filename.startswith(own)]
        ran.sort(key=lambda one: (one.co_filename, one.co_firstlineno))
        held = (value for _, value, _ in tensors.walk(self.step.roots(), str(self.step.file)))
        for file, name, text in reach.Reach(modules, held).values(ran):
            yield f"{self.place(file)}:{name}", text

    def _library(self, file: str) -> tuple[str, str]:
        """The checkout's own are watched from outside, as its data files are. Inductor names its own by a hash."""
        if file.startswith(f"{self.origins.scratch}/builds/") and Path(file).exists():
            return Path(file).name, hashlib.sha256(Path(file).read_bytes()).hexdigest()
        return (Path(file).name if file.startswith(self.origins.scratch) else self.place(file)), ""

    def _generated_hash(self, file: str) -> str:
        """Its comments name the lines that it came from."""
        tree = ast.dump(ast.parse(Path(file).read_bytes()))
        return short_hash(code.steady(tree.replace(self._cache, "").replace(self.origins.scratch, "")))


def _is_a_date(number: float) -> bool:
    return type(number) is float and abs(number - time.time()) < 24 * 3600


def _global_settings() -> dict[str, str]:
    """Those that change a call's time and none of its steps."""
    mkldnn: Any = torch.backends.mkldnn
    settings = {
        "torch.get_num_threads()": torch.get_num_threads(),
        "torch.are_deterministic_algorithms_enabled()": torch.are_deterministic_algorithms_enabled(),
        "torch.backends.mkldnn.enabled": mkldnn.enabled,
        "torch.backends.cudnn.benchmark": torch.backends.cudnn.benchmark,
        "gc.isenabled()": gc.isenabled(),
        "gc.get_threshold()": gc.get_threshold(),
    }
    return {f":{name}": str(value) for name, value in settings.items()}


def _signature(dtypes: list[str], shapes: list[list[int]], strides: list[Any]) -> str:
    """Such as `float[4, 8] strides [1, 4], float[8]`. Strides are given where a tensor is not contiguous."""
    parts = []
    for index, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=False)):
        if shape or dtype not in ("", "Scalar", "ScalarList"):
            steps = strides[index] if shape and index < len(strides) else []
            parts.append(f"{dtype.removeprefix('c10::')}{shape}" + f" strides {steps}" * _is_strided(shape, steps))
    return ", ".join(parts)


def _is_strided(shape: list[int], strides: list[int]) -> bool:
    expected = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=False):
        if size > 1 and stride != expected:
            return True
        expected *= size
    return False

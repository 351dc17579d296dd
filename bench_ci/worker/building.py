"""Calls a benchmark's function, and places and compiles what it returns."""

import dataclasses
import inspect
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch

from bench_ci.api import Definition, Workload
from bench_ci.protocol import Build
from bench_ci.worker import discovery, ranks, tensors
from bench_ci.worker.awaiting import NOT_COMPILABLE, awaited, is_async
from bench_ci.worker.compiler import Compiler
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip
from bench_ci.worker.placement import CASTS, Placement
from bench_ci.worker.step import Step

SEED = 1337
seed_offset = 0
"""Set for a whole process, to see what depends on the seed."""


def seed(value: int = SEED) -> None:
    value += seed_offset
    random.seed(value)
    # For each kind of accelerator that has not started, torch formats the stack, which takes longer than a small case.
    usual = vars(sys).get("tracebacklimit")
    sys.tracebacklimit = 0
    try:
        torch.manual_seed(value)
    finally:
        vars(sys)["tracebacklimit"] = usual
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(value)
    if xla := sys.modules.get("torch_xla"):
        xla.manual_seed(value)


@dataclasses.dataclass(frozen=True)
class Context:
    """What a benchmark with a `ctx` parameter receives."""

    device: torch.device
    dtype: torch.dtype
    mode: str
    size: str
    batch_size: int | None
    compile: Callable[..., Any]
    rank: int = 0
    world_size: int = 1

    def skip(self, reason: str) -> NoReturn:
        raise Skip(reason)


@dataclasses.dataclass
class Built:
    workload: Workload
    step: Step
    reference: Step

    def roots(self) -> dict[str, Any]:
        parts = ("args", "kwargs", "inputs", "fn", "reference", "loss", "setup")
        return {part: getattr(self.workload, part) for part in parts}

    def tensors(self) -> dict[str, torch.Tensor]:
        return tensors.named(**self.roots())


def find(file: Path, name: str) -> Definition:
    seed()
    for definition in discovery.load(file):
        if definition.name == name:
            return definition
    raise CaseError(f"{file.name} no longer defines the benchmark '{name}'")


def build(case: Build, definition: Definition, device: Device, compiler: Compiler) -> Built:
    file, params, settings = case.file, case.params, case.settings
    declared = definition.full_params if settings.size == "full" else definition.params
    # A label that the benchmark does not declare came from the user, and is the value itself.
    arguments = {
        name: discovery.by_label(name, values).get(str(params[name]), params[name]) for name, values in declared.items()
    }
    # With no dtype asked for, a benchmark that cannot run in float32 gets the first dtype that it declares.
    fallback = "float32" if "float32" in definition.dtypes else definition.dtypes[0]
    dtype = fallback if settings.dtype == "default" else settings.dtype
    if "ctx" in inspect.signature(definition.function).parameters:
        arguments["ctx"] = Context(
            device=device.torch,
            dtype=(CASTS | {"int8": torch.int8}).get(dtype, torch.float32),
            mode=settings.mode,
            size=settings.size,
            batch_size=None if settings.batch_size == "default" else settings.batch_size,
            compile=compiler.compile,
            rank=ranks.place()[0],
            world_size=ranks.place()[1],
        )
    elif settings.batch_size != "default":
        raise Skip("takes no ctx, so it cannot follow a batch size")
    seed()
    workload = awaited(definition.function(**arguments))
    if not isinstance(workload, Workload):
        raise CaseError(f"the benchmark must return a Workload, not {type(workload).__name__}")
    if settings.shapes == "dynamic" and not workload.inputs:
        raise Skip("dynamic shapes need further argument tuples in Workload(inputs=…)")
    if settings.shapes == "static":
        workload = dataclasses.replace(workload, inputs=())
    placement = None
    if workload.place:
        placement = Placement(device.torch, CASTS.get(settings.dtype), settings.channels_last)
        workload = placement.workload(workload)
    if compiler.active and not compiler.applied and is_async(workload.fn):
        raise CaseError(NOT_COMPILABLE)
    fn = workload.fn if compiler.applied else compiler.compile(workload.fn)
    reference = workload.fn if workload.reference is None else workload.reference
    return Built(
        workload,
        Step(fn, workload, settings, device, placement, file),
        Step(reference, workload, settings, device, placement, file, eager=workload.reference is None),
    )

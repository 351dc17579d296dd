"""What a rank's trace says of its collectives: their sizes, and how much of a call is spent outside them."""

import math
import re
import statistics
from typing import Any

import torch
from torch import distributed as dist
from torch._C._autograd import DeviceType

from bench_ci.protocol import MISMATCH
from bench_ci.worker import ranks
from bench_ci.worker.devices.accelerator import union
from bench_ci.worker.profiler import profiled
from bench_ci.worker.step import Step

_COLLECTIVE = re.compile(r"(?:gloo|nccl|xccl):_?(\w+)")
_FINGERPRINT = re.compile(r"Rank \d+ is running collective: CollectiveFingerPrint\(([^()]*)")
# The shape of a tensor that no workload has.
_END_OF_CALL = [7919]
_CALL = "bench-ci call"
# By the profiler's names for them. All others have four.
_ITEM_BYTES = {
    **dict.fromkeys(("double", "long int", "long", "c10::complex<float>"), 8),
    **dict.fromkeys(("c10::Half", "c10::BFloat16", "short int", "short"), 2),
    **dict.fromkeys(("bool", "signed char", "unsigned char"), 1),
    "c10::complex<double>": 16,
}


def described(event: Any) -> tuple[str, int] | None:
    """A collective's name, and the bytes that this rank puts into it."""
    if not (found := _COLLECTIVE.fullmatch(event.name())):
        return None
    sizes = (
        math.prod(shape) * (1 if "Float8" in dtype else _ITEM_BYTES.get(dtype, 4))
        for dtype, shape in zip(event.dtypes(), event.shapes(), strict=False)
    )
    return found[1], sum(sizes)


def require_matching(step: Step) -> None:
    """In a group that verifies each collective. One more after each call shows those that some ranks leave out."""
    with step.context():
        for shape in [*range(len(step.shapes))] * 2:
            step.bind(step.arguments(shape))()
            dist.all_reduce(torch.zeros(_END_OF_CALL, device=step.device.torch))


def mismatch(error: BaseException) -> str:
    """What this rank called, where torch found that another called something else.

    torch also says what that was, and is wrong about it whenever the two tensors differ in their dimensions.
    """
    if not (own := _FINGERPRINT.search(str(error))):
        return ""
    fields = dict(re.findall(r"(OpType|TensorShape|TensorDtypes)=(\[.*?\]|\w+)", own[1]))
    if fields.get("TensorShape") == str(_END_OF_CALL):
        return f"{MISMATCH}: has ended its call"
    tensor = f" of {fields.get('TensorDtypes', '')}{fields['TensorShape']}" if "TensorShape" in fields else ""
    return f"{MISMATCH}: calls {fields.get('OpType', 'another').strip('_')}{tensor}".lower()


def time_outside(step: Step, calls: int) -> float:
    """Ranks that wait for each other all take equally long. The one that holds the others up waits least."""
    device = step.device
    on_gpu = device.sees_kernels()
    with step.context(), profiled(use_device=device.torch.type if on_gpu else None, use_kineto=True) as profile:
        for _ in range(calls):
            call = step.bind(step.arguments(0))
            device.synchronize()
            ranks.barrier()
            with torch._C._profiler._RecordFunctionFast(_CALL):
                call()
                device.synchronize()
    events = profile.kineto_results.events()
    waits = [(one.start_ns(), one.end_ns()) for one in events if _is_waiting(one)]
    spans: list[tuple[int, int]] = [(one.start_ns(), one.end_ns()) for one in events if one.name() == _CALL]
    return statistics.median(
        (end - start) / 1e9 - union((began, min(ended, end)) for began, ended in waits if start <= began < end)
        for start, end in spans
    )


def _is_waiting(event: Any) -> bool:
    """gloo's events last until the collective has ended. On a GPU only the kernel does."""
    on_host = event.device_type() == DeviceType.CPU
    return bool(event.name().startswith("gloo:" if on_host else "nccl") and (on_host or not event.is_user_annotation()))

"""How much memory a workload takes: at its peak, between calls, and more with each call."""

import ctypes
import gc
import sys
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from bench_ci.worker import linux, tensors
from bench_ci.worker.devices.base import Device
from bench_ci.worker.step import Step

# Python counts its small objects, but not their bytes. This is the size of most.
_SMALL_OBJECT = 48
# The resident set moves by this much with the allocator's luck.
_RESIDENT_SLACK = 16 * 2**20


def _live_tensors() -> list[Tensor]:
    """Asks the collector, so that a cache inside a library counts too."""
    return [item for item in gc.get_objects() if type(item) in (Tensor, nn.Parameter)]


def freeze_all_but_tensors() -> None:
    """Freezing hides an object from the collector. A weak reference would not do: it makes `swap_tensors` fail."""
    gc.collect()
    alive = list(map(ctypes.py_object, _live_tensors()))
    for tensor in alive:
        ctypes.pythonapi.PyObject_GC_UnTrack(tensor)
    gc.freeze()
    for tensor in alive:
        ctypes.pythonapi.PyObject_GC_Track(tensor)


def resident_memory() -> int:
    """All that the process holds between calls, whoever allocated it."""
    gc.collect()
    linux.release_free_memory()
    return _resident_set()


def _resident_set() -> int:
    return sum(linux.memory_field("/proc/self/status", field) for field in ("RssAnon", "RssShmem", "VmSwap"))


class Leak:
    """How much more is in use than at the last reading."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._last: tuple[int, int] | None = None

    def _read(self) -> tuple[int, int]:
        gc.collect()
        return linux.heap_in_use() + _SMALL_OBJECT * sys.getallocatedblocks() + self.device.allocated(), _resident_set()

    def since_last(self) -> int:
        """The allocators' own counts are exact, and the resident set sees any other allocator."""
        before, now = self._last, self._read()
        self._last = now
        return max(now[0] - before[0], now[1] - before[1] - _RESIDENT_SLACK, 0) if before else 0


def peak_memory(step: Step, not_counted: Iterable[Tensor]) -> int | None:
    """The tensors that stay alive between calls, plus the most that one call adds."""
    with step.context():
        if step.mode != "inference":
            for tensor in step.trained(step.shapes[0]).values():
                tensor.grad = None
        resident = _resident(step.device.torch, not_counted)
        growths = [
            step.device.peak_growth(lambda shape=shape: step.bind(step.arguments(shape))())  # type: ignore[misc]
            for shape in range(len(step.shapes))
        ]
    return None if None in growths else resident + max(growth or 0 for growth in growths)


def _resident(device: torch.device, not_counted: Iterable[Tensor]) -> int:
    if device.type == "xla":
        return 0  # its tensors have no storage to ask, and its own peak includes them
    gc.collect()
    blocks = dict(_block(tensor) for tensor in _live_tensors() if tensor.device.type == device.type)
    for tensor in not_counted:
        blocks.pop(_block(tensor)[0], None)
    return sum(blocks.values())


def _block(tensor: Tensor) -> tuple[int, int]:
    """Views share one storage, which counts once."""
    if tensor.is_sparse:
        return id(tensor), tensors.size(tensor._values()) + tensors.size(tensor._indices())
    try:
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    except RuntimeError:  # an opaque layout, such as weights packed for oneDNN
        return id(tensor), tensors.size(tensor) if tensor.is_mkldnn else 0

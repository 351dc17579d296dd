"""Peak memory: the tensors that stay alive between calls, plus the most that one call adds."""

import gc
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from bench_ci.worker import holdings
from bench_ci.worker.step import Step


def peak_memory(step: Step, not_counted: Iterable[Tensor]) -> int | None:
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
    """Asks the collector, so that a cache inside a library counts too."""
    if device.type == "xla":
        return 0  # its tensors have no storage to ask, and its own peak includes them
    gc.collect()
    alive = (item for item in gc.get_objects() if type(item) in (Tensor, nn.Parameter))
    blocks = dict(_block(tensor) for tensor in alive if tensor.device.type == device.type)
    for tensor in not_counted:
        blocks.pop(_block(tensor)[0], None)
    return sum(blocks.values())


def _block(tensor: Tensor) -> tuple[int, int]:
    """Views share one storage, which counts once."""
    if tensor.is_sparse:
        return id(tensor), holdings.size(tensor._values()) + holdings.size(tensor._indices())
    try:
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    except RuntimeError:  # an opaque layout, such as weights packed for oneDNN
        return id(tensor), holdings.size(tensor) if tensor.is_mkldnn else 0

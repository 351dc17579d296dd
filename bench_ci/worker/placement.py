"""Moves a workload to the case's device, and casts it when a dtype was asked for."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from bench_ci.api import Workload
from bench_ci.worker import tensors
from bench_ci.worker.errors import CaseError

CASTS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16, "float64": torch.float64}


@dataclasses.dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype | None
    channels_last: bool

    def tensor(self, tensor: Tensor) -> Tensor:
        moved = tensor.to(self.device, self.dtype if self.dtype and tensor.is_floating_point() else tensor.dtype)
        if self.channels_last and moved.dim() == 4:
            return moved.contiguous(memory_format=torch.channels_last)
        return moved

    def arguments(self, arguments: Any) -> Any:
        """For the fresh arguments of `setup`."""
        return pytree.tree_map_only(Tensor, self._leaf, arguments)

    def workload(self, workload: Workload) -> Workload:
        placed: dict[Tensor, Tensor] = {}
        # Modules are found wherever they are held: `lambda x: model(x)` is as common as `model`.
        for _, held in tensors.reachable(
            fn=workload.fn, reference=workload.reference, loss=workload.loss, args=(workload.args, workload.kwargs)
        ):
            if isinstance(held, nn.Module):
                self._module(held, placed)
        place = functools.partial(pytree.tree_map_only, Tensor, functools.cache(self._in_place))
        return dataclasses.replace(
            workload, args=place(workload.args), kwargs=place(workload.kwargs), inputs=place(workload.inputs)
        )

    def _module(self, module: nn.Module, placed: dict[Tensor, Tensor]) -> None:
        """Tied tensors stay tied. torch gives each holder its own copy of a buffer, and on XLA of a weight too."""
        before = [*module._parameters.items(), *module._buffers.items()]
        module._apply(self.tensor, recurse=False)
        for name, old in before:
            if old is not None and placed.setdefault(old, new := getattr(module, name)) is not new:
                setattr(module, name, placed[old])

    def _leaf(self, tensor: Tensor) -> Tensor:
        with torch.no_grad():
            moved = self.tensor(tensor)
        return moved if moved is tensor else moved.requires_grad_(tensor.requires_grad)

    def _in_place(self, tensor: Tensor) -> Tensor:
        """Keeps the object, so that a `setup` which resets an argument resets the one that is used."""
        moved = self._leaf(tensor)
        if moved is tensor:
            return tensor
        with contextlib.suppress(RuntimeError):  # XLA's tensors cannot take the place of the CPU's data
            tensor.data = moved
            return tensor
        with contextlib.suppress(RuntimeError):  # refused for a tensor that has views
            torch.utils.swap_tensors(tensor, moved)
            return tensor
        return moved


def require_device(device: torch.device, held: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
    """An accelerator's work may keep indices on the host and send a result there, but not the bulk of its data."""
    everything = {**held, **outputs}
    strays = {name: tensor for name, tensor in everything.items() if tensor.device.type != device.type}
    stray_bytes = sum(map(tensors.size, strays.values()))
    left_host = device.type == "cpu" and strays.keys() & outputs.keys()
    if left_host or 2 * stray_bytes > sum(map(tensors.size, everything.values())):
        name = max(strays, key=lambda name: tensors.size(strays[name]))
        raise CaseError(
            f"work on the wrong device: {name} is on {strays[name].device}, and the case runs on {device.type}; "
            "pass tensors in args, or create them on ctx.device"
        )


def require_dtype(name: str, held: Mapping[str, Tensor]) -> None:
    floating = {label: tensor for label, tensor in held.items() if tensor.is_floating_point()}
    if name in CASTS and floating and all(tensor.dtype != CASTS[name] for tensor in floating.values()):
        label, tensor = next(iter(floating.items()))
        raise CaseError(
            f"no work is in {name}: {label} is {tensor.dtype}; pass tensors in args, or create them with ctx.dtype"
        )

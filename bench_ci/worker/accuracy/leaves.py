"""Takes any output apart into named values."""

import dataclasses
import hashlib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from bench_ci.worker import holdings

Leaf = Tensor | str | None
Leaves = dict[str, Leaf]
_SAMPLE = 4096


def flatten(value: Any, name: str = "output") -> dict[str, Any]:
    if isinstance(value, Tensor):
        return {name: value}
    parts: Iterable[tuple[str, Any]]
    if isinstance(value, Mapping):
        parts = ((f"{name}[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, tuple | list):
        parts = ((f"{name}[{index}]", item) for index, item in enumerate(value))
    elif dataclasses.is_dataclass(value):
        parts = ((f"{name}.{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value))
    elif type(value) in pytree.SUPPORTED_NODES:
        parts = ((f"{name}[{index}]", item) for index, item in enumerate(pytree.tree_leaves(value)))
    elif isinstance(value, numbers.Number | str | bytes) or value is None or hasattr(value, "__array__"):
        return {name: value}
    else:
        # Any other object is judged by the tensors that it holds.
        return holdings.tensors(**{name: value})
    return {path: leaf for inner, item in parts for path, leaf in flatten(item, inner).items()}


def record(value: Any, name: str = "output") -> Leaves:
    """Dense copies on the host, with numbers and arrays as tensors."""
    return {path: _recorded(leaf) for path, leaf in flatten(value, name).items()}


def _recorded(leaf: Any) -> Leaf:
    if leaf is None or isinstance(leaf, str):
        return leaf
    if not isinstance(leaf, Tensor):
        try:
            # A Python float is most often the `.item()` of a float32, and only that precise.
            narrow = type(leaf) is float and abs(leaf) < torch.finfo(torch.float32).max
            return torch.tensor(leaf.copy() if hasattr(leaf, "copy") else leaf, dtype=torch.float32 if narrow else None)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            return repr(leaf)
    if leaf.is_nested:
        leaf = torch.cat([part.flatten() for part in leaf.unbind()])
    if leaf.is_quantized:
        leaf = leaf.dequantize()
    return holdings.on_host(leaf.to_dense()).as_subclass(Tensor)


def digest(leaf: Any) -> str:
    """Of a tensor's evenly spread elements, which is quick for a large model too."""
    if hasattr(leaf, "__array__") and not isinstance(leaf, Tensor):
        return hashlib.sha256(leaf.__array__().tobytes()).hexdigest()
    if isinstance(leaf, Tensor) and not leaf.is_nested:
        flat = leaf.detach().to_dense().flatten()
        leaf = (list(leaf.shape), str(leaf.dtype), flat[:: (len(flat) // _SAMPLE) | 1].tolist())
    return hashlib.sha256(repr(leaf).encode()).hexdigest()

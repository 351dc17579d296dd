"""Takes any output apart into named values."""

import dataclasses
import enum
import hashlib
import math
import numbers
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from bench_ci.worker import ranks, tensors
from bench_ci.worker.errors import CaseError, describe

Leaf = Tensor | str | None
Leaves = dict[str, Leaf]
_SAMPLE = 256
_MAX_OBJECTS = 4
# A longer list of numbers or strings is one value.
_LONG_LIST = 16
# A tensor with more elements is kept as a sketch, or checking it would take many times its memory.
LARGEST = 2**26
_PIECE = 2**22
# Up to this size a sparse tensor is made dense, so that it equals any other way of storing its values.
_LARGEST_SPARSE = 2**24


def flatten(value: Any, name: str = "output", above: tuple[Any, ...] = ()) -> dict[str, Any]:
    if isinstance(value, (Tensor, numbers.Number, *tensors.PLAIN)):
        return {name: value}
    if any(value is outer for outer in above):
        return {}
    if isinstance(value, nn.Module):
        return tensors.named(**{name: value})
    parts = _items(value, name)
    if parts is None:
        return _of_object(value, name, above)
    leaves = {path: leaf for inner, item in parts for path, leaf in flatten(item, inner, (*above, value)).items()}
    return leaves or {name: "empty"}


def _items(value: Any, name: str) -> Iterable[tuple[str, Any]] | None:
    """Of a container, through its interface and whatever lies behind that."""
    if isinstance(value, Mapping):
        shape = [(f"{name}.shape", str(list(value.shape)))] if isinstance(getattr(value, "shape", 0), tuple) else []  # type: ignore[attr-defined]
        return [*shape, *((f"{name}[{key!r}]", item) for key, item in value.items())]
    if isinstance(value, Set):
        value = sorted(value, key=repr)
    if isinstance(value, Sequence | ValuesView) and not isinstance(value, range):
        kinds = set(map(type, value)) if len(value) > _LONG_LIST else set()
        if kinds and kinds <= {int, float, bool, str, type(None)}:
            return [(name, _recorded(list(value)) if kinds in ({int}, {float}) else repr(list(value)))]
        return [(f"{name}[{index}]", item) for index, item in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(f"{name}.{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if type(value) in pytree.SUPPORTED_NODES:
        return [(f"{name}[{index}]", item) for index, item in enumerate(pytree.tree_leaves(value))]
    return None


def _of_object(value: Any, name: str, above: tuple[Any, ...]) -> dict[str, Any]:
    if isinstance(value, type | types.ModuleType | types.FunctionType | types.MethodType):
        return {}
    if hasattr(value, "__array__"):
        array = value.__array__()
        return {name: array} if array.dtype.kind in "biufc" else flatten(array.tolist(), name, (*above, value))
    attributes = tensors.attributes(value)
    if isinstance(value, enum.Enum) or not attributes:
        return {name: repr(value)} if " at 0x" not in repr(value) else {}
    if sum(hasattr(outer, "__dict__") for outer in above) >= _MAX_OBJECTS or type(value).__module__.startswith(
        ("logging", "_pytest")
    ):
        return {}
    leaves = {
        path: leaf
        for key, item in attributes.items()
        for path, leaf in flatten(item, f"{name}.{key}", (*above, value)).items()
    }
    # Private flags and counters are the library's own affair, unless they are all that the object has.
    return {path: leaf for path, leaf in leaves.items() if _is_data(leaf) or "._" not in path[len(name) :]} or leaves


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) or tensors.is_array(leaf)


def record(value: Any, name: str = "output", most: int = LARGEST) -> Leaves:
    """Dense copies on the host, with numbers and arrays as tensors. What has no values to read is None."""
    leaves = (part for path, leaf in flatten(value, name).items() for part in _dense_parts(path, leaf))
    return {path: _recorded(leaf, most) for path, leaf in leaves}


def _dense_parts(name: str, leaf: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(leaf, Tensor) and leaf.is_nested:
        return ((f"{name}[{index}]", part) for index, part in enumerate(leaf.unbind()))
    if isinstance(leaf, Tensor) and "sparse" in str(leaf.layout) and leaf.numel() > _LARGEST_SPARSE:
        sparse = leaf.detach().to_sparse_coo().coalesce()
        parts = {"shape": str(list(leaf.shape)), "indices": sparse.indices(), "values": sparse.values()}
        return ((f"{name}'s {part}", value) for part, value in parts.items())
    return [(name, leaf)]


def _recorded(leaf: Any, most: int = LARGEST) -> Leaf:
    if leaf is None or isinstance(leaf, str):
        return leaf if leaf is None else str(leaf)
    if not isinstance(leaf, Tensor):
        try:
            # A Python float is most often the `.item()` of a float32, and only that precise.
            floats = leaf if type(leaf) is list else [leaf]
            narrow = type(floats[0]) is float and max(map(abs, floats)) < torch.finfo(torch.float32).max
            wide = torch.float64 if type(floats[0]) is float else None
            leaf = torch.tensor(
                leaf.copy() if hasattr(leaf, "copy") else leaf, dtype=torch.float32 if narrow else wide, device="cpu"
            )
        except (TypeError, ValueError, RuntimeError, OverflowError):
            return repr(leaf.tolist() if tensors.is_array(leaf) else leaf)
    leaf = ranks.whole(leaf)
    if leaf.is_meta:
        return None
    if leaf.is_quantized:
        leaf = leaf.dequantize()
    dense: Tensor = leaf.detach().to_dense()
    if dense.is_floating_point() and dense.element_size() == 1:
        dense = dense.bfloat16()  # exact, and float8 lacks the operators to be compared with
    if dense.numel() <= most:
        return on_host(dense).as_subclass(Tensor)
    # By the same steps as `shrunk` takes from a recorded leaf.
    for limit in (LARGEST, most):
        dense = sketch(dense, limit // 16) if dense.numel() > limit else dense
    return dense.as_subclass(Tensor)


def shrunk(leaves: Leaves, most: int) -> Leaves:
    """As if they had been recorded with that limit."""
    return {
        name: _recorded(leaf, most)
        if isinstance(leaf, Tensor) and (leaf.numel() > most or type(leaf) is not Tensor)
        else leaf
        for name, leaf in leaves.items()
    }


def save(recorded: dict[str, Any], path: str | Path) -> None:
    try:
        torch.save(recorded, path)
    except (RuntimeError, OSError) as error:
        raise CaseError(f"its outputs could not be saved for the check: {describe(error)}") from error


def on_host(tensor: Tensor) -> Tensor:
    """A copy that nothing else can change."""
    return tensor.detach().to("cpu", copy=True)


def pieces(tensor: Tensor) -> Iterator[Tensor]:
    """Its elements in order, without ever copying much of it."""
    tensor = tensor.detach()
    if tensor.is_contiguous() or tensor.numel() <= _PIECE or tensor.dim() == 1:
        yield from (piece.contiguous() for piece in tensor.reshape(-1).split(_PIECE))
    else:
        rows = _PIECE // tensor[0].numel()
        for part in tensor.split(rows) if rows else tensor.unbind():
            yield from pieces(part)


def sketch(tensor: Tensor, length: int) -> Tensor:
    """Sums of its elements with irregular weights. Each element counts, and rounding keeps its relative size."""
    floating = tensor.is_floating_point() or tensor.is_complex()
    wide = torch.promote_types(tensor.dtype, torch.float32) if floating else torch.int64
    rows = math.ceil(tensor.numel() / length)
    drawn = torch.randint(6, (rows + 1,), generator=torch.Generator().manual_seed(0), device="cpu")
    weights = torch.tensor([-3, -2, 2, 3, 4, -3], device="cpu")[drawn].to(wide)
    rest = torch.zeros(0, dtype=wide, device="cpu")
    sums, row, all_nan = rest.new_zeros(length), 0, tensor.is_floating_point()
    for piece in pieces(tensor):
        values = piece.to("cpu", wide)
        if tensor.is_floating_point():
            limit, (least, largest) = torch.finfo(tensor.dtype).max / 2, values.aminmax()
            all_nan = all_nan and math.isnan(least) and bool(values.isnan().all())
            if not -limit < float(least) <= float(largest) < limit:
                # A mask or a NaN would drown the values that it is summed with.
                values = torch.where(values.abs() < limit, values, values.nan_to_num(0.5).clamp(-1, 1))
        values = torch.cat([rest, values]) if len(rest) else values
        whole = len(values) // length
        block, part = values[: whole * length].view(whole, length), weights[row : row + whole]
        sums += (part[:, None] * block).sum(0)  # no product of matrices, which autocast would narrow
        row, rest = row + whole, values[whole * length :]
    sums[: len(rest)] += rest * weights[row]
    return (sums / (math.nan if all_nan else 3 * math.sqrt(rows))).to(tensor.dtype) if floating else sums


def identical(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.is_floating_point() and a.element_size() == 1:
        a, b = a.view(torch.uint8), b.view(torch.uint8)
    return torch.equal(a, b) or (a.is_floating_point() and bool(((a == b) | (a.isnan() & b.isnan())).all()))


def digest(tensor: Tensor) -> str:
    """Of evenly spread elements, which is quick for a large model too."""
    tensor = ranks.shard(tensor)
    dense = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    step = (dense.numel() // _SAMPLE) | 1
    if dense.is_contiguous():
        values = dense.reshape(-1)[::step]
    else:
        values = dense.cpu().take(torch.arange(0, dense.numel(), step, device="cpu"))
    return hashlib.sha256(repr((list(dense.shape), str(dense.dtype), values.tolist())).encode()).hexdigest()

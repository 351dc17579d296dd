"""The tensors that a workload holds: its arguments, its modules' weights, and what its functions close over."""

import contextlib
import functools
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_MAX_DEPTH = 8
_MAX_ITEMS = 10_000
# Beyond this many bytes, tensors that no optimiser touches are not copied, so a large model is never held twice.
COPY_BUDGET = 2**30


def reachable(**roots: Any) -> Iterator[tuple[str, Tensor | nn.Module]]:
    """Every tensor and module, once, by the name that a user would know it by."""
    seen: dict[int, Any] = {}

    def visit(name: str, value: Any, depth: int) -> Iterator[tuple[str, Tensor | nn.Module]]:
        if id(value) in seen or depth > _MAX_DEPTH:
            return
        seen[id(value)] = value
        if isinstance(value, Tensor | nn.Module):
            yield name, value
        for inner_name, inner in _parts(name, value):
            yield from visit(inner_name, inner, depth if isinstance(inner, nn.Module) else depth + 1)

    for name, root in roots.items():
        yield from visit(name, root, 0)


def _parts(name: str, value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, Tensor | type | types.ModuleType | str | bytes | int | float) or value is None:
        return ()
    if isinstance(value, nn.Module):
        plain = {key: item for key, item in vars(value).items() if "_hooks" not in key}
        members = plain.pop("_parameters") | plain.pop("_buffers") | plain.pop("_modules") | plain
        return ((name if key == "_orig_mod" else f"{name}.{key}", item) for key, item in members.items())
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        # A key may be a tensor, as in an optimiser's state, and its text would be long and ever-changing.
        keys = ((key if isinstance(key, str | int) else index, item) for index, (key, item) in enumerate(items))
        return ((f"{name}[{key!r}]", item) for key, item in keys) if len(value) <= _MAX_ITEMS else ()
    if isinstance(value, functools.partial):
        return [(name, value.func), (f"{name}.args", value.args), (f"{name}.keywords", value.keywords)]
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return [(name, value.__self__), (name, getattr(value, "__func__", None))]
    if isinstance(value, types.FunctionType):
        return _captured(name, value)
    if type(value).__module__.startswith(("torch._", "logging", "bench_ci.worker")):
        return ()
    return ((f"{name}.{key}", item) for key, item in getattr(value, "__dict__", {}).items())


def _captured(name: str, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    if hasattr(function, "__wrapped__"):
        yield name, function.__wrapped__
    if function.__code__.co_filename.startswith(torch.__path__[0]):
        return
    for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a cell that was never filled
            yield variable, cell.cell_contents
    yield f"{name}.defaults", function.__defaults__
    for variable in function.__code__.co_names:
        value = function.__globals__.get(variable)
        if not isinstance(value, types.FunctionType) or value.__globals__ is function.__globals__:
            yield variable, value


def tensors(**roots: Any) -> dict[str, Tensor]:
    named: dict[str, Tensor] = {}
    for name, value in reachable(**roots):
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
            named[name if name not in named else f"{name}#{len(named)}"] = value
    return named


def size(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def affordable(named: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors worth copying: all that are being trained, then the smallest first."""
    chosen, spent = {}, 0
    for name, tensor in sorted(named.items(), key=lambda item: size(item[1])):
        spent += size(tensor)
        trained = tensor.requires_grad and torch.is_grad_enabled()
        if tensor.layout == torch.strided and not tensor.is_meta and (trained or spent <= COPY_BUDGET):
            chosen[name] = tensor
    return chosen


def on_host(tensor: Tensor) -> Tensor:
    """A copy that nothing else can change."""
    return tensor.detach().to("cpu", copy=True)


def identical(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    return torch.equal(a, b) or (a.is_floating_point() and bool(((a == b) | (a.isnan() & b.isnan())).all()))


class Snapshot:
    """The values that some tensors had, to see what a call changed and to undo it."""

    def __init__(self, named: Mapping[str, Tensor], current: "Snapshot | None" = None) -> None:
        """`current` is one whose values still hold, and need not be copied again."""
        self.live: dict[str, Tensor] = affordable(named)
        known = {id(tensor): current.values[name] for name, tensor in current.live.items()} if current else {}
        self.values: dict[str, Tensor] = {
            name: known[id(tensor)] if id(tensor) in known else on_host(tensor) for name, tensor in self.live.items()
        }

    def changed(self) -> list[str]:
        now = ((name, tensor.detach().cpu()) for name, tensor in self.live.items())
        return [name for name, tensor in now if not identical(tensor, self.values[name].to(tensor.dtype))]

    def restore(self) -> None:
        for name in self.changed():
            tensor, value = self.live[name], self.values[name]
            with torch.inference_mode(tensor.is_inference()), torch.no_grad():
                if tensor.shape == value.shape:
                    tensor.copy_(value)
                else:
                    tensor.data = value.to(tensor.device, copy=True)

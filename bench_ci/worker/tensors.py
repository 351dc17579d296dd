"""The tensors that a workload holds: its arguments, its modules' weights, and what its functions close over."""

import contextlib
import dataclasses
import functools
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

_MAX_DEPTH = 8
_MAX_ITEMS = 10_000
# FSDP's own objects hold weights whose memory has been freed.
_NOT_ENTERED = ("torch._", "torch.distributed.fsdp", "logging", "bench_ci.worker", "bench_ci.api", "_pytest")
PLAIN = (str, bytes, int, float, type(None))

Role = Literal["input", "state", "library"]
"""Data that the benchmark hands to the call; what lies inside its modules and objects; a library's own globals."""


def walk(roots: Mapping[str, Any], file: str = "") -> Iterator[tuple[str, Any, Role]]:
    """Every object, once, by the name that a user would know it by. `file` is the benchmark's."""
    seen: dict[int, Any] = {}

    def visit(name: str, value: Any, role: Role, depth: int) -> Iterator[tuple[str, Any, Role]]:
        if isinstance(value, PLAIN):
            yield name, value, role
        elif id(value) not in seen and depth <= _MAX_DEPTH:
            seen[id(value)] = value
            yield name, value, role
            for inner_name, inner, inner_role in _parts(name, value, role, file):
                yield from visit(inner_name, inner, inner_role, depth if isinstance(inner, nn.Module) else depth + 1)

    for name, root in roots.items():
        yield from visit(name, root, "input", 0)


def reachable(**roots: Any) -> Iterator[tuple[str, Tensor | nn.Module]]:
    return ((name, value) for name, value, _ in walk(roots) if isinstance(value, Tensor | nn.Module))


def _parts(name: str, value: Any, role: Role, file: str) -> Iterable[tuple[str, Any, Role]]:
    inside: Role = "state" if role == "input" else role
    if isinstance(value, Tensor | type | types.ModuleType):
        return ()
    if isinstance(value, nn.Module):
        plain = {key: item for key, item in vars(value).items() if "_hooks" not in key}
        members = dict(plain.pop("_parameters").items()) | dict(plain.pop("_buffers").items())
        members |= dict(plain.pop("_modules").items()) | plain
        return ((name if key == "_orig_mod" else f"{name}.{key}", item, inside) for key, item in members.items())
    if isinstance(value, dict | list | tuple | deque):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        # A key may be a tensor, as in an optimiser's state, and its text would be long and ever-changing.
        keys = ((key if isinstance(key, str | int) else index, item) for index, (key, item) in enumerate(items))
        return [(f"{name}[{key!r}]", item, role) for key, item in keys] if len(value) <= _MAX_ITEMS else ()
    if isinstance(value, functools.partial):
        bound = {name: value.func, f"{name}.args": value.args, f"{name}.keywords": value.keywords}
        return ((key, item, role) for key, item in bound.items())
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return [(name, value.__self__, role), (name, getattr(value, "__func__", None), role)]
    if isinstance(value, types.FunctionType):
        return _captured(name, value, inside, file)
    if type(value).__module__.startswith(_NOT_ENTERED):
        return ()
    own_class = bool(file) and getattr(sys.modules.get(type(value).__module__), "__file__", "") == file
    is_data = own_class or isinstance(value, Mapping | types.SimpleNamespace) or dataclasses.is_dataclass(value)
    return [(f"{name}.{key}", item, role if is_data else inside) for key, item in attributes(value).items()]


def attributes(value: Any) -> dict[str, Any]:
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # a slot that was never filled
                    found[name] = slot.__get__(value)
    return found


def _captured(name: str, function: types.FunctionType, role: Role, file: str) -> Iterator[tuple[str, Any, Role]]:
    if hasattr(function, "__wrapped__"):
        yield name, function.__wrapped__, role
    if function.__code__.co_filename.startswith(torch.__path__[0]):
        return
    own = function.__code__.co_filename == file
    for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a cell that was never filled
            yield variable, cell.cell_contents, "input" if own else role
    yield f"{name}.defaults", function.__defaults__, "input" if own else "library"
    for variable in function.__code__.co_names:
        value = function.__globals__.get(variable)
        if not isinstance(value, types.FunctionType) or value.__globals__ is function.__globals__:
            yield variable, value, "input" if own else "library"


def named(**roots: Any) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for name, value in reachable(**roots):
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
            found[unique(name, found)] = value
    return found


def unique(name: str, taken: Mapping[str, Any]) -> str:
    return name if name not in taken else f"{name}#{len(taken)}"


def size(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def is_array(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)

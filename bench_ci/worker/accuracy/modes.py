"""Runs unchanged code in float64, or without dropout."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from bench_ci.worker.state import affordable

_WIDE = dict.fromkeys((torch.float32, torch.bfloat16, torch.float16), torch.float64) | {
    torch.complex64: torch.complex128
}
_NARROWING = (Tensor.float, Tensor.half, Tensor.bfloat16)
# These only look at a tensor or pick from it. Widening it first would copy a large table, or lose a write to a view.
_SELECTING = {"__get__", "__getitem__", "size", "dim", "numel", "stride", "index_select", "select", "narrow", "view"}
_SELECTING |= {"reshape", "t", "transpose", "permute", "squeeze", "unsqueeze", "__set__", "backward"}
_PLAIN = (Tensor, int, float, slice)


def _widen(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return _WIDE.get(value, value)
    return value.to(_WIDE[value.dtype]) if isinstance(value, Tensor) and value.dtype in _WIDE else value


class _Float64(TorchFunctionMode):
    """Catches what widening the inputs cannot: casts in the code, and tensors held out of our sight."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if func in _NARROWING:
            return args[0].double()
        if name in _SELECTING:
            return func(*args, **(kwargs or {}))
        writes_first = name.endswith("_") and (not name.endswith("__") or name.startswith(("__i", "__setitem")))
        if writes_first and args and isinstance(args[0], Tensor) and args[0].dtype in _WIDE:
            rest = pytree.tree_map_only(Tensor, lambda t: t.to(args[0].dtype) if t.is_floating_point() else t, args[1:])
            return func(args[0], *rest, **(kwargs or {}))
        if func is functional.embedding:
            return _widen(func(*args, **(kwargs or {})))
        if not kwargs and all(isinstance(one, _PLAIN) for one in args):
            return func(*map(_widen, args))  # far quicker than pytree, for code of many small operators
        return func(*pytree.tree_map(_widen, args), **pytree.tree_map(_widen, kwargs or {}))


@contextlib.contextmanager
def in_float64(held: Mapping[str, Tensor], for_good: bool = False) -> Iterator[None]:
    """Widens the tensors where they are, so that modules and closures see the same values in float64."""
    originals = [(tensor, tensor.data) for tensor in affordable(held).values() if tensor.dtype in _WIDE]
    default = torch.get_default_dtype()
    try:
        for tensor, data in originals:
            gradient, tensor.grad, tensor.data = tensor.grad, None, _widen(data)
            tensor.grad = _widen(gradient)
        torch.set_default_dtype(torch.float64)
        with _Float64():
            yield
    finally:
        torch.set_default_dtype(default)
        for tensor, data in () if for_good else originals:
            tensor.grad, tensor.data = None, data


def _position(function: Callable[..., Any], parameter: str) -> int:
    return list(inspect.signature(function).parameters).index(parameter)


_DROPOUTS = (
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d, functional.alpha_dropout),
    *(functional.feature_alpha_dropout, torch.dropout, torch.feature_dropout, torch.alpha_dropout),
)
_ATTENTION_RATE = _position(functional.multi_head_attention_forward, "dropout_p")


class WithoutDropout(TorchFunctionMode):
    """Equal seeds do not give equal masks across backends or dtypes. Dynamo traces through this mode."""

    def __init__(self) -> None:
        super().__init__()
        self.rates: list[float] = []

    def _note(self, rate: Any, active: Any) -> None:
        # Compiled code would have to guard on the list.
        if not torch.compiler.is_compiling() and active and rate:
            self.rates.append(float(rate))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DROPOUTS:
            active = args[2] if len(args) > 2 else kwargs.get("training", kwargs.get("train"))
            self._note(args[1] if len(args) > 1 else kwargs.get("p"), active)
            return args[0] if args else kwargs["input"]
        if func is functional.scaled_dot_product_attention or func is functional.multi_head_attention_forward:
            position = 4 if func is functional.scaled_dot_product_attention else _ATTENTION_RATE
            self._note(
                args[position] if len(args) > position else kwargs.get("dropout_p"), kwargs.get("training", True)
            )
            if len(args) > position:
                args = (*args[:position], 0.0, *args[position + 1 :])
            else:
                kwargs = {**kwargs, "dropout_p": 0.0}
        return func(*args, **kwargs)

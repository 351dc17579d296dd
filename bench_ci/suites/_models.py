"""What the suites of library models share: imports, names, batch sizes and building within the memory there is."""

import contextlib
import difflib
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from bench_ci.suites._memory import require_room

# The least at which batch norm has statistics, and at which the compiler does not specialise a dynamic dimension.
SMALL_BATCH = 2


@dataclass(frozen=True)
class Recorded:
    """A batch size on record, and what each kind of device divides it by. docs/reference/suites.md has the source."""

    size: int
    divisors: Mapping[str, int] = field(default_factory=dict)


UNRECORDED = Recorded(1)


def batch_size(ctx: Any, recorded: Recorded) -> int:
    if ctx.batch_size or ctx.size == "small":
        return int(ctx.batch_size or SMALL_BATCH)
    # There is no record for a TPU, which has about the memory of a GPU.
    kind = "cpu" if ctx.device.type == "cpu" else "cuda"
    return max(recorded.size // recorded.divisors.get(kind, 1), 1)


def other_batches(batch: int) -> list[int]:
    """For dynamic shapes. None is larger than a size that was chosen to fit."""
    return [batch - 1, batch // 2] if batch >= 4 else [batch + 1]


def library(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        advice = f"pip install {name} where torch is, or '.[{extra}]' in a clone of bench-ci"
        raise ModuleNotFoundError(f"this suite needs {name}: {advice}", name=name) from None


def unknown_model(owner: str, name: str, known: Iterable[str], otherwise: str) -> LookupError:
    spellings = {one.lower(): one for one in known}
    near = [spellings[one] for one in difflib.get_close_matches(name.lower(), spellings)]
    hint = f"did you mean {' or '.join(near)}?" if near else otherwise
    return LookupError(f"{owner} has no model '{name}'; {hint}")


def require_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"the parameter '{name}' must be true or false, not {value!r}")


def require_room_for(ctx: Any, name: str, build: Callable[[], nn.Module]) -> None:
    """Builds the model without storage, to count its weights."""
    with torch.device("meta"), torch.random.fork_rng(devices=[]):
        weights = sum(weight.numel() for weight in build().parameters())
    require_room(ctx, name, weights * ctx.dtype.itemsize, built_on_host=True)


@torch.no_grad()
def randomise_zeros(network: nn.Module) -> None:
    """A weight that starts at zero hides a wrong kernel, and after a step it may hold nothing but rounding error."""
    for weight in network.parameters():
        if weight.numel() and weight.abs().max() < 1e-4:
            weight.normal_(std=0.1 if weight.dim() < 2 else 0.02)


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """A model built inside needs no float32 copy."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)

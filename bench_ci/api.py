"""What benchmark authors import. It must load without torch, since the controller shares the package."""

from __future__ import annotations

import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, SupportsFloat, TypeVar, overload

from bench_ci.protocol import DEFAULT, DEVICE_KINDS, HIGHEST_PERCENTILE

DTYPES = ("float32", "bfloat16", "float16", "float64", "amp", "int8")
MODES = ("inference", "backward", "training")

Work = float | Callable[..., float] | None
Function = TypeVar("Function", bound=Callable[..., "Workload | Awaitable[Workload]"])


@dataclass(frozen=True)
class Metric:
    """One reading of a metric of your own. `better` may be left out for a time, a size or a rate."""

    value: SupportsFloat
    unit: str = ""
    better: Literal["lower", "higher"] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.unit, str):
            raise TypeError(f"a Metric's unit must be a string, not {self.unit!r}")
        if self.better not in ("lower", "higher", None):
            raise ValueError(f"a Metric's better must be 'lower' or 'higher', not {self.better!r}")


@dataclass
class Workload:
    """A call to measure: `fn(*args, **kwargs)`. docs/guides/benchmarks.md explains each field."""

    fn: Callable[..., Any]
    args: Sequence[Any] = ()
    _: KW_ONLY
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    reference: Callable[..., Any] | None = None
    setup: Callable[[], Sequence[Any] | None] | None = None
    loss: Callable[[Any], Any] | None = None
    inputs: Sequence[Sequence[Any]] = ()
    check: Callable[[Any], Any] | None = None
    place: bool = True
    flops: Work = None
    bytes: Work = None
    tokens: Work = None
    bus_bytes: Work = None
    metrics: Callable[[Any], Mapping[str, Metric] | Awaitable[Mapping[str, Metric]]] | None = None

    def __post_init__(self) -> None:
        for name in ("fn", "reference", "setup", "loss", "check", "metrics"):
            value = getattr(self, name)
            if not callable(value) and (value is not None or name == "fn"):
                raise TypeError(f"Workload's {name} must be a function or module, not {type(value).__name__}")
        self.kwargs, self.inputs = dict(self.kwargs or {}), list(self.inputs or ())
        for arguments in (self.args, *self.inputs):
            # A bare tensor would be unpacked row by row.
            if not isinstance(arguments, tuple | list):
                raise TypeError(f"Workload's arguments must be a tuple, like (x,), not {type(arguments).__name__}")


@dataclass(frozen=True)
class Definition:
    function: Callable[..., Workload | Awaitable[Workload]]
    module: str
    name: str
    params: dict[str, list[Any]]
    full_params: dict[str, list[Any]]
    devices: tuple[str, ...]
    dtypes: tuple[str, ...]
    modes: tuple[str, ...]
    tolerance: float | None
    accuracy: bool
    compare_outputs: bool
    thresholds: dict[str, float]
    percentiles: list[float]
    ranks: list[int]


@overload
def benchmark(function: Function, /) -> Function: ...


@overload
def benchmark(
    *,
    name: str | None = ...,
    params: Mapping[str, Iterable[Any]] | None = ...,
    full_params: Mapping[str, Iterable[Any]] | None = ...,
    devices: Iterable[str] = ...,
    dtypes: Iterable[Any] = ...,
    modes: Iterable[str] = ...,
    tolerance: float | None = ...,
    accuracy: bool = ...,
    compare_outputs: bool = ...,
    threshold: str | Mapping[str, str] | None = ...,
    percentiles: Iterable[float] = ...,
    ranks: int | Iterable[int] = ...,
) -> Callable[[Function], Function]: ...


def benchmark(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    params: Mapping[str, Iterable[Any]] | None = None,
    full_params: Mapping[str, Iterable[Any]] | None = None,
    devices: Iterable[str] = DEVICE_KINDS,
    dtypes: Iterable[Any] = tuple(dtype for dtype in DTYPES if dtype != "int8"),
    modes: Iterable[str] = MODES,
    tolerance: float | None = None,
    accuracy: bool = True,
    compare_outputs: bool = True,
    threshold: str | Mapping[str, str] | None = None,
    percentiles: Iterable[float] = (),
    ranks: int | Iterable[int] = (),
) -> Function | Callable[[Function], Function]:
    """Marks a function that returns a `Workload`.

    `params` gives one case for each combination of values, and `full_params` replaces some of them at the full
    size. `devices`, `dtypes` and `modes` limit where the benchmark runs. `tolerance` is a relative error that the
    accuracy check allows on top of rounding; `accuracy=False` turns that check off, and `compare_outputs=False`
    turns off the comparison of head's outputs with base's. `threshold` is the smallest change that matters, like
    "10%", or one for each metric. `percentiles=[99]` adds the metric `latency_p99`. With `ranks`, there is a case
    for each of those numbers of processes, and every process runs the function with the process group ready.
    """

    def mark(function: Function) -> Function:
        if not callable(function):
            raise TypeError("@benchmark takes its options by keyword, like @benchmark(name='gemv')")
        if not isinstance(name, str | None):
            raise TypeError(f"a benchmark's name must be a string, not {name!r}")
        if tolerance is not None and not 0 <= tolerance < 1:
            raise ValueError(f"tolerance is a relative error from 0 to 1, not {tolerance}")
        small = _value_lists(params or {})
        definition = Definition(
            function=function,
            module=_module_being_imported(),
            name=name or function.__name__,
            params=small,
            full_params=small | _value_lists(full_params or {}),
            devices=_among("devices", devices, DEVICE_KINDS),
            dtypes=_among("dtypes", dtypes, DTYPES),
            modes=_among("modes", modes, MODES),
            tolerance=tolerance,
            accuracy=accuracy,
            compare_outputs=compare_outputs,
            thresholds=_thresholds(threshold),
            percentiles=_percentiles(percentiles),
            ranks=_ranks(ranks),
        )
        if definition.ranks and "ranks" in definition.full_params:
            raise ValueError("a benchmark with `ranks` cannot have a parameter of that name; read ctx.world_size")
        # A list, not a mark on the function, so that a loop or a repeated name cannot drop a benchmark unseen.
        REGISTERED.append(definition)
        return function

    return mark if function is None else mark(function)


REGISTERED: list[Definition] = []


def _module_being_imported() -> str:
    """A benchmark belongs to the file that asked for it, even through another file's helper."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _value_lists(params: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    lists = {}
    for name, values in params.items():
        lists[name] = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
        if not lists[name]:
            raise ValueError(f"the parameter '{name}' needs a list with at least one value, not {values!r}")
    return lists


def _thresholds(given: object) -> dict[str, float]:
    thresholds = {}
    for name, text in (given if isinstance(given, Mapping) else {} if given is None else {DEFAULT: given}).items():
        if not (found := re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?|\.\d+)\s*%\s*", str(text))):
            raise ValueError(f"a threshold is a percentage, like '10%', not {text!r}")
        thresholds[str(name)] = float(found[1]) / 100
    return thresholds


def _percentiles(given: Iterable[float]) -> list[float]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for one in listed:
        if not isinstance(one, int | float) or not 50 <= one <= HIGHEST_PERCENTILE:
            raise ValueError(f"percentiles takes numbers from 50 to {HIGHEST_PERCENTILE}, like [99], not {one!r}")
    return sorted(set(map(float, listed)))


def _ranks(given: int | Iterable[int]) -> list[int]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(type(one) is int and one > 0 for one in listed):
        raise ValueError(f"ranks takes numbers of processes, like [2, 4], not {given!r}")
    return sorted(set(map(int, listed)))


def _among(option: str, given: Iterable[Any], known: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(str(item).removeprefix("torch.") for item in ([given] if isinstance(given, str) else given))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{option} cannot hold '{unknown[0]}'; choose from {', '.join(known)}")
    return names

"""The `benchmark` fixture, with pytest-benchmark's interface."""

import functools
import inspect
import pkgutil
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest


@dataclass
class Call:
    """What a test asked to have timed."""

    target: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., Any] | None = None
    count: int | None = None
    """How often `pedantic` would make it."""
    disable_gc: bool = False
    seconds: list[float] = field(default_factory=list)
    """Filled in with what each call took before the test went on."""


class Stats:
    """For a test that reads `benchmark.stats["mean"]` or `benchmark.stats.stats.mean` after the call."""

    def __init__(self, seconds: list[float]) -> None:
        self.stats, self.data, self.rounds, self.iterations = self, seconds, len(seconds), 1
        self.min, self.max, self.total = min(seconds), max(seconds), sum(seconds)
        self.mean, self.stddev = statistics.fmean(seconds), statistics.pstdev(seconds)
        self.q1, self.median, self.q3 = statistics.quantiles(seconds * 2, method="inclusive")
        self.iqr, self.ops = self.q3 - self.q1, 1 / self.mean

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)


class Benchmark:
    enabled, disabled, skipped, has_error = True, False, False, False

    def __init__(self, item: pytest.Item, measure: Callable[[Call], Any], patches: pytest.MonkeyPatch) -> None:
        mark = item.get_closest_marker("benchmark")
        options = mark.kwargs if mark else {}
        spec = getattr(item, "callspec", None)
        self.name, self.fullname, self.group = item.name, item.nodeid, options.get("group")
        self.param, self.params = getattr(spec, "id", None), getattr(spec, "params", None)
        self.extra_info: dict[str, Any] = {}
        self.stats: Stats | None = None
        self._disable_gc = bool(options.get("disable_gc", item.config.getoption("benchmark_disable_gc")))
        self._measure, self._patches, self._used = measure, patches, False

    def __call__(self, function_to_benchmark: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return self._once(Call(function_to_benchmark, args, kwargs))

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        counts = (("rounds", rounds, 1), ("warmup_rounds", warmup_rounds, 0), ("iterations", iterations, 1))
        for name, value, least in counts:
            if not isinstance(value, int) or value < least:
                raise ValueError(f"pedantic's {name} must be a whole number from {least}, not {value!r}")
        if setup and iterations > 1:
            raise ValueError("pedantic's setup runs before each call, so iterations must be 1")
        # A loop of iterations drops its results, so pytest-benchmark makes one more call.
        count = (warmup_rounds + rounds) * iterations + (iterations > 1)
        return self._once(Call(target, args, kwargs or {}, setup, teardown, count))

    def weave(self, target: Any, **options: Any) -> None:
        """Benchmarks a function or method when the code under test calls it. `options` are aspectlib's, and moot."""
        owner, name = _place_of(target)
        original = inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name)
        function = original.__func__ if isinstance(original, staticmethod | classmethod) else original

        @functools.wraps(function)
        def woven(*args: Any, **kwargs: Any) -> Any:
            return self._once(Call(function, args, kwargs))

        self._patches.setattr(owner, name, woven if function is original else type(original)(woven))

    patch = weave

    def _once(self, call: Call) -> Any:
        if self._used:
            raise RuntimeError("the benchmark fixture times one thing in a test, and was called a second time")
        self._used, call.disable_gc = True, self._disable_gc
        result = self._measure(call)
        self.stats = Stats(call.seconds)
        return result


def _place_of(target: Any) -> tuple[Any, str]:
    """The object that holds a function, and the function's name there."""
    if isinstance(target, str) and "." in target:
        owner, _, name = target.rpartition(".")
        return pkgutil.resolve_name(owner), name
    if inspect.ismethod(target):
        return target.__self__, target.__name__
    if inspect.isfunction(target) and "<" not in target.__qualname__:
        *classes, name = target.__qualname__.split(".")
        return functools.reduce(getattr, classes, sys.modules[target.__module__]), name
    raise TypeError(f"weave takes a module's function, a method or the dotted name of one, not {target!r}")


class Fixtures:
    """A pytest plugin."""

    def __init__(self, measure: Callable[[Call], Any]) -> None:
        self.measure = measure
        self.made: Benchmark | None = None

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Iterator[Benchmark]:
        with pytest.MonkeyPatch.context() as patches:
            self.made = Benchmark(request.node, self.measure, patches)
            yield self.made

    @pytest.fixture
    def benchmark_weave(self, benchmark: Benchmark) -> Callable[..., None]:
        return benchmark.weave

"""A case: a benchmark with every setting chosen."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationError

from bench_ci import protocol
from bench_ci.model.base import Config, Record, legible, spell
from bench_ci.protocol import Scalar
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import explain
from bench_ci.util.yaml_scalars import resolved

Count = Annotated[int, Field(gt=0), BeforeValidator(resolved)]


class Settings(Config):
    """What the harness can vary for any benchmark."""

    backend: str = "eager"
    """eager, xla-lazy, tpu-eager, any name that torch.compile accepts, or module:function."""
    dtype: Literal["default", "float32", "bfloat16", "float16", "float64", "amp", "int8"] = "default"
    """By default nothing is cast."""
    mode: Literal["inference", "backward", "training"] = "inference"
    """What is timed: the forward pass, the backward pass alone, or a whole training step."""
    size: Literal["small", "full"] = "small"
    """full takes a benchmark's `full_params`, and is given to it as ctx.size."""
    batch_size: Count | Literal["default"] = "default"
    threads: Count | Literal["all"] = "all"
    ranks: Count = 1
    """How many processes, in place of the numbers that a benchmark with `ranks` declares."""
    shapes: Literal["static", "dynamic"] = "static"
    """dynamic also runs the workload's other `inputs`, compiled for any shape."""
    wrapper: Literal["default", "cpp"] = "default"
    freezing: bool = False
    channels_last: bool = False
    tf32: bool = False
    cuda_graphs: bool = False
    cold_cache: bool = False
    """Clears the device's data caches before each call."""
    compile_cache: Literal["cold", "warm"] = "cold"
    allocator: Literal["default", "jemalloc", "tcmalloc"] = "default"
    """The malloc of the measured process. Its shared library must be installed."""
    variant: str = "default"
    """A free name that tells apart cases which differ only in env or compile options."""

    def for_worker(self) -> protocol.Settings:
        return protocol.Settings(**self.model_dump(include=set(protocol.Settings.__annotations__)))

    @classmethod
    def checked(cls, values: Mapping[str, Scalar], place: str) -> "Settings":
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{place}: {explain(error.errors(), cls)}") from error


# Only some benchmarks have ranks, so in an id they stand among the parameters.
DEFAULTS: dict[str, Scalar] = Settings().model_dump(exclude={"ranks"})
_OF_THE_COMPILER = ("backend", "wrapper", "freezing", "cuda_graphs", "compile_cache")
_PLACES = {name: place for place, name in enumerate(DEFAULTS)}
_SPELLED = {name: spell(value) for name, value in DEFAULTS.items()}


class Case(Record):
    benchmark: str
    settings: dict[str, Scalar] = {}
    """The benchmark's parameters and the harness's settings."""

    @classmethod
    def of(cls, benchmark: str, params: Mapping[str, Scalar], settings: Settings) -> "Case":
        chosen = settings.model_dump(exclude_defaults=True, exclude={"ranks"})
        # A parameter may well be called `size`; it keeps the name, and the harness's setting steps aside.
        renamed = {f"ctx.{name}" if name in params else name: value for name, value in chosen.items()}
        return cls(benchmark=legible(benchmark), settings=legible({**params, **renamed}))

    @property
    def chosen(self) -> dict[str, str]:
        """Settings away from their defaults: parameters by name, then the harness's own."""
        settings = self.settings
        names = sorted(settings, key=lambda name: (_PLACES.get(name, -1), name))
        return {name: text for name in names if (text := spell(settings[name])) != _SPELLED.get(name)}

    @property
    def id(self) -> str:
        inside = ",".join(f"{name}={text}" for name, text in self.chosen.items())
        return f"{self.benchmark}[{inside}]" if inside else self.benchmark

    @property
    def eager(self) -> "Case":
        """The same case without a compiler."""
        settings = {name: value for name, value in self.settings.items() if name not in _OF_THE_COMPILER}
        return Case(benchmark=self.benchmark, settings=settings)

    @property
    def eager_id(self) -> str:
        return self.eager.id

    def has(self, wanted: Mapping[str, Scalar]) -> bool:
        """Whether every wanted setting holds, counting defaults."""
        actual = DEFAULTS | self.settings
        return all(name in actual and spell(actual[name]) == spell(value) for name, value in wanted.items())

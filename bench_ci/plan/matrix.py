"""The matrix file. Its JSON Schema is generated from these models, so their docstrings are users' documentation."""

import json
import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    FailFast,
    Field,
    JsonValue,
    WithJsonSchema,
    create_model,
    model_validator,
)

from bench_ci.model.base import Config
from bench_ci.model.case import Count, Settings
from bench_ci.model.target import Percent, Typed, parsed_by
from bench_ci.model.thresholds import overridden, takes_threshold
from bench_ci.model.units import parse_duration
from bench_ci.protocol import DEFAULT, HIGHEST_PERCENTILE, DeviceKind, Scalar
from bench_ci.util.yaml_scalars import resolved


def one_or_more(item: Any) -> Any:
    """A list, which may be written as its only item."""
    listed = BeforeValidator(
        lambda value: value if isinstance(value, list) else [value], json_schema_input_type=item | list[item]
    )
    return Annotated[list[item], Field(min_length=1), FailFast(), listed]


def _named_as_variables(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not name or "=" in name:
            raise ValueError(f"'{name}' cannot be a variable's name; write NAME: VALUE")
    return env


def names_to_pass(names: list[str]) -> list[str]:
    if not all(re.fullmatch(r"[\w*?.-]+", name) for name in names):
        raise ValueError("give only names or globs, such as HF_TOKEN or MYLIB_*, and no values")
    return names


def _by_metric(thresholds: dict[str, float]) -> dict[str, float]:
    for name in thresholds:
        if not takes_threshold(name):
            raise ValueError(f"{name} takes no threshold")
    return thresholds


Thresholds = Annotated[
    dict[str, Percent],
    BeforeValidator(
        lambda value: value if isinstance(value, dict) else {DEFAULT: value},
        json_schema_input_type=Percent | dict[str, Percent],
    ),
    AfterValidator(_by_metric),
]
Percentile = Annotated[float, Field(ge=50, le=HIGHEST_PERCENTILE), BeforeValidator(resolved)]
Duration = Annotated[float, parsed_by(parse_duration), WithJsonSchema({"type": ["string", "number"]})]
Variable = Annotated[str, WithJsonSchema({"type": ["boolean", "number", "string"]})]
Variables = Annotated[dict[str, Variable], AfterValidator(_named_as_variables)]
Names = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
]
Words = Annotated[
    list[str],
    BeforeValidator(
        lambda value: shlex.split(value) if isinstance(value, str) else value, json_schema_input_type=str | list[str]
    ),
]
Values = Annotated[
    list[Typed],
    Field(min_length=1),
    FailFast(),
    BeforeValidator(
        lambda value: value if isinstance(value, list) else [value], json_schema_input_type=Scalar | list[Scalar]
    ),
]

Axes: type[Config] = create_model(
    "Axes",
    __base__=Config,
    __doc__="Every combination of these values is a case.",
    **{
        name: (one_or_more(field.annotation), Field([field.default], description=field.description))
        for name, field in Settings.model_fields.items()
    },  # type: ignore[call-overload]
)


class Compile(Config):
    """Arguments of torch.compile."""

    mode: Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"] | None = None
    """One of Inductor's presets."""
    fullgraph: bool | None = None
    """true makes a graph break an error."""
    options: Annotated[dict[str, JsonValue], BeforeValidator(resolved)] | None = None
    """The backend's own settings, which win over those of `mode`."""


class Options(Config):
    compile: Compile = Compile()
    env: Variables = {}
    """Environment variables of the measured process."""
    timeout: Duration | None = None
    """For each case in each round, such as 10m."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] | None = None
    """A relative error that the accuracy check allows on top of rounding."""
    accuracy: bool | None = None
    """false switches the accuracy check off."""
    known_failure: Annotated[str, Field(min_length=1)] | None = None
    """Why these cases fail. They still run, and are reported once they pass."""
    threshold: Thresholds = {}
    """The smallest change that matters, such as 10%, or one for each metric and `default`."""
    percentiles: list[Percentile] | None = None
    """Percentiles of latency to measure, such as [99], in place of the benchmark's."""

    def under(self, other: "Options") -> "Options":
        """These options, except where `other` sets its own."""
        merged: dict[str, Any] = {
            name: getattr(other if name in other.model_fields_set else self, name) for name in Options.model_fields
        }
        compile = self.compile.model_copy(update=other.compile.model_dump(exclude_none=True))
        if self.compile.options and other.compile.options:
            compile.options = self.compile.options | other.compile.options
        merged |= {"compile": compile, "env": self.env | other.env}
        merged["threshold"] = overridden(self.threshold, other.threshold)
        return Options.model_construct(**merged)


class Override(Options):
    match: dict[str, Values]
    """Settings, parameters, `benchmark` (a name or glob), `device` or `runner`. A list means any of its values."""
    settings: Settings = Settings()
    """Settings to change in the matching cases."""


class Entry(Options):
    what: str
    """A built-in suite, or a Python file or folder relative to this file."""
    select: Names = []
    """Names or globs of the benchmarks to run; all by default."""
    params: dict[str, Values] = {}
    """Values to use in place of those that the benchmarks declare."""
    pytest_args: Words = []
    """Further arguments of pytest, for the files that hold pytest-benchmark tests. A text is split as by a shell."""
    axes: Axes = Axes()  # type: ignore[valid-type]
    include: list[Settings] = []
    """Further combinations. What one leaves out has the first value of its axis."""
    exclude: list[dict[str, Values]] = []
    """Cases to leave out, matched like an override's."""
    overrides: list[Override] = []
    """Other options or settings for the cases that match. A later one wins."""
    runners: Names = []
    """The runners that this entry is for; all by default."""
    pr_labels: Names = []
    """In a pull request, this entry runs only with one of these labels, or bench/all."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"what": value} if isinstance(value, str) else value


class Runner(Config):
    labels: Names = []
    """The job's `runs-on`."""
    device: DeviceKind = "cpu"
    arch: Literal["x86_64", "arm64"] | None = None
    """The host's architecture, to tell apart runners with the same device."""
    image: str | None = None
    """A Docker image to measure in: cpu, cuda, tpu or torch-tpu for ours, or any with Python and torch."""
    mounts: Names = []
    """Files or folders that the image's containers may read, at the same paths. Relative to this file."""
    memory: Annotated[ByteSize, Field(ge=2**26), BeforeValidator(resolved)] | None = None
    """The most that each of the image's containers may use, such as 32GB."""
    network: bool = False
    """Give the image's containers the network while they measure, and not only for set-up."""
    shards: Count = 1
    """How many jobs share the cases."""
    shard_time: Duration | None = None
    """How long one job should take, such as 20m. It replaces `shards` once durations are recorded."""
    pin: bool = False
    """Keep to the physical cores and the memory of one NUMA node."""
    env: Variables = {}
    """Environment variables of every case and set-up command on this runner."""
    pr_labels: Names = []
    """In a pull request, this runner runs only with one of these labels, or bench/all."""


class Matrix(Config):
    """Which benchmarks run where, and with which settings."""

    runners: dict[str, Runner] = {}
    """The machines, by name. Without any, the matrix runs on whatever device there is."""
    benchmarks: Annotated[list[Entry], Field(min_length=1), FailFast()]
    """What to run. An entry may be just its `what`."""
    targets: str | None = None
    """A targets file or folder, relative to this file."""
    setup: str | None = None
    """A shell command that builds the code, run in the repository's root."""
    pass_env: Annotated[Names, AfterValidator(names_to_pass)] = []
    """Names or globs of further environment variables that benchmarks and set-up commands get from the machine."""


def json_schema() -> str:
    schema = Matrix.model_json_schema()
    entries = schema["properties"]["benchmarks"]
    entries["items"] = {"anyOf": [{"type": "string"}, entries["items"]]}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2) + "\n"

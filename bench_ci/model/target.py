"""Targets: the value that a metric should have on one device."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    FailFast,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from bench_ci.model.base import Config
from bench_ci.model.device import Device, canonical_arch
from bench_ci.model.metrics import METRICS, STANDARD, Better, percentile_of
from bench_ci.model.results import Rate
from bench_ci.model.units import convert, parse_percent
from bench_ci.protocol import DeviceKind, Scalar
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_scalars import Plain, resolved

DEFAULT_TOLERANCE = 0.05


def parsed_by(parse: Callable[[Any], Any]) -> BeforeValidator:
    """Has pydantic report a parser's refusal at the key that caused it."""

    def validate(value: Any) -> Any:
        try:
            return parse(resolved(value))
        except InputError as error:
            raise ValueError(str(error)) from error

    return BeforeValidator(validate)


Percent = Annotated[
    float,
    parsed_by(lambda value: 0.0 if value == 0 else parse_percent(value)),
    WithJsonSchema({"anyOf": [{"type": "string", "pattern": r"^[0-9.]+ ?%$"}, {"const": 0}]}),
]


def _kept_as_typed(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    checked = check(resolved(value))
    return value if isinstance(value, Plain) else checked


Typed = Annotated[Scalar, WrapValidator(_kept_as_typed)]
"""A setting's or a parameter's value. Only the benchmark tells whether 3.10 or off is text."""


class DevicePattern(Config):
    """Matches the devices that have every field given."""

    kind: DeviceKind | None = None
    arch: Annotated[str, AfterValidator(canonical_arch)] | None = None
    name: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)

    def matches(self, device: Device) -> bool:
        return all(getattr(device, name).casefold() == value.casefold() for name, value in self.given.items())

    def identifies(self, device: Device) -> bool:
        """Whether it matches this model of device, and no other."""
        return self.matches(device) and (self.name is not None or not device.name)


class Target(Config):
    benchmark: str
    case: dict[str, Typed] = {}
    """Settings and parameters that the case must have."""
    exact: bool = False
    """Everything that `case` leaves out must be at its default."""
    metric: Annotated[str, AfterValidator(lambda name: name.lower() if name.lower() in STANDARD else name)]
    value: float
    unit: str | None = None
    """May be left out where the metric is a ratio or a count."""
    tolerance: Percent | None = None
    """How much worse than `value` still passes: by default the benchmark's threshold or 5%, and 0% for counts."""
    better: Better | None = None
    """For a metric of your own. If that turns its direction round, it no longer meets the target."""

    @model_validator(mode="after")
    def _unit_suits_metric(self) -> "Target":
        if self.metric == "accuracy":
            raise ValueError("accuracy takes no target; set the benchmark's tolerance instead")
        if self.value < 0 and (self.metric in METRICS or percentile_of(self.metric)):
            raise ValueError(f"a {self.metric} target cannot be negative")
        if known := STANDARD.get("latency" if percentile_of(self.metric) else self.metric):
            if self.unit is None and known.unit in ("s", "B"):
                raise ValueError(f"a {self.metric} target needs a unit, such as {known.unit}")
            try:
                if math.isinf(convert(self.value, self.unit or known.unit, known.unit)):
                    raise InputError(f"{self.value:g} {self.unit} is too large")
            except InputError as error:
                raise ValueError(f"{self.metric}: {error}") from error
        return self


class TargetsDocument(Config):
    device: DevicePattern
    source: str = ""
    """Where the numbers come from."""
    probes: dict[str, Rate] = {}
    """The machine's rates when the targets were measured."""
    targets: Annotated[list[Target], FailFast()]


@dataclass
class TargetFile:
    path: Path
    document: TargetsDocument
    locate: Callable[[int], str]
    """Where the target with this index stands, for messages."""
    expected: dict[str, str] = field(default_factory=dict)
    """Benchmarks that must be there, each with why it is expected to fail, or "" if it must pass."""

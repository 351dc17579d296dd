"""The value that is expected of a measurement: a target's, a baseline's, or that of its own history."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bench_ci.model.alert import Change
from bench_ci.model.results import Measurement
from bench_ci.stats import intervals

STALE = 0.10


@dataclass
class Past:
    """What a series' history says, up to and with the run that is being judged."""

    level: float
    points: int
    noise: intervals.Estimate
    """Of one point's logarithm."""
    worst: float
    probes: Mapping[str, float]
    change: Change | None = None
    """A lasting change for the worse that was found of late. The other fields are then from before it."""
    sure: bool = False
    """Whether that change holds at the false-alarm rate of a whole run."""


@dataclass
class Expectation:
    value: float
    tolerance: float
    source: str = "target"
    probes: Mapping[str, float] = field(default_factory=dict)
    """The machine's rates when `value` was measured."""
    rounds: Sequence[float] = ()
    past: Past | None = None
    exact: bool = False
    """The metric has no noise, whatever its unit."""

    def shortfall(self, value: float, better: str) -> float:
        """How much worse a value is, as a share of the expected one."""
        difference = value - self.value if better == "lower" else self.value - value
        return (
            difference / abs(self.value) if self.value else math.copysign(math.inf, difference) if difference else 0.0
        )

    def met_by(self, value: float, better: str) -> bool:
        return self.shortfall(value, better) <= self.tolerance + 1e-9


def is_stale(measured: Measurement, expected: Expectation) -> bool:
    """Whether the value is better by more than noise can explain."""
    exact = expected.exact or measured.unit == "count"
    factor = 1 + (2 * expected.tolerance if exact else max(2 * expected.tolerance, STALE))
    smaller, larger = (
        (measured.value, expected.value) if measured.better == "lower" else (expected.value, measured.value)
    )
    return smaller + abs(smaller) * (factor - 1) < larger

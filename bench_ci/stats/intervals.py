"""Confidence intervals from rounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The whole run may be red without cause this often.
FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True)
class Estimate:
    center: float
    error: float
    degrees: int

    def margin(self, error_rate: float) -> float:
        """How far the truth may lie to one side of the centre."""
        from scipy.special import stdtrit  # slow to import, and single values never need it

        return -float(stdtrit(self.degrees, error_rate)) * self.error

    def above(self, value: float, error_rate: float) -> bool:
        return self.center - self.margin(error_rate) > value

    def below(self, value: float, error_rate: float) -> bool:
        return self.center + self.margin(error_rate) < value


def estimate(values: Sequence[float]) -> Estimate:
    """A trimmed mean with Tukey and McLaughlin's standard error, so that one wild round decides nothing.

    Fewer than eight values are kept whole, for their degrees of freedom. A wild one then only widens the interval.
    """
    count = len(values)
    cut = (count + 2) // 10
    ordered = sorted(values)
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = math.fsum(winsorised) / count
    squares = math.fsum((value - mean) ** 2 for value in winsorised)
    return Estimate(math.fsum(kept) / len(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)


def change(new: float, old: float) -> float | None:
    """Positive for a rise, also from a negative value."""
    ratio = new / old if old else math.inf
    return (ratio - 1 if old > 0 else 1 - ratio) if math.isfinite(ratio) else None


def as_change(log_ratio: float) -> float:
    return math.expm1(min(log_ratio, 50.0))

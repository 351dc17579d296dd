"""Error rates of `compare`'s rule for percentiles and the user's own metrics, on drawn noise."""

import collections
import math
import random
from collections.abc import Callable

from bench_ci.gate.paired import ADDED_SHARE
from bench_ci.measure.added_metrics import FEWEST_BEYOND, FEWEST_READINGS
from bench_ci.model.metrics import PERCENTILE_THRESHOLD, THRESHOLD
from bench_ci.model.verdict import FAILING
from bench_ci.stats.intervals import FALSE_ALARM_RATE
from bench_ci.stats.paired_readings import Round, Scale, decide_readings
from bench_ci.stats.sequential import CHECKPOINTS

Readings = Callable[[random.Random], list[float]]
"""Those of one process."""


def each(reading: Callable[[random.Random], float]) -> Readings:
    return lambda draw: [reading(draw) for _ in range(FEWEST_READINGS)]


def time(draw: random.Random) -> list[float]:
    luck = draw.gauss(0, 0.02)
    return [math.exp(draw.gauss(luck, 0.05)) * (3 if draw.random() < 0.1 else 1) for _ in range(FEWEST_READINGS)]


def p99(slow_share: float) -> Readings:
    """Of the fewest calls that a round can have. A slow call takes three times as long."""

    def readings(draw: random.Random) -> list[float]:
        calls = ((3 if draw.random() < slow_share else 1) + draw.expovariate(20) for _ in range(100 * FEWEST_BEYOND))
        return [sorted(calls)[-FEWEST_BEYOND - 1]]

    return readings


NOISES: dict[str, Readings] = {
    "10% noise": each(lambda draw: draw.gauss(1, 0.1)),
    "skewed": each(lambda draw: draw.lognormvariate(0, 1)),
    "rare event": each(lambda draw: draw.random() < 0.05),
    "around zero": each(lambda draw: draw.gauss(0, 1)),
    "one of two values in each process": lambda draw: [draw.choice((1, 2))] * FEWEST_READINGS,
    "time with spikes": time,
    "p99": p99(0),
    "p99 at the edge of a tail": p99(0.01),
}


def one_metric(name: str, head: Readings, draw: random.Random, metrics: int = 1, same_work: bool = False) -> str:
    """`metrics` is how many share a comparison's rate."""
    threshold = PERCENTILE_THRESHOLD if name.startswith("p99") else THRESHOLD
    rounds: list[Round] = []
    for look in (*(1, 2, 3) * same_work, *CHECKPOINTS):
        rounds += [Round(NOISES[name](draw), head(draw)) for _ in range(look - len(rounds))]
        scale = Scale(rounds, "lower", timing=name.startswith(("time", "p99")))
        decision = decide_readings(scale, threshold, FALSE_ALARM_RATE * ADDED_SHARE / metrics, False, same_work)
        if not decision.open or decision.futile:
            break
    return decision.verdict


def worse(name: str, share: float) -> Readings:
    return lambda draw: [one * (1 + share) for one in NOISES[name](draw)]


if __name__ == "__main__":
    draw = random.Random(0)
    for name, noise in NOISES.items():
        found = collections.Counter(one_metric(name, noise, draw) for _ in range(1000))
        red = sum(found[verdict] for verdict in FAILING)
        print(f"{name}, unchanged: {red} of 1,000 red, {found['inconclusive']} inconclusive")
    for name, what, head in (
        ("10% noise", "10% worse", worse("10% noise", 0.1)),
        ("time with spikes", "20% slower", worse("time with spikes", 0.2)),
        ("p99", "2% of calls three times as long", p99(0.02)),
    ):
        found = collections.Counter(one_metric(name, head, draw, 12, same_work=True) for _ in range(500))
        print(f"{name}, {what}, the same work, among 12: {dict(found)}")

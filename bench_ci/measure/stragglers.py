"""How far apart a case's ranks are, and which of them holds the others up."""

import math
import statistics

from bench_ci.model.units import show
from bench_ci.protocol import TimeOutsideCollectives

Readings = list[list[float]]
"""Each has every rank's seconds outside collectives, in one call."""

READINGS_A_ROUND, READING_SECONDS, MOST_CALLS = 4, 0.01, 10
# A straggler is the last in this share of the readings, and by this share of a call.
USUALLY, MARKEDLY = 0.8, 0.05
# Ranks leave a barrier about this far apart.
LEAST_LAG = 1e-4


def requests(ranks: int, cost: float) -> list[TimeOutsideCollectives]:
    """Those of one round."""
    calls = min(math.ceil(READING_SECONDS / cost), MOST_CALLS)
    return [TimeOutsideCollectives(calls)] * READINGS_A_ROUND if ranks > 1 else []


def spreads(readings: Readings) -> list[float]:
    """One for each round."""
    rounds = (readings[start : start + READINGS_A_ROUND] for start in range(0, len(readings), READINGS_A_ROUND))
    return [max(typical := _typical(some)) - min(typical) for some in rounds]


def straggler(readings: Readings, latency: float) -> str:
    """A note, or nothing where no rank is."""
    if not readings:
        return ""
    rank, lag = _last(readings)
    last = statistics.fmean(one[rank] == max(one) for one in readings)
    if last < USUALLY or lag < max(MARKEDLY * latency, LEAST_LAG):
        return ""
    return f"waits for rank {rank}, a straggler, which spends {show(lag, 's')} more of each call outside collectives"


def slowed_rank(base: Readings, head: Readings, slowdown: float) -> list[str]:
    """A line for the rank, if any, that explains most of a slowdown of so many seconds."""
    growth = [[new - old for old, new in zip(*pair, strict=True)] for pair in zip(base, head, strict=False)]
    if not growth:
        return []
    rank, lag = _last(growth)
    if lag < max(slowdown / 2, LEAST_LAG):
        return []
    return [
        f"rank {rank} is the straggler: its time outside collectives grew by {show(lag, 's')} more than the others'"
    ]


def _typical(readings: Readings) -> list[float]:
    return [statistics.median(of_rank) for of_rank in zip(*readings, strict=True)]


def _last(readings: Readings) -> tuple[int, float]:
    """Against the others in the same reading, since the machine's speed moves all of them."""
    lags = [
        [seconds - statistics.median([*one[:rank], *one[rank + 1 :]]) for rank, seconds in enumerate(one)]
        for one in readings
    ]
    return max(enumerate(_typical(lags)), key=lambda item: item[1])

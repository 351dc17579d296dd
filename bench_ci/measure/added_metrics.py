"""One round's calls for what a benchmark adds to its metrics: percentiles of latency, and the user's own."""

import math
import time

from bench_ci.measure.arm import Running
from bench_ci.model.metrics import percentile_name
from bench_ci.protocol import ReadMetrics, TimeCalls

# A percentile gets a second of calls, but so many at least and at most that these numbers of them lie beyond it.
PERCENTILE_SECONDS, FEWEST_BEYOND, MOST_BEYOND = 1.0, 3, 30
FEWEST_CALLS = 20
# The sides take turns. With the untimed call that begins it, a turn's length is a prime, so that no periodic cost can
# keep falling on that call.
LONGEST_TURN, FEWEST_TURNS = 100, 4
FEWEST_READINGS, SLOW_READINGS, SLOW_CALL = 8, 4, 0.25
# Readings whose difference varies get more, which is far cheaper than more rounds.
MOST_READINGS, READING_SECONDS = 64, 0.5
_SEEDS_A_ROUND = 1000


def add_round(running: list[Running], cost: float) -> None:
    """`cost` is the seconds of one call."""
    if percentiles := running[0][0].samples.planned.percentiles:
        _add_percentiles(running, percentiles, percentile_calls(max(percentiles), cost))
    if reporting := [(arm, worker) for arm, worker in running if arm.samples.own.declared]:
        _add_own(reporting, FEWEST_READINGS if cost < SLOW_CALL else SLOW_READINGS)


def percentile_calls(percentile: float, cost: float) -> int:
    one_in = 100 / (100 - percentile)
    return round(min(max(PERCENTILE_SECONDS / cost, FEWEST_BEYOND * one_in, FEWEST_CALLS), MOST_BEYOND * one_in))


def _add_percentiles(running: list[Running], percentiles: list[float], calls: int) -> None:
    turn = min(LONGEST_TURN, math.ceil(calls / FEWEST_TURNS))
    times: list[list[float]] = [[] for _ in running]
    for _ in range(math.ceil(calls / turn)):
        for (arm, worker), seconds in zip(running, times, strict=True):
            seconds += arm.ask(worker, TimeCalls(turn))
    for (arm, _), seconds in zip(running, map(sorted, times), strict=True):
        for percentile in percentiles:
            rank = math.ceil(round(percentile * len(seconds) / 100, 6))
            arm.samples.percentiles[percentile_name(percentile)].append(seconds[rank - 1])


def _add_own(running: list[Running], fewest: int) -> None:
    """The sides get the same seeds, so equal code gives equal values. Each round has its own, to be a replicate."""
    readings: list[list[dict[str, float]]] = [[] for _ in running]
    first, until = _SEEDS_A_ROUND * len(running[0][0].samples.latencies) + 1, time.monotonic() + READING_SECONDS
    for index in range(MOST_READINGS):
        if index >= fewest and (time.monotonic() > until or not _varies(readings)):
            break
        for (arm, worker), some in zip(running, readings, strict=True):
            reading = arm.ask(worker, ReadMetrics(first + index))
            with arm.blamed():
                some.append(arm.samples.own.checked(reading))
    for (arm, _), some in zip(running, readings, strict=True):
        arm.samples.own.add_round(some)


def _varies(readings: list[list[dict[str, float]]]) -> bool:
    """Looks at the spread of the differences and never at their size, so it favours no verdict."""
    shared = readings[0][0].keys() & readings[1][0].keys() if len(readings) == 2 else ()
    return any(len({one[name] - other[name] for one, other in zip(*readings, strict=True)}) > 1 for name in shared)

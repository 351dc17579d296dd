"""Explains a regression: the operators whose time changed most, the lines that call them, and a trace of each side."""

import gzip
import math
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from bench_ci.measure.arm import Arm
from bench_ci.measure.interleave import ready
from bench_ci.model.results import OperatorChange
from bench_ci.protocol import FindSites, Operators, Profile, Site, WriteTrace

PROFILE_SECONDS, PROFILE_TRIES, MOST_CALLS = 0.002, 3, 20
PROFILE_BUDGET = 0.1
OPERATORS_SHOWN = 3
# A profiled call may take this many times as long as a timed one, and so many seconds more for each operator.
MOST_STRETCH, PROFILER_COST = 3, 50e-6


@dataclass
class Explanation:
    operators: Operators
    sites: dict[str, list[Site]]


def profile(arms: list[Arm], traces: list[Path]) -> list[Explanation]:
    """An operator's time is the least of a few tries, as other load only adds time."""
    with ready(arms) as (workers, cost, _):
        # Reading a profile takes far longer than running small operators.
        calls = min(math.ceil(PROFILE_SECONDS / cost), MOST_CALLS)
        running = list(zip(arms, workers, strict=True))
        tries: list[list[Operators]] = []
        until = time.monotonic() + PROFILE_BUDGET
        while len(tries) < PROFILE_TRIES and time.monotonic() < until:
            tries.append([arm.ask(worker, Profile(calls)) for arm, worker in running])
        for (arm, worker), trace in zip(running, traces, strict=True):
            arm.ask(worker, WriteTrace(trace))
        sites = [arm.ask(worker, FindSites()) for arm, worker in running]
    return [
        Explanation({name: min(table.get(name, [0, 0]) for table in tables) for name in tables[0]}, found)
        for tables, found in zip(zip(*tries, strict=True), sites, strict=True)
    ]


def keep_trace(trace: Path, kept: Path) -> None:
    kept.parent.mkdir(parents=True, exist_ok=True)
    with trace.open("rb") as source, gzip.open(kept, "wb", compresslevel=3) as packed:
        shutil.copyfileobj(source, packed)
    trace.unlink()


def is_disturbed(operators: Operators, latency: float) -> bool:
    """Other load can stall every try, and the times would then contradict the row that they are to explain."""
    seconds, calls = map(sum, zip(*operators.values(), strict=True))
    return bool(seconds > MOST_STRETCH * latency + PROFILER_COST * (calls + 1))


def changed_operators(base: Operators, head: Operators) -> list[OperatorChange]:
    """Those whose time changed most."""
    changes = []
    for name in base | head:
        (old, old_calls), (new, new_calls) = (table.get(name, (0.0, 0.0)) for table in (base, head))
        changes.append(
            OperatorChange(name=name, base_seconds=old, head_seconds=new, base_calls=old_calls, head_calls=new_calls)
        )
    changes.sort(key=lambda one: -abs(one.head_seconds - one.base_seconds))
    notable = abs(changes[0].head_seconds - changes[0].base_seconds) / 10
    return [one for one in changes if abs(one.head_seconds - one.base_seconds) >= notable][:OPERATORS_SHOWN]

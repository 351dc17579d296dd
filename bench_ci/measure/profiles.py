"""Explains a regression by the operators whose time or count changed most."""

import math
import time

from bench_ci.measure.arm import Arm
from bench_ci.measure.interleave import ready
from bench_ci.model.results import OperatorChange
from bench_ci.protocol import Operators, Profile

PROFILE_SECONDS, PROFILE_TRIES = 0.004, 3
OPERATORS_SHOWN = 5


def profile(arms: list[Arm]) -> list[Operators]:
    """The least of a few tries, as other load only adds time."""
    with ready(arms) as (workers, cost):
        # Reading a profile takes far longer than running small operators.
        calls = min(math.ceil(PROFILE_SECONDS / cost), 200)
        running = list(zip(arms, workers, strict=True))
        tries: list[list[Operators]] = []
        until = time.monotonic() + 1
        while len(tries) < PROFILE_TRIES and time.monotonic() < until:
            tries.append([arm.ask(worker, Profile(calls)) for arm, worker in running])
    return [
        {name: min(table.get(name, [0, 0]) for table in tables) for name in tables[0]}
        for tables in zip(*tries, strict=True)
    ]


def changed_operators(base: Operators, head: Operators) -> list[OperatorChange]:
    """Those whose time changed most, and of the rest only those whose count changed."""
    changes = []
    for name in base | head:
        (old, old_calls), (new, new_calls) = (table.get(name, (0.0, 0.0)) for table in (base, head))
        changes.append(
            OperatorChange(name=name, base_seconds=old, head_seconds=new, base_calls=old_calls, head_calls=new_calls)
        )
    changes.sort(key=lambda one: -abs(one.head_seconds - one.base_seconds))
    notable = abs(changes[0].head_seconds - changes[0].base_seconds) / 10
    return [
        one
        for one in changes
        if abs(one.head_seconds - one.base_seconds) >= notable or not math.isclose(one.head_calls, one.base_calls)
    ][:OPERATORS_SHOWN]

"""One round of one case: base and head take turns on the same cores."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bench_ci.records.results import Turns
from bench_ci.runner.processes import Child, Failure
from bench_ci.runner.tally import Tally

# The shortest slices are the quietest, but blind to cost that is not in every call, which the long ones catch.
SHORT_SECONDS, LONG_SECONDS = 0.001, 0.025
FEWEST_SHORT_PAIRS, MOST_SHORT_PAIRS, LONG_PAIRS = 8, 24, 3
# Short pairs go on until their median is this precise, which is about what separates one process from the next.
PRECISE_ENOUGH = 0.007
# Calls so slow that the fewest pairs would take longer than this get only SLOW_PAIRS.
SLOW_ROUND_SECONDS, SLOW_PAIRS = 4.0, 4
WARM_UP_SECONDS = 0.015
PROFILE_SECONDS, PROFILE_TRIES = 0.004, 3
MOST_FORKS = 4


@dataclass
class Player:
    """One side's part in a case."""

    tally: Tally
    start: Callable[[], contextlib.AbstractContextManager[Child]]

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """A failure inside is this side's."""
        try:
            yield
        except Failure as failure:
            self.tally.fail(failure)
            raise


@contextlib.contextmanager
def ready(players: list[Player]) -> Iterator[tuple[list[Child], float]]:
    """Built side by side, then warmed up one at a time, and stopped. Also gives the slowest one's time for a call."""
    with contextlib.ExitStack() as stack:
        children, first_calls, costs = [], [], []
        for player in players:
            with player.blamed():
                children.append(stack.enter_context(player.start()))
                children[-1].send("first_call")
        for player, child in zip(players, children, strict=True):
            with player.blamed():
                first_calls.append(child.answer())
                child.stop()
        for player, child, first_call in zip(players, children, first_calls, strict=True):
            with player.blamed(), child.running():
                warm = child.ask("warm_up", at_least=WARM_UP_SECONDS, reference=False)
                player.tally.add_warm_up(first_call, warm)
                costs.append(warm["cost"])
        yield children, max(costs)


def take_turns(players: list[Player], totals: bool) -> list[Turns]:
    """Nobody goes twice in a row, or that turn would find its data in the caches. Rounds swap who starts."""
    played = [Turns(short=[], long=[]) for _ in players]
    with ready(players) as (children, cost):
        seats = list(zip(players, children, played, strict=True))
        # A call that outlasts a long slice serves as both kinds.
        brief = cost < LONG_SECONDS
        fewest = FEWEST_SHORT_PAIRS if 2 * FEWEST_SHORT_PAIRS * cost < SLOW_ROUND_SECONDS else SLOW_PAIRS
        for pairs in range(1, (MOST_SHORT_PAIRS if brief else fewest) + 1):
            for player, child, readings in seats:
                readings.short.append(_ask(player, child, "turn", calls=math.ceil(SHORT_SECONDS / cost), lead_in=brief))
            if pairs >= fewest and len(played) == 2 and _precise(played[0].short, played[1].short):
                break
        for _ in range(LONG_PAIRS if brief and totals else 0):
            for player, child, readings in seats:
                readings.long.append(_ask(player, child, "turn", calls=math.ceil(LONG_SECONDS / cost)))
        for player, child, readings in seats:
            readings.long = readings.long if brief else readings.short
            player.tally.add_state(_ask(player, child, "state"), our_processes=len(players))
    return played


def take_turns_again(players: list[Player], played: list[Turns], until: float) -> None:
    """Adds the short slices of further forks, each with other luck in where its memory lies."""
    for _ in range(MOST_FORKS - 1):
        if time.monotonic() > until:
            return
        for readings, more in zip(played, take_turns(players, totals=False), strict=True):
            readings.short = [*readings.short, *more.short]


def _precise(first: list[float], second: list[float]) -> bool:
    """Looks at the spread of the ratios and never at their size, so stopping here favours no verdict."""
    ratios = [math.log(max(one, 1e-12) / max(other, 1e-12)) for one, other in zip(first, second, strict=True)]
    lower, _, upper = statistics.quantiles(ratios)
    return 0.93 * (upper - lower) / math.sqrt(len(ratios)) < PRECISE_ENOUGH  # the standard error of a median


def alternate(players: list[Player], totals: bool) -> list[Turns]:
    """For a device that holds one side at a time."""
    return [take_turns([player], totals)[0] for player in players]


def profile(players: list[Player]) -> list[dict[str, list[float]]]:
    """Each operator's seconds and count in one call: the least of a few tries, as other load only adds time."""
    with ready(players) as (children, cost):
        # Reading a profile takes far longer than running small operators.
        calls = min(math.ceil(PROFILE_SECONDS / cost), 200)
        tries: list[list[Any]] = []
        until = time.monotonic() + 1
        while len(tries) < PROFILE_TRIES and time.monotonic() < until:
            tries.append([_ask(*pair, "profile", calls=calls) for pair in zip(players, children, strict=True)])
    return [
        {name: min(table.get(name, [0, 0]) for table in tables) for name in tables[0]}
        for tables in zip(*tries, strict=True)
    ]


def _ask(player: Player, child: Child, task: str, **arguments: Any) -> Any:
    with player.blamed(), child.running():
        return child.ask(task, **arguments)

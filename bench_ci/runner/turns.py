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
FEWEST_SHORT_PAIRS, MOST_SHORT_PAIRS, LONG_PAIRS = 8, 32, 3
# Short pairs go on until their median is this precise, which is about what separates one process from the next.
PRECISE_ENOUGH = 0.007
# A call that follows the other side's turn finds cold caches. Where that costs little, and both sides alike, it is
# timed as it is: a lead-in call would double the cost of a slice, and the time between the two halves of a pair.
HARMLESS_COLD, ALIKE_COLD = 1.08, 0.015
# Calls so slow that the fewest pairs would take longer than this get only SLOW_PAIRS.
SLOW_ROUND_SECONDS, SLOW_PAIRS = 4.0, 4
WARM_UP_SECONDS = 0.015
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

    def ask(self, child: Child, task: str, **arguments: Any) -> Any:
        """The child runs for this request alone."""
        with self.blamed(), child.running():
            return child.ask(task, **arguments)


Seat = tuple[Player, Child]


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
    with ready(players) as (children, cost):
        seats = list(zip(players, children, strict=True))
        # A call that outlasts a long slice serves as both kinds.
        slow = cost >= LONG_SECONDS
        lead_in = not slow and needs_lead_in([player.tally.cold for player in players])
        short = _short_slices(seats, cost, totals, lead_in)
        long: list[list[float]] = [[] for _ in seats]
        if slow or (totals and _saw_everything(seats, lead_in)):
            long = short
        elif totals:
            for _ in range(LONG_PAIRS):
                for (player, child), readings in zip(seats, long, strict=True):
                    readings.append(player.ask(child, "turn", calls=math.ceil(LONG_SECONDS / cost)))
        for player, child in seats:
            player.tally.add_state(player.ask(child, "state"), our_processes=len(players))
    return [Turns(short=one, long=other) for one, other in zip(short, long, strict=True)]


def needs_lead_in(cold: list[list[float]]) -> bool:
    """From each side's `Tally.cold`. Unequal costs would add to the change, or hide it."""
    if len(cold) < 2 or not all(cold):
        return True
    least, most = sorted(map(statistics.median, cold))
    return most > HARMLESS_COLD or most - least > ALIKE_COLD


def _short_slices(seats: list[Seat], cost: float, totals: bool, lead_in: bool) -> list[list[float]]:
    calls = math.ceil(SHORT_SECONDS / cost)
    fewest, most = FEWEST_SHORT_PAIRS, MOST_SHORT_PAIRS
    if cost >= LONG_SECONDS:
        fewest = most = fewest if 2 * fewest * cost < SLOW_ROUND_SECONDS else SLOW_PAIRS
    elif lead_in and calls == 1:
        most //= 2
    elif totals and not lead_in:
        # They may have to stand in for the long slices, so they last as long.
        fewest = max(fewest, math.ceil(LONG_PAIRS * LONG_SECONDS / (calls * cost)))
    played: list[list[float]] = [[] for _ in seats]
    for pairs in range(1, max(fewest, most) + 1):
        for (player, child), readings in zip(seats, played, strict=True):
            if lead_in:
                first, seconds = player.ask(child, "turn_after_lead_in", calls=calls)
                player.tally.cold.append(first / max(seconds, 1e-12))
            else:
                seconds = player.ask(child, "turn", calls=calls)
            readings.append(seconds)
        if pairs >= fewest and len(played) == 2 and _precise(*played):
            break
    return played


def _saw_everything(seats: list[Seat], lead_in: bool) -> bool:
    """Whether the short slices timed every call, of code that does nothing between calls."""
    return not lead_in and not any(player.ask(child, "works_between_calls") for player, child in seats)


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

"""One round of one case: base and head take turns on the same cores."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bench_ci.records.results import Turns
from bench_ci.runner.processes import Child, Failure
from bench_ci.runner.tally import Tally

# The shortest slices are the quietest, but blind to cost that is not in every call, which the long ones catch.
SHORT_SECONDS, SHORT_PAIRS = 0.001, 24
LONG_SECONDS, LONG_PAIRS = 0.025, 4
SHORT_BUDGET = 0.25
FEWEST_PAIRS = 4
WARM_UP_SECONDS = 0.015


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


@dataclass(frozen=True)
class Schedule:
    """Calls in each slice. Both sides follow the same one."""

    short: list[int]
    long: list[int]

    @classmethod
    def for_cost(cls, seconds: float) -> "Schedule":
        calls = math.ceil(SHORT_SECONDS / seconds)
        pairs = min(max(2 * round(SHORT_BUDGET / (4 * calls * seconds)), FEWEST_PAIRS), SHORT_PAIRS)
        # A call that outlasts a long slice serves as both kinds.
        return cls([calls] * pairs, [math.ceil(LONG_SECONDS / seconds)] * LONG_PAIRS if seconds < LONG_SECONDS else [])

    def turns(self, readings: list[float]) -> Turns:
        short, long = readings[: len(self.short)], readings[len(self.short) :]
        return Turns(short=short, long=long or short)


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


def take_turns(players: list[Player], schedule: Schedule | None = None) -> tuple[list[Turns], Schedule]:
    with ready(players) as (children, cost):
        schedule = schedule or Schedule.for_cost(cost)
        seats: list[tuple[Player, Child, list[float]]] = [(*pair, []) for pair in zip(players, children, strict=True)]
        for index, calls in enumerate([*schedule.short, *schedule.long]):
            # A B, B A, A B, …: a drift then favours neither.
            for player, child, readings in seats[:: -1 if index % 2 else 1]:
                readings.append(_ask(player, child, "turn", calls=calls))
        for player, child, _ in seats:
            player.tally.add_state(_ask(player, child, "state"), our_processes=len(players))
    return [schedule.turns(readings) for _, _, readings in seats], schedule


def alternate(players: list[Player]) -> list[Turns]:
    """For a device that holds one side at a time."""
    first, schedule = take_turns(players[:1])
    return first + take_turns(players[1:], schedule)[0]


def profile(players: list[Player]) -> list[dict[str, list[float]]]:
    """Each operator's seconds and count in one call: the least of three tries, as other load only adds time."""
    with ready(players) as (children, cost):
        calls = min(math.ceil(2 * LONG_SECONDS / cost), 200)
        tries = [
            [_ask(*pair, "profile", calls=calls) for pair in zip(players, children, strict=True)] for _ in range(3)
        ]
    return [
        {name: min(table.get(name, [0, 0]) for table in tables) for name in tables[0]}
        for tables in zip(*tries, strict=True)
    ]


def _ask(player: Player, child: Child, task: str, **arguments: Any) -> Any:
    with player.blamed(), child.running():
        return child.ask(task, **arguments)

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
FEWEST_SHORT_PAIRS, MOST_SHORT_PAIRS = 8, 32
# The long slices of a round go on until a side has run for this long, so they hold any cost that recurs each second.
TOTAL_SECONDS = 1.02
# Short pairs go on until their median is this precise, which is about what separates one process from the next.
PRECISE_ENOUGH = 0.007
# A call that follows the other side's turn finds cold caches. Where that costs little, and both sides alike, it is
# timed as it is: a lead-in call would double the cost of a slice, and the time between the two halves of a pair.
HARMLESS_COLD, ALIKE_COLD = 1.08, 0.015
# Calls so slow that the fewest pairs would take longer than this get only SLOW_PAIRS.
SLOW_ROUND_SECONDS, SLOW_PAIRS = 4.0, 4
# A short pair is taken again if other processes had a core for this share of it, for up to so long in a round.
DISTURBED, RETAKE_SECONDS = 0.2, 1.2
WARM_UP_SECONDS = 0.015
MOST_FORKS = 4


@dataclass
class Player:
    """One side's part in a case."""

    tally: Tally
    start: Callable[..., contextlib.AbstractContextManager[Child]]

    @property
    def expected(self) -> str | None:
        return str(self.tally.expected) if self.tally.expected else None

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
        # Two pools of threads on the same cores spin away each other's time. Loading compiled code needs no pool.
        planned = players[0].tally.planned
        together = planned.settings.threads == 1 or planned.imports_compiler
        for player in players:
            with player.blamed():
                children.append(stack.enter_context(player.start()))
                if together:
                    children[-1].send("first_call", outputs=player.expected)
        for player, child in zip(players, children, strict=True):
            with player.blamed():
                first_calls.append(child.answer())
                child.stop()
        if not together:
            seats = zip(players, children, strict=True)
            first_calls = [player.ask(child, "first_call", outputs=player.expected) for player, child in seats]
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
        if cost < LONG_SECONDS:
            short = _short_slices(seats, cost, needs_lead_in([player.tally.cold for player in players]))
            played = (
                _long_slices(seats, cost, 2, TOTAL_SECONDS) if totals else [Turns(short=[], long=[]) for _ in seats]
            )
            for turns, readings in zip(played, short, strict=True):
                turns.short = readings
        else:
            # A call that outlasts a long slice serves as both kinds.
            pairs = FEWEST_SHORT_PAIRS if 2 * FEWEST_SHORT_PAIRS * cost < SLOW_ROUND_SECONDS else SLOW_PAIRS
            whole = totals or pairs * cost >= TOTAL_SECONDS
            played = _long_slices(seats, cost, pairs, TOTAL_SECONDS * whole)
            played = played if whole else [Turns(short=turns.short, long=[]) for turns in played]
        for player, child in seats:
            player.tally.add_state(player.ask(child, "state"), our_processes=len(players))
            player.tally.add_findings(player.ask(child, "finish"))
    return played


def needs_lead_in(cold: list[list[float]]) -> bool:
    """From each side's `Tally.cold`. Unequal costs would add to the change, or hide it."""
    if len(cold) < 2 or not all(cold):
        return True
    least, most = sorted(map(statistics.median, cold))
    return most > HARMLESS_COLD or most - least > ALIKE_COLD


def _short_slices(seats: list[Seat], cost: float, lead_in: bool) -> list[list[float]]:
    calls = math.ceil(SHORT_SECONDS / cost)
    most = MOST_SHORT_PAIRS // 2 if lead_in and calls == 1 else MOST_SHORT_PAIRS
    clean: list[list[float]] = []
    disturbed: list[list[float]] = []
    lost = 0.0
    while len(clean) < most and not (len(clean) >= FEWEST_SHORT_PAIRS and _precise(clean)):
        pair = [player.ask(child, "paired_turn", calls=calls, lead_in=lead_in) for player, child in seats]
        # Waiting for a core adds the same to both sides, which would shrink any difference between them.
        if all(one["alone"] for one in pair) and any(one["preempted"] > DISTURBED * one["wall"] for one in pair):
            disturbed.append([one["seconds"] for one in pair])
            lost += sum(one["wall"] for one in pair)
            if lost > RETAKE_SECONDS and len(clean) + len(disturbed) >= FEWEST_SHORT_PAIRS:
                break
            continue
        clean.append([one["seconds"] for one in pair])
        for (player, _), one in zip(seats, pair, strict=True) if lead_in else ():
            player.tally.cold.append(one["lead_in"] / max(one["seconds"], 1e-12))
    pairs = clean if len(clean) >= FEWEST_SHORT_PAIRS // 2 else clean + disturbed
    return [list(readings) for readings in zip(*pairs, strict=True)]


def _long_slices(seats: list[Seat], cost: float, fewest: int, seconds: float) -> list[Turns]:
    """Both sides make the same calls. Memory is read at the start, in the middle and at the end."""
    calls = max(round(LONG_SECONDS / cost), 1)
    readings: list[list[dict[str, float]]] = [[] for _ in seats]
    spent, leaks = [0.0] * len(seats), [math.inf] * len(seats)
    for player, child in seats if seconds else ():
        player.ask(child, "leaked")
    for share in (0.5, 1.0):
        pairs = 0
        while not pairs or len(readings[0]) < share * fewest or max(spent) < share * seconds:
            pairs += 1
            for index, (player, child) in enumerate(seats):
                readings[index].append(one := player.ask(child, "paired_turn", calls=calls))
                spent[index] += max(one["wall"] - one["preempted"], one["wall"] / 2)
        # A cache that fills up, or a buffer that grows once, is in only one of the halves.
        for index, (player, child) in enumerate(seats) if seconds else ():
            leaks[index] = min(leaks[index], player.ask(child, "leaked") / (pairs * calls))
    for (player, _), leak in zip(seats, leaks, strict=True):
        player.tally.leaks += [leak] if seconds else []
    # Time that the core spent on other processes is other load, unless those may be the side's own.
    alone = all(one["alone"] for some in readings for one in some)
    return [
        Turns(short=[one["seconds"] for one in some], long=_undisturbed(some, alone), calls=calls * len(some))
        for some in readings
    ]


def _undisturbed(slices: list[dict[str, float]], alone: bool) -> list[float]:
    """Threads that wait for each other count a delay twice, so a slice is not put below the usual one."""
    if not alone:
        return [one["seconds"] for one in slices]
    calmest = sorted(slices, key=lambda one: one["preempted"] / one["wall"])[: len(slices) // 4 + 1]
    usual = statistics.median(max(one["undisturbed"], one["seconds"] / 2) for one in calmest)
    return [max(one["undisturbed"], min(usual, one["seconds"])) for one in slices]


def take_turns_again(players: list[Player], played: list[Turns], until: float) -> None:
    """Adds the short slices of further forks, each with other luck in where its memory lies."""
    for _ in range(MOST_FORKS - 1):
        if time.monotonic() > until:
            return
        for readings, more in zip(played, take_turns(players, totals=False), strict=True):
            readings.short = [*readings.short, *more.short]


def _precise(pairs: list[list[float]]) -> bool:
    """Looks at the spread of the ratios and never at their size, so stopping here favours no verdict."""
    if len(pairs[0]) < 2:
        return False
    ratios = [math.log(max(one, 1e-12) / max(other, 1e-12)) for one, other in pairs]
    lower, _, upper = statistics.quantiles(ratios)
    return 0.93 * (upper - lower) / math.sqrt(len(ratios)) < PRECISE_ENOUGH  # the standard error of a median


def alternate(players: list[Player], totals: bool) -> list[Turns]:
    """For a device that holds one side at a time."""
    return [take_turns([player], totals)[0] for player in players]

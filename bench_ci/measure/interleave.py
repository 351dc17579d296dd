"""One round of one case: base and head alternate short batches on the same cores."""

import contextlib
import math
import statistics
import time
from collections.abc import Iterator

from bench_ci.execute.fork_server import Worker
from bench_ci.measure import added_metrics, stragglers
from bench_ci.measure.arm import Arm, Running
from bench_ci.model.results import Batches
from bench_ci.protocol import DeviceTime, Finish, FirstCall, PairedBatch, ReadLeak, Timing, WarmUp
from bench_ci.stats.sequential import total_ratio

# The shortest batches are the quietest, but blind to cost that is not in every call, which the long ones catch.
SHORT_SECONDS, LONG_SECONDS = 0.001, 0.025
FEWEST_SHORT_PAIRS, MOST_SHORT_PAIRS = 8, 32
# The long batches of a round go on until a side has run for this long, so they hold any cost that recurs each second.
TOTAL_SECONDS = 1.02
# Short pairs go on until their median is this precise, which is about what separates one process from the next.
PRECISE_ENOUGH = 0.007
PRECISE_TOTAL = 0.04
# A call that follows the other side's batch finds cold caches. Where that costs little, and both sides alike, it is
# timed as it is: a warm-up call would double the cost of a batch, and the time between the two halves of a pair.
HARMLESS_COLD, ALIKE_COLD = 1.08, 0.015
# Calls so slow that the fewest pairs would take longer than this get only SLOW_PAIRS.
SLOW_ROUND_SECONDS, SLOW_PAIRS = 4.0, 4
# A short pair is taken again if other processes had a core for this share of it, for up to so long in a round.
DISTURBED, RETAKE_SECONDS = 0.2, 1.2
WARM_UP_SECONDS = 0.015
MOST_FORKS = 4
# Reading a trace takes longer than small kernels do. A call with less device time than LEAST_BUSY counts as that.
TRACED_SECONDS, MOST_TRACED_CALLS, LEAST_BUSY = 0.005, 50, 1e-7


@contextlib.contextmanager
def ready(arms: list[Arm]) -> Iterator[tuple[list[Worker], float, bool]]:
    """Built side by side, then warmed up one at a time, and stopped.

    Also gives the slowest one's time for a call, and whether the device has a time of its own.
    """
    with contextlib.ExitStack() as stack:
        workers, first_calls, costs = [], [], []
        # Two pools of threads on the same cores spin away each other's time. Loading compiled code needs no pool.
        planned = arms[0].samples.planned
        together = planned.settings.threads == 1 or planned.imports_compiler
        for arm in arms:
            with arm.blamed():
                workers.append(stack.enter_context(arm.start()))
                if together:
                    workers[-1].send(FirstCall(arm.samples.expected))
        for arm, worker in zip(arms, workers, strict=True):
            with arm.blamed():
                first_calls.append(worker.wait())
                worker.stop()
        if not together:
            running = zip(arms, workers, strict=True)
            first_calls = [arm.ask(worker, FirstCall(arm.samples.expected)) for arm, worker in running]
        for arm, worker, first_call in zip(arms, workers, first_calls, strict=True):
            warm = arm.ask(worker, WarmUp(WARM_UP_SECONDS))
            arm.samples.add_warm_up(first_call, warm)
            costs.append(warm.cost)
        yield workers, max(costs), warm.traced


def interleave(arms: list[Arm], totals: float, added: bool = True) -> list[Batches]:
    """`totals` is the seconds of long batches for each side. Without `added`, only time is measured.

    Nobody goes twice in a row, or that batch would find its data in the caches. Rounds swap who starts.
    """
    with ready(arms) as (workers, cost, traced):
        running = list(zip(arms, workers, strict=True))
        if cost < LONG_SECONDS:
            short = _short_batches(running, cost, needs_warm_up([arm.samples.cold for arm in arms]))
            timed = _long_batches(running, cost, 2, totals) if totals else [Batches(short=[], long=[]) for _ in running]
            for batches, readings in zip(timed, short, strict=True):
                batches.short = readings
        else:
            # A call that outlasts a long batch serves as both kinds.
            pairs = FEWEST_SHORT_PAIRS if 2 * FEWEST_SHORT_PAIRS * cost < SLOW_ROUND_SECONDS else SLOW_PAIRS
            totals = TOTAL_SECONDS if pairs * cost >= TOTAL_SECONDS else totals
            timed = _long_batches(running, cost, pairs, totals)
            timed = timed if totals else [Batches(short=batches.short, long=[]) for batches in timed]
        if added:
            added_metrics.add_round(running, cost)
        if traced:
            _add_device_times(running, cost, timed)
        add_times_outside_collectives(running, cost)
        for arm, worker in running:
            arm.samples.add_finish(arm.ask(worker, Finish()), our_processes=len(arms))
    return timed


def add_times_outside_collectives(running: list[Running], cost: float) -> None:
    for asked in stragglers.requests(running[0][0].samples.planned.settings.ranks, cost):
        for arm, worker in running:
            arm.samples.outside_collectives.append(arm.ask(worker, asked))


def traced_calls(cost: float) -> int:
    return min(math.ceil(TRACED_SECONDS / cost), MOST_TRACED_CALLS)


def _add_device_times(running: list[Running], cost: float, timed: list[Batches]) -> None:
    asked = DeviceTime(traced_calls(cost))
    count = FEWEST_SHORT_PAIRS if 2 * FEWEST_SHORT_PAIRS * cost < SLOW_ROUND_SECONDS else SLOW_PAIRS
    pairs = [[arm.ask(worker, asked) for arm, worker in running] for _ in range(count)]
    for (arm, _), batches, readings in zip(running, timed, zip(*pairs, strict=True), strict=True):
        arm.samples.add_device_times(list(readings))
        if None not in readings:
            batches.device = [max(one, LEAST_BUSY) for one in readings]


def is_brief(timed: list[Batches], totals: float) -> bool:
    """Slow calls may fill the whole second unasked."""
    spent = max(statistics.fmean(one.long or [0]) * one.calls for one in timed)
    return 0 < totals < TOTAL_SECONDS and spent < TOTAL_SECONDS


def needs_warm_up(cold: list[list[float]]) -> bool:
    """From each side's `Samples.cold`. Unequal costs would add to the change, or hide it."""
    if len(cold) < 2 or not all(cold):
        return True
    least, most = sorted(map(statistics.median, cold))
    return most > HARMLESS_COLD or most - least > ALIKE_COLD


def _short_batches(running: list[Running], cost: float, warm_up: bool) -> list[list[float]]:
    calls = math.ceil(SHORT_SECONDS / cost)
    most = MOST_SHORT_PAIRS // 2 if warm_up and calls == 1 else MOST_SHORT_PAIRS
    clean: list[list[float]] = []
    disturbed: list[list[float]] = []
    lost = 0.0
    while len(clean) < most and not (len(clean) >= FEWEST_SHORT_PAIRS and _precise(clean)):
        pair = [arm.ask(worker, PairedBatch(calls, warm_up)) for arm, worker in running]
        # Waiting for a core adds the same to both sides, which would shrink any difference between them.
        if all(one.alone for one in pair) and any(one.preempted > DISTURBED * one.wall for one in pair):
            disturbed.append([one.seconds for one in pair])
            lost += sum(one.wall for one in pair)
            if lost > RETAKE_SECONDS and len(clean) + len(disturbed) >= FEWEST_SHORT_PAIRS:
                break
            continue
        clean.append([one.seconds for one in pair])
        for (arm, _), one in zip(running, pair, strict=True) if warm_up else ():
            arm.samples.cold.append(one.warm_up / max(one.seconds, 1e-12))
    pairs = clean if len(clean) >= FEWEST_SHORT_PAIRS // 2 else clean + disturbed
    return [list(readings) for readings in zip(*pairs, strict=True)]


def _long_batches(running: list[Running], cost: float, fewest: int, seconds: float) -> list[Batches]:
    """Both sides make the same calls. Memory is read at the start, in the middle and at the end."""
    calls = max(round(LONG_SECONDS / cost), 1)
    readings: list[list[Timing]] = [[] for _ in running]
    spent, leaks = [0.0] * len(running), [math.inf] * len(running)

    def add_pair() -> None:
        for index, (arm, worker) in enumerate(running):
            readings[index].append(one := arm.ask(worker, PairedBatch(calls)))
            spent[index] += max(one.wall - one.preempted, one.wall / 2)

    def totals() -> list[list[float]]:
        # Time that the core spent on other processes is other load, unless those may be the side's own.
        alone = all(one.alone for some in readings for one in some)
        return [_undisturbed(some, alone) for some in readings]

    for arm, worker in running if seconds else ():
        arm.ask(worker, ReadLeak())
    for share in (0.5, 1.0):
        pairs = 0
        while not pairs or len(readings[0]) < share * fewest or max(spent) < share * seconds:
            pairs += 1
            add_pair()
        # A cache that fills up, or a buffer that grows once, is in only one of the halves.
        for index, (arm, worker) in enumerate(running) if seconds else ():
            leaks[index] = min(leaks[index], arm.ask(worker, ReadLeak()) / (pairs * calls))
    for (arm, _), leak in zip(running, leaks, strict=True):
        arm.samples.readings["leaked_memory"] += [leak] if seconds else []
    # One stall spoils a brief total. It goes on until that has been averaged out, or has shown that it recurs.
    while seconds and len(running) == 2 and max(spent) < TOTAL_SECONDS and total_ratio(*totals())[1] > PRECISE_TOTAL:
        add_pair()
    return [
        Batches(short=[one.seconds for one in some], long=long, calls=calls * len(some))
        for some, long in zip(readings, totals(), strict=True)
    ]


def _undisturbed(batches: list[Timing], alone: bool) -> list[float]:
    """Threads that wait for each other count a delay twice, so a batch is not put below the usual one."""
    if not alone:
        return [one.seconds for one in batches]
    calmest = sorted(batches, key=lambda one: one.preempted / one.wall)[: len(batches) // 4 + 1]
    usual = statistics.median(max(one.undisturbed, one.seconds / 2) for one in calmest)
    return [max(one.undisturbed, min(usual, one.seconds)) for one in batches]


def interleave_again(arms: list[Arm], timed: list[Batches], until: float) -> None:
    """Adds the short batches of further forks, each with other luck in where its memory lies."""
    for _ in range(MOST_FORKS - 1):
        if time.monotonic() > until:
            return
        for readings, more in zip(timed, interleave(arms, totals=0, added=False), strict=True):
            readings.short = [*readings.short, *more.short]
            if more.device:
                readings.device = [*readings.device, *more.device]


def _precise(pairs: list[list[float]]) -> bool:
    """Looks at the spread of the ratios and never at their size, so stopping here favours no verdict."""
    if len(pairs[0]) < 2:
        return False
    ratios = [math.log(max(one, 1e-12) / max(other, 1e-12)) for one, other in pairs]
    lower, _, upper = statistics.quantiles(ratios)
    return 0.93 * (upper - lower) / math.sqrt(len(ratios)) < PRECISE_ENOUGH  # the standard error of a median


def alternate(arms: list[Arm], totals: float) -> list[Batches]:
    """For a device that holds one side at a time."""
    return [interleave([arm], totals)[0] for arm in arms]

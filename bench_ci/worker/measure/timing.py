"""Times a step, and warms it up until its timings settle."""

import math
import statistics
from collections.abc import Callable
from typing import Any

from bench_ci.worker import ranks
from bench_ci.worker.devices.base import Call
from bench_ci.worker.measure.threads import Threads
from bench_ci.worker.step import Step

WINDOW = 3
SETTLED_WITHIN = 0.05
BATCH_SECONDS = 0.002
LONGEST_WARM_UP = 2.0


class Timer:
    def __init__(self, step: Step, cold_cache: bool, cuda_graph: bool) -> None:
        self.step, self.cold_cache, self.cuda_graph = step, cold_cache, cuda_graph
        self._bound: dict[int, Call] = {}
        self.calls = 0
        self._readings: list[float] = []

    def __call__(self, calls: int) -> float:
        """Seconds for one call, averaged over `calls` of each shape."""
        self._readings.append(self._read(self.step.device.time, calls))
        return self._readings[-1]

    def device_time(self, calls: int) -> float:
        return self._read(self.step.device.busy_time, calls)

    def each(self, calls: int, threads: Threads | None) -> list[float]:
        """The seconds of each call. With `threads`, less the time for which other load held them up."""
        seconds: list[float] = []
        waits: list[float] = []
        watched = threads.waiting() if threads else lambda: 0.0

        def clock(call: Call, calls: int) -> float:
            before = watched()
            seconds.append(self.step.device.time(call, calls))
            waits.append(watched() - before)
            return seconds[-1]

        self._read(clock, calls, singly=True)
        # Threads that wait for each other count a delay twice, so no call is put below the usual one.
        usual = statistics.median(max(one - wait, one / 2) for one, wait in zip(seconds, waits, strict=True))
        return [max(one - wait, min(one, usual)) for one, wait in zip(seconds, waits, strict=True)]

    def untimed(self, shape: int) -> Any:
        """One call's output, once the device has finished it."""
        output = self._prepared(shape)()
        self.step.device.synchronize()
        self.calls += shape == 0
        return output

    def _read(self, clock: Callable[[Call, int], float], calls: int, singly: bool = False) -> float:
        step, shapes = self.step, range(len(self.step.shapes))
        with step.context():
            if self.back_to_back and not singly:
                total = clock(self._together(self._call(0)), calls)
            else:
                total = sum(clock(self._together(self._prepared(one)), 1) for _ in range(calls) for one in shapes)
        self.calls += calls
        return total / (calls * len(shapes))

    def _together(self, call: Call) -> Call:
        """A rank that started early would time its wait for the others."""
        if ranks.joined():
            self.step.device.synchronize()
            ranks.barrier()
        return call

    @property
    def back_to_back(self) -> bool:
        """Whether nothing untimed comes between the calls."""
        return self.step.repeatable and len(self.step.shapes) == 1 and not self.cold_cache

    def _prepared(self, shape: int) -> Call:
        call = self._call(shape)
        if self.cold_cache:
            self.step.device.clear_cache()
        return call

    def slowdown(self) -> float:
        """How many times longer even the quickest of the last readings was than the quickest of all."""
        return min(self._readings[-2 * WINDOW :], default=1.0) / max(min(self._readings, default=1.0), 1e-12)

    def bound(self, shape: int) -> Call | None:
        return self._bound.get(shape)

    def _call(self, shape: int) -> Call:
        # A call that is bound before the first has a check in it, which later ones need not pay for.
        if not self.step.repeatable or (self.step.awaits is None and not self.cuda_graph):
            return self.step.bind(self.step.arguments(shape))
        if shape not in self._bound:
            call = self.step.bind(self.step.arguments(shape))
            self._bound[shape] = self.step.device.capture(call) if self.cuda_graph else call
        return self._bound[shape]


def warm_up(timer: Callable[[int], float], clock: Callable[[], float], at_least: float) -> tuple[float, bool]:
    """Runs until calls stop getting faster. Returns the wall time of one, set-up included, and whether they did."""
    started, calls = clock(), 1
    readings: list[float] = []
    costs: list[float] = []
    while True:
        before = clock()
        reading = timer(calls)
        costs.append(ranks.largest(max(clock() - before, 1e-9)) / calls)
        readings.append(ranks.largest(reading))
        spent = ranks.largest(clock() - started)
        cost = statistics.median(costs[-WINDOW:])
        if len(readings) >= 2 * WINDOW:
            earlier, latest = readings[-2 * WINDOW : -WINDOW], readings[-WINDOW:]
            if spent >= at_least and statistics.median(latest) >= (1 - SETTLED_WITHIN) * statistics.median(earlier):
                return cost, True
        if spent >= LONGEST_WARM_UP:
            # Calls this slow are few, and start-up effects are small beside them.
            return cost, len(readings) < 2 * WINDOW
        calls = min(math.ceil(BATCH_SECONDS / costs[-1]), 100 * calls)

"""Finds the largest batch size at which a case fits in memory."""

import dataclasses
import re
from collections.abc import Callable

from bench_ci.execute.fork_server import Failure
from bench_ci.execute.side import Side
from bench_ci.measure.launcher import Launcher
from bench_ci.plan.cases import Planned
from bench_ci.protocol import Inspect

LARGEST = 2**30
# By this size, any benchmark that follows its batch size needs more memory than at 1.
SURE_TO_GROW = 64
_OUT_OF_MEMORY = re.compile(r"out of memory|MemoryError|allocate memory|RESOURCE_EXHAUSTED", re.IGNORECASE)

Peak = Callable[[int], int | None]
"""The peak bytes at a batch size, or None where the device ran out."""


def largest_batch(peak_at: Peak, limit: float) -> tuple[int, int]:
    """The batch size and its peak. Doubles, then bisects."""
    peaks: dict[int, int] = {}
    fitting, too_large = 0, LARGEST + 1
    while too_large - fitting > 1:
        batch = min(max(2 * fitting, 1), (fitting + too_large) // 2)
        peak = None if _forecast(peaks, batch) > limit else peak_at(batch)
        if peak is None or peak > limit:
            too_large = batch
            continue
        fitting, peaks[batch] = batch, peak
        if batch >= SURE_TO_GROW and peak <= peaks[1]:
            raise Failure("its memory does not grow with ctx.batch_size", skipped=True)
    if not fitting:
        raise Failure(f"does not fit in {limit / 1e9:.3g} GB even at batch size 1")
    return fitting, peaks[fitting]


def _forecast(peaks: dict[int, int], batch: int) -> float:
    """A size that is bound to be too large is never tried: on the CPU, that would starve the whole machine."""
    if len(peaks) < 2:
        return 0.0
    # Peaks grow in steps, so the slope comes from two sizes that lie well apart.
    high = max(peaks)
    low = max(size for size in peaks if 2 * size <= high)
    return peaks[high] + (peaks[high] - peaks[low]) * (batch - high) / (high - low)


def measured_peak(launcher: Launcher, side: Side, planned: Planned, batch: int) -> int | None:
    """Each size gets a fresh process, so that one which runs out of memory leaves nothing behind."""
    sized = dataclasses.replace(planned, settings=planned.settings.model_copy(update={"batch_size": batch}))
    try:
        with launcher.case_worker(side, launcher.launch(sized), sized) as worker:
            peak = worker.ask(Inspect(first=False)).readings.get("peak_memory")
    except Failure as failure:
        if failure.skipped:
            raise
        if _OUT_OF_MEMORY.search(failure.reason):
            return None
        raise Failure(f"at batch size {batch}: {failure.reason}", failure.log) from failure
    if peak is None:
        raise Failure("this device does not report its memory", skipped=True)
    return int(peak)

"""The threads of a timed process: which are torch's, where they run, and how long other processes held them up."""

import contextlib
import os
import resource
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from bench_ci.worker import linux

# Reading more threads would take longer than a batch does.
_MOST_WATCHED = 8


def has_company() -> bool:
    """Whether a subprocess or another Python thread is there, besides the idle one that tqdm leaves behind."""
    monitors = {thread.ident for thread in threading.enumerate() if type(thread).__module__ == "tqdm._monitor"}
    return linux.has_children() or len(sys._current_frames().keys() - monitors) > 1


class Threads:
    def __init__(self, cores: list[int]) -> None:
        """Follows `torch.set_num_threads`, which starts a pool for quantised operators besides OpenMP's."""
        self.cores = cores
        self._idle = set(linux.threads()) - {os.getpid()}

    def _working(self) -> list[int]:
        """The main thread comes first."""
        return sorted(set(linux.threads()) - self._idle, key=lambda thread: (thread != os.getpid(), thread))

    def are_torch_s(self) -> bool:
        """Whether the workload has no thread or subprocess of its own, whose use of the cores is part of its cost."""
        return not has_company() and 0 < len(self._working()) <= len(self.cores)

    def spread(self) -> None:
        """Gives each thread of OpenMP's pool a core of its own.

        Threads that wake together often land on one core, where each spins while the other should run, and calls
        take many times as long. The main thread is only moved, since new threads inherit its cores.
        """
        if len(self.cores) > 1 and self.are_torch_s() and (allowed := os.sched_getaffinity(0)) >= set(self.cores):
            for thread, core in zip(self._working(), self.cores, strict=False):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, [core])
            os.sched_setaffinity(0, allowed)

    def preempted(self) -> float:
        """The seconds for which they have been ready to run while their cores ran something else, all together."""
        waited = 0
        for thread in self._working()[:_MOST_WATCHED]:
            with contextlib.suppress(OSError):
                waited += int(Path(f"/proc/self/task/{thread}/schedstat").read_bytes().split()[1])
        return waited / 1e9

    def waiting(self) -> Callable[[], float]:
        """`preempted`, cheap enough for every call: it cannot have grown unless a thread has left its core."""
        switches, waited = -1, 0.0

        def so_far() -> float:
            nonlocal switches, waited
            usage = resource.getrusage(resource.RUSAGE_SELF)
            if switches != (switches := usage.ru_nvcsw + usage.ru_nivcsw):
                waited = self.preempted()
            return waited

        return so_far

"""Lets the next round's fork server import torch on a core that the case at hand does not need."""

import contextlib
from collections.abc import Iterator, Sequence

from bench_ci.execute.side import Launch, Side
from bench_ci.execute.topology import Topology, allowed_cpus, spare_cpus


class NextServers:
    def __init__(self, sides: Sequence[Side], topology: Topology, launch: Launch, wanted: bool) -> None:
        self._sides, self._launch = sides, launch
        self._spare = spare_cpus(topology, launch.cores)
        # A call that uses one core runs on the first.
        self._idle = set() if topology.quota else self._spare or set(launch.cores.cpus[1:])
        self._wanted = wanted and bool(self._idle)

    def while_waiting(self) -> contextlib.AbstractContextManager[None]:
        """For this round's own."""
        return self._running(allowed_cpus())

    def while_timing(self, parallel: bool) -> contextlib.AbstractContextManager[None]:
        return self._running(self._spare if parallel else self._idle)

    @contextlib.contextmanager
    def _running(self, cpus: set[int]) -> Iterator[None]:
        for side in self._sides if self._wanted and cpus else ():
            side.run_ahead(self._launch, cpus)
        try:
            yield
        finally:
            for side in self._sides:
                side.pause_ahead()

"""Lets later rounds' fork servers import torch on a core that the case at hand does not need."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from bench_ci.execute.side import Launch, Side
from bench_ci.execute.topology import Topology, allowed_cpus, spare_cpus


class NextServers:
    def __init__(self, sides: Sequence[Side], topology: Topology, launch: Launch, rounds: Callable[[], int]) -> None:
        """`rounds` tells how many are worth starting."""
        self._sides, self._launch = sides, launch
        self._spare = spare_cpus(topology, launch.cores)
        # A call that uses one core runs on the first.
        self._idle = set() if topology.quota else self._spare or set(launch.cores.cpus[1:])
        self._rounds, self._on = rounds, False

    def while_waiting(self) -> contextlib.AbstractContextManager[None]:
        """For this round's own."""
        return self._running(allowed_cpus())

    def while_timing(self, parallel: bool, alone: bool) -> contextlib.AbstractContextManager[None]:
        return self._running(set() if alone else self._spare if parallel else self._idle)

    @property
    def starting(self) -> bool:
        """Whether the next round would have to wait for a server that is starting now."""
        return self._on and not all(side.next_is_ready for side in self._sides if not side.forks_from)

    @contextlib.contextmanager
    def _running(self, cpus: set[int]) -> Iterator[None]:
        self._on = bool(self._idle and cpus)
        for side in self._sides if self._on else ():
            side.run_ahead(self._launch, cpus, self._rounds())
        try:
            yield
        finally:
            for side in self._sides:
                side.pause_ahead()

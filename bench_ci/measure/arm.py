"""One side's part in one case: how to start its workers, and where their readings and failures go."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench_ci.execute.fork_server import Failure, Worker
from bench_ci.measure.samples import Samples
from bench_ci.protocol import Inspect, Reply, Request


@dataclass
class Arm:
    samples: Samples
    start: Callable[..., contextlib.AbstractContextManager[Worker]]

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """A failure inside is this side's."""
        try:
            yield
        except Failure as failure:
            self.samples.fail(failure)
            raise

    def ask(self, worker: Worker, request: Request[Reply]) -> Reply:
        """The worker runs for this request alone."""
        with self.blamed(), worker.running():
            return worker.ask(request)

    def inspect(self, first: bool) -> None:
        with self.blamed(), self.start() as worker:
            self.samples.add_inspection(worker.ask(Inspect(first)))


Running = tuple[Arm, Worker]

"""The controller's end of a template: a worker that has imported a benchmark file, and forks that file's workers."""

import select

from bench_ci.execute.fork_server import ForkServer, WorkerProcess
from bench_ci.protocol import Ending

# For pytest's hooks at the end of a session.
CLOSING_SECONDS = 10.0


class Template(ForkServer):
    def __init__(self, worker: WorkerProcess) -> None:
        self.parent = worker.server
        super().__init__(self.parent.python, self.parent.log)
        self._worker, self.channel, self.ready = worker, worker.channel, True
        self.parent.templates.append(self)

    @property
    def alive(self) -> bool:
        """It sends nothing unasked, so whatever can be read is its end."""
        return self in self.parent.templates and not select.select([self.channel.socket], [], [], 0)[0]

    def _greet(self) -> None:
        """It has done so by answering `Preload`."""

    def signal(self, pid: int, number: int) -> None:
        self.parent.signal(pid, number)

    def explain(self, ending: Ending | None) -> Ending:
        return self.parent.explain(ending) if ending else self._end()

    def close(self) -> None:
        self._end()

    def _end(self) -> Ending:
        if self in self.parent.templates:
            self.parent.templates.remove(self)
            self.channel.socket.close()
            self._ending = self.parent.finish(self._worker.pid, CLOSING_SECONDS)
        return self._ending

"""Has each side import a benchmark file once in a round, where its workers can be forked from the result."""

import contextlib
from collections.abc import Hashable, Sequence

from bench_ci.execute.fork_server import Failure
from bench_ci.execute.side import Launch, Side
from bench_ci.execute.template import Template
from bench_ci.plan.cases import Planned
from bench_ci.protocol import Preload
from bench_ci.util.grouping import grouped


def key_of(planned: Planned, fixtures: bool = True) -> Hashable:
    """The same for cases that can share a template."""
    test = planned.benchmark.test
    return planned.benchmark.file, test and (tuple(test.arguments), tuple(test.shared.items()) if fixtures else ())


def by_template(cases: list[Planned]) -> list[Planned]:
    """In an order that needs each template once."""
    return [one for some in grouped(cases, key_of).values() for one in some]


class Templates:
    """The sides have one each or none, since forks of a template lay out their memory in another way."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides = sides
        self._current: tuple[Launch, Hashable] | None = None
        self._templates: list[Template] = []
        self._unsafe: set[tuple[Launch, Hashable]] = set()

    def of(self, side: Side) -> Template | None:
        """For the case that was prepared last."""
        usable = self._templates and all(one.alive for one in self._templates)
        return (
            next(one for one, its in zip(self._templates, self._sides, strict=True) if its is side) if usable else None
        )

    def prepare(self, launch: Launch, planned: Planned, timeout: float) -> bool:
        """Tells whether it has imported anything."""
        # Importing nearly any library starts an accelerator's runtime, which does not survive a fork.
        # Each rank imports for itself, since a module may read its rank.
        forks = launch.device == "cpu" and not launch.xla and not planned.benchmark.ranks
        for fixtures in (True, False) if forks else ():
            wanted = launch, key_of(planned, fixtures)
            if wanted == self._current and self.of(self._sides[0]):
                return False
            if wanted not in self._unsafe:
                self.close()
                if self._start(launch, planned, fixtures, timeout):
                    self._current = wanted
                    return True
                self._unsafe.add(wanted)
        self.close()
        return False

    def _start(self, launch: Launch, planned: Planned, fixtures: bool, timeout: float) -> bool:
        """An import that fails is left for a case's own worker to report."""
        workers = [side.fork(launch, timeout, lasting=True) for side in self._sides]
        for side, worker in zip(self._sides, workers, strict=True):
            worker.send(Preload(side.locate(planned.benchmark.file), planned.benchmark.test, fixtures))
        for worker in workers:
            with contextlib.suppress(Failure):
                if worker.wait():
                    self._templates.append(Template(worker))
                else:
                    worker.close()
        return len(self._templates) == len(workers)

    def close(self) -> None:
        for template in self._templates:
            template.channel.socket.close()  # so that they end side by side
        for template in self._templates:
            template.close()
        self._current, self._templates = None, []

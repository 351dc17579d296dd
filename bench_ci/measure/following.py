"""What each process of torchrun's but the first does: it starts its own rank's workers, and passes requests on."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_ci import protocol
from bench_ci.execute import torchrun
from bench_ci.execute.fork_server import Failure
from bench_ci.execute.ranks import LocalRank, with_paths
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext
from bench_ci.measure.definitions import Definitions
from bench_ci.plan.cases import Planned
from bench_ci.util.errors import InputError, ServiceError


def follow(
    context: RunContext, side_named: Callable[[str], Side], cases: list[Planned], definitions: Definitions | None = None
) -> None:
    """Returns at once in the process that leads, or without torchrun. Any other exits when that one does."""
    if not (peers := torchrun.current()) or not peers.rank:
        return
    context.say(f"rank {peers.rank} of {peers.count} is ready; rank 0 reports")
    follower = _Follower(context, side_named, cases, definitions)
    while isinstance(order := peers.fetch(0), protocol.Order):
        try:
            answer = follower.obey(order)
        except Failure as failure:
            answer = protocol.Failed(failure.reason, failure.skipped, failure.log)
        except InputError as error:
            answer = protocol.Failed(Failure(str(error)).reason)
        peers.post(0, answer)
    if order.code is None:
        raise ServiceError("rank 0 has fallen silent, so nothing is known of the verdict")
    raise SystemExit(order.code)


class _Follower:
    def __init__(
        self,
        context: RunContext,
        side_named: Callable[[str], Side],
        cases: list[Planned],
        definitions: Definitions | None,
    ) -> None:
        self._context, self._side_named, self._definitions = context, side_named, definitions
        self._cases = {one.case.id: one for one in cases}
        self._ranks: dict[str, tuple[LocalRank, Callable[[Path], Path]]] = {}
        self._sides: dict[str, Side] = {}

    def obey(self, order: protocol.Order) -> Any:
        if order.action == "start":
            return self._start(order.worker, order.argument)
        if order.worker not in self._ranks:
            return None  # it never started, or has been closed
        rank, here = self._ranks.pop(order.worker) if order.action == "close" else self._ranks[order.worker]
        if order.action == "send":
            return rank.send(with_paths(order.argument, here))
        if order.action == "poll":
            return [rank.wait()] if rank.poll(order.argument) else []
        return getattr(rank, order.action)()

    def _start(self, name: str, start: protocol.StartRank) -> None:
        launcher, workspace = self._context.launcher, self._context.workspace
        if (planned := self._cases.get(start.case)) is None or planned.benchmark.definition != start.definition:
            raise Failure("its machine has another version of this benchmark than rank 0's")
        side = self._side_named(start.side)
        if self._sides.pop(start.side, None) is None:
            launcher.prepare_compiler(
                side, [one for one in self._cases.values() if one.benchmark.ranks], lambda _: None
            )
        self._sides[start.side] = side
        # A bisection has many sides, and each would keep its fork server.
        for unused in list(self._sides.values())[:-2] if not self._ranks else ():
            unused.close()
        server = side.forks_from or side
        if server.hash_seed != start.hash_seed and not self._ranks:
            server.next_round()
        server.hash_seed = start.hash_seed
        if self._definitions and start.side == "base":
            self._definitions.use(start.own_files)
        folders = {start.scratch: workspace.scratch, start.repository: workspace.repository}
        rank = launcher.local_rank(side, launcher.launch(planned), planned, start.cache, start.rank)
        self._ranks[name] = rank, functools.partial(_moved, folders)


def _moved(folders: dict[Path, Path], path: Path) -> Path:
    """From the leader's folders to ours."""
    return next((ours / path.relative_to(its) for its, ours in folders.items() if path.is_relative_to(its)), path)

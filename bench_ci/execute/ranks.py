"""A case's ranks, which stand behind the interface of one worker: each gets every request."""

import contextlib
import dataclasses
import re
import shutil
import time
from collections.abc import Callable, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any, Protocol, TypeVar

from bench_ci import protocol
from bench_ci.execute.fork_server import LOG_LINES, OUR_FRAME, Failure, Worker, WorkerProcess
from bench_ci.execute.rank_replies import merged
from bench_ci.protocol import Reply, Request
from bench_ci.util.grouping import grouped

# How long one rank is waited for before the next is looked at, in case that has failed.
POLL_SECONDS = 0.2
# How long the others get to fail too. Their failure may be the cause, and have been slower to arrive.
GRACE_SECONDS = 1.0
_LOST_A_PEER = re.compile(r"Connection (closed|reset) by|Broken pipe|Connection refused|remote process exited")
_OTHER_SIZE = "op.preamble.length <= op.nbytes"  # gloo aborts with this
_WAITING = re.compile(
    r"torch/distributed/|torch/autograd/|torch/nn/parallel/|torch/(cuda|accelerator)/|worker/ranks\.py"
)
Message = TypeVar("Message")


class Member(Protocol):
    """One rank, on this machine or on another."""

    def send(self, request: Request[Any]) -> object: ...
    def poll(self, seconds: float) -> bool: ...
    def wait(self) -> Any: ...
    def stop(self) -> None: ...
    def resume(self) -> None: ...
    def close(self) -> None: ...
    def ask_for_stack(self) -> None: ...
    def end(self) -> str: ...


def with_paths(request: Message, change: Callable[[Path], Path]) -> Message:
    def changed(value: object) -> object:
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if isinstance(value, Path) else value

    return dataclasses.replace(request, **{name: changed(value) for name, value in vars(request).items()})  # type: ignore[type-var]


class LocalRank:
    def __init__(self, process: WorkerProcess, rank: int, scratch: Path) -> None:
        self._process, self._rank, self._scratch = process, rank, scratch
        self.poll, self.wait, self.end = process.poll, process.wait, process.end
        self.ask_for_stack = process.ask_for_stack
        self.stop, self.resume, self.close = process.stop, process.resume, process.close

    def send(self, request: Request[Any]) -> None:
        if not isinstance(request, protocol.Build):
            request = with_paths(request, self._own)
        if isinstance(request, protocol.CheckOutputs):
            shutil.rmtree(request.folder, ignore_errors=True)
            request.folder.mkdir()
        self._process.send(request)

    def _own(self, path: Path) -> Path:
        """Each rank has its own copy of a file in the scratch folder."""
        own = self._scratch / "ranks" / str(self._rank) / path.relative_to(self._scratch) if self._rank else path
        own.parent.mkdir(parents=True, exist_ok=True)
        return own


class RankGroup(Worker):
    """The first failure ends them all."""

    def __init__(self, members: Sequence[Member], timeout: float) -> None:
        self._members, self._timeout, self._spent = members, timeout, 0.0
        self._last: Request[Any] | None = None

    def send(self, request: Request[Reply]) -> Callable[[], Reply]:
        self._last = request
        for member in self._members:
            member.send(request)
        return self.wait

    def wait(self) -> Any:
        started, waiting, failures = time.monotonic(), dict(enumerate(self._members)), dict[int, Failure]()
        until = started + self._timeout - self._spent
        while waiting:
            for rank, member in list(waiting.items()):
                try:
                    if member.poll(POLL_SECONDS):
                        del waiting[rank]
                except Failure as failure:
                    failures[rank] = failure
                    del waiting[rank]
                    # A skip counts only if all ranks give it, however long they take.
                    until = until if failure.skipped else min(until, time.monotonic() + GRACE_SECONDS)
            if time.monotonic() > until:
                break
        self._spent += time.monotonic() - started
        if waiting or failures:
            cause = _cause(failures, len(self._members)) if failures else self._hang(waiting)
            self.close()
            raise cause
        request, self._last = self._last, None
        reply = merged(request, [member.wait() for member in self._members])
        if isinstance(request, protocol.CompareOutputs) and isinstance(reply, protocol.Check):
            self.ask(protocol.Discard(request.files))
        return reply

    def _hang(self, waiting: dict[int, Member]) -> Failure:
        # All before any is ended, which would wake the others.
        for member in waiting.values():
            member.ask_for_stack()
        time.sleep(GRACE_SECONDS)
        stacks = {rank: _frames(member.end()) for rank, member in waiting.items()}
        stuck = [rank for rank, frames in stacks.items() if not (frames and _WAITING.search(frames[0]))]
        done = [rank for rank in range(len(self._members)) if rank not in waiting]
        # Waiting for our own barrier is to have ended the call.
        done += [rank for rank, frames in stacks.items() if any("worker/ranks.py" in one for one in frames[:4])]
        inside = [rank for rank in stacks if rank not in done]
        if stuck:
            what = f"{_named(stuck)} did not finish"
        elif done and inside:
            what = f"{_named(inside)} waited for a collective that {_named(sorted(done))} never called"
        else:
            what = f"{_named(list(stacks))} waited in collectives that do not match"
        shown = (stuck or inside or list(stacks))[:2]
        lines = [
            line
            for rank in shown
            for line in [f"rank {rank}, innermost call first:", *filterfalse(OUR_FRAME.match, stacks[rank])][
                : LOG_LINES // len(shown)
            ]
        ]
        return Failure(f"timed out after {self._timeout:g} s: {what}; --timeout allows more", "\n".join(lines))

    def stop(self) -> None:
        for member in self._members:
            member.stop()

    def resume(self) -> None:
        for member in self._members:
            member.resume()

    def close(self) -> None:
        with contextlib.ExitStack() as every:
            for member in self._members:
                every.callback(member.close)


def _cause(failures: dict[int, Failure], count: int) -> Failure:
    """A rank that ends takes its peers' collectives with it, and their errors say nothing."""
    calls = {
        rank: "gets a message of another size" if _OTHER_SIZE in one.log else one.reason.partition(": ")[2]
        for rank, one in sorted(failures.items())
        if one.reason.startswith(protocol.MISMATCH) or _OTHER_SIZE in one.log
    }
    if calls:
        said = "; ".join(f"{_named(ranks)} {call}" for call, ranks in grouped(calls, calls.__getitem__).items())
        return Failure(f"{protocol.MISMATCH}: {said}", next(filter(None, (failures[rank].log for rank in calls)), ""))
    causes = {rank: one for rank, one in sorted(failures.items()) if not _LOST_A_PEER.search(one.reason + one.log)}
    first = next(iter((causes or failures).values()))
    alike = [rank for rank, one in sorted(failures.items()) if one.reason == first.reason]
    if len(alike) == count:
        return first
    what = f"skipped, and the others did not: {first.reason}" if first.skipped else f"failed: {first.reason}"
    return Failure(f"{_named(alike)} {what}", first.log)


def _named(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


def _frames(dump: str) -> list[str]:
    """Of the main thread, which faulthandler lists last."""
    last = dump.rpartition("(most recent call first):")[2]
    return [line for line in last.splitlines() if line.startswith("  File ")]

"""Under torchrun, each process is one rank. The first measures and reports, and the others follow its orders.

Orders and answers pass through torchrun's own store, by way of a relay, since the controller imports no torch.
"""

import contextlib
import functools
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from typing import Any

from bench_ci import protocol
from bench_ci.execute.fork_server import LONGEST_WAIT, SERVER_TIMEOUT, Channel, Failure
from bench_ci.protocol import Failed, Fetch, Order, Post, Request, StartRank, decode, encode
from bench_ci.util.errors import ServiceError


class Torchrun:
    def __init__(self) -> None:
        env = os.environ
        self.rank, self.count = int(env["RANK"]), int(env["WORLD_SIZE"])
        self.local, self.local_count = int(env["LOCAL_RANK"]), int(env["LOCAL_WORLD_SIZE"])
        self.agent, self.port = env["MASTER_ADDR"], int(env["MASTER_PORT"])
        self._lost: dict[int, str] = {}
        self._sent = {peer: itertools.count() for peer in range(self.count)}
        self._received = {peer: itertools.count() for peer in range(self.count)}
        self._attempt = env.get("TORCHELASTIC_RESTART_COUNT", "0")
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-m", "bench_ci.worker.relay", str(theirs.fileno())]
            self._relay = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        self._channel = Channel(ours)

    def _through_relay(self, request: Post | Fetch, seconds: float) -> Any:
        try:
            self._channel.send(request)
            return self._channel.receive(time.monotonic() + seconds + SERVER_TIMEOUT)
        except OSError as error:
            raise ServiceError(
                f"lost torchrun's store at {self.agent}:{self.port}; if it was never reached, see the error above, "
                "and start with `torchrun … -m bench_ci`"
            ) from error

    def _key(self, sender: int, receiver: int, number: int) -> str:
        return f"bench-ci/{self._attempt}/{sender}/{receiver}/{number}"

    def post(self, peer: int, message: object) -> None:
        self._through_relay(Post(self._key(self.rank, peer, next(self._sent[peer])), encode(message).decode()), 0)

    def fetch(self, peer: int, seconds: float = LONGEST_WAIT) -> Any:
        text = self._through_relay(Fetch(self._key(peer, self.rank, next(self._received[peer])), seconds), seconds)
        return protocol.Exit(None) if text is None else decode(text.encode())

    def order(self, peer: int, order: Order, timeout: float) -> Any:
        if peer not in self._lost:
            self.post(peer, order)
            if not isinstance(answer := self.fetch(peer, timeout), protocol.Exit):
                return answer
            silent = f"did not answer in {timeout:g} s"
            self._lost[peer] = silent if answer.code is None else f"has exited with code {answer.code}; see its output"
        return Failed(f"its bench-ci {self._lost[peer]}")

    def leave(self, code: int) -> None:
        """So that no process waits for ever, and all end with the same code."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun sends it as soon as another has exited with a failure
        with contextlib.suppress(ServiceError):
            for peer in [0] if self.rank else range(1, self.count):
                self.post(peer, protocol.Exit(code))
        self._channel.socket.close()
        self._relay.wait()


@functools.cache
def current() -> Torchrun | None:
    return Torchrun() if "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1 else None


def leave(code: int) -> None:
    if current.cache_info().currsize and (torchrun := current()):
        torchrun.leave(code)


class RemoteRank:
    """A worker of another process of torchrun's. A lost process shows when the worker is next polled."""

    def __init__(self, torchrun: Torchrun, start: StartRank, timeout: float) -> None:
        self._torchrun, self._peer, self._timeout = torchrun, start.rank.index, max(timeout, SERVER_TIMEOUT)
        self._name, self._reply = uuid.uuid4().hex, None
        self._failure: Failure | None = None
        self._order("start", start)

    def _order(self, action: protocol.Action, argument: object = None) -> Any:
        answer = self._torchrun.order(self._peer, Order(self._name, action, argument), self._timeout)
        if isinstance(answer, Failed):
            self._failure = self._failure or Failure(answer.reason, answer.log, answer.skipped)
            return None
        return answer

    def send(self, request: Request[Any]) -> None:
        self._order("send", request)

    def poll(self, seconds: float) -> bool:
        replies = None if self._failure else self._order("poll", seconds)
        if self._failure:
            raise self._failure
        self._reply = replies[0] if replies else None
        return bool(replies)

    def wait(self) -> Any:
        return self._reply

    def stop(self) -> None:
        self._order("stop")

    def resume(self) -> None:
        self._order("resume")

    def close(self) -> None:
        self._order("close")

    def ask_for_stack(self) -> None:
        self._order("ask_for_stack")

    def end(self) -> str:
        return self._order("end") or ""

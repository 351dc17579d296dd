"""The controller's end of a fork server, and of the workers that it forks."""

import abc
import contextlib
import ctypes
import functools
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench_ci.protocol import End, Ending, Failed, Fork, Leave, Reply, Request, decode, encode
from bench_ci.util.errors import InputError
from bench_ci.util.secrets import redact

SERVER_TIMEOUT = 300.0
LONGEST_WAIT = 1e6  # a socket refuses much more
LOG_LINES = 20
OUR_FRAME = re.compile(
    r'  File ".*(/bench_ci/worker/.*|/bundle/__main__.py|<frozen runpy>)", line \d+ in |Extension modules: '
)
"""In the stack of a crash or a hang, where it would crowd out the user's."""


class Failure(Exception):
    """A worker's request did not succeed. That costs its case, and nothing else."""

    def __init__(self, reason: str, log: str = "", skipped: bool = False) -> None:
        self.reason, self.log, self.skipped = redact(reason), log_tail(log), skipped
        super().__init__(self.reason)


def log_tail(log: str) -> str:
    lines = [line[:300] for line in redact(log).splitlines() if not OUR_FRAME.match(line)]
    return "\n".join(lines[-LOG_LINES:]).strip()


class Channel:
    """JSON lines over a socket."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._unread = connection, b""

    def send(self, request: object) -> None:
        self.socket.sendall(encode(request))

    def receive(self, deadline: float) -> Any:
        while b"\n" not in self._unread:
            self.socket.settimeout(min(max(deadline - time.monotonic(), 1e-3), LONGEST_WAIT))
            if not (chunk := self.socket.recv(2**16)):
                raise ConnectionResetError
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return decode(line)


class ForkServer(abc.ABC):
    """Starts at once and is waited for at the first fork, so that two can start side by side."""

    channel: Channel

    def __init__(self, python: str, log: Path) -> None:
        self.python, self.log, self.ready = python, log, False
        self.templates: list[ForkServer] = []
        """Its workers that have become fork servers themselves."""
        self._cut_off = False
        """Whether an interrupt left an answer unread, which would be taken for the next one."""

    @property
    @abc.abstractmethod
    def alive(self) -> bool: ...

    @abc.abstractmethod
    def _greet(self) -> None:
        """Returns when the worker has said that it is ready, and raises OSError if it never does."""

    @abc.abstractmethod
    def signal(self, pid: int, number: int) -> None:
        """Signals a worker's process group."""

    @abc.abstractmethod
    def explain(self, ending: Ending | None) -> Ending:
        """Adds what is known from outside. None says that the fork server has died, and the worker with it."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def finish(self, pid: int, grace: float) -> Ending:
        """Ends a worker, and tells how it ended."""
        try:
            ending = self._ask(End(pid, grace))
        except OSError:
            ending = self.explain(None)
            self.close()
            return ending
        return self.explain(ending)

    def wait(self) -> None:
        if self.ready:
            return
        try:
            self._greet()
        except OSError as error:
            last = (log_tail(self.log.read_text(errors="replace")).splitlines() or ["it gave no reason"])[-1]
            if "No module named 'torch'" in last:
                raise InputError(
                    f"{self.python} has no torch; install it there, or pass --python with an interpreter that has it"
                ) from error
            raise InputError(f"the worker does not start under {self.python}: {last}") from error
        self.ready = True

    def fork(self, timeout: float, lasting: bool = False) -> "WorkerProcess":
        self.wait()
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self.channel.socket, [encode(Fork(lasting))], [theirs.fileno()])
                pid = self.channel.receive(time.monotonic() + SERVER_TIMEOUT)
            except OSError as error:
                raise Failure("the worker's fork server died", self.log.read_text(errors="replace")) from error
        return WorkerProcess(self, pid, Channel(ours), timeout)

    def _ask(self, request: Request[Reply]) -> Reply:
        if self._cut_off:
            raise ConnectionResetError
        self._cut_off = True
        self.channel.send(request)
        value: Reply = self.channel.receive(time.monotonic() + SERVER_TIMEOUT)
        self._cut_off = False
        return value


def _wake_without_parent() -> Callable[[], object] | None:
    """A server may be paused before its first line has run, and must still clear up if we are killed."""
    set_parent_death_signal = 1
    if sys.platform != "linux":
        return None
    return functools.partial(ctypes.CDLL(None).prctl, set_parent_death_signal, int(signal.SIGCONT), 0, 0, 0)


class LocalForkServer(ForkServer):
    """A process of this machine, outside any container."""

    def __init__(self, python: str, bundle: Path, preload: list[str], env: dict[str, str], log: Path) -> None:
        super().__init__(python, log)
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs, log.open("wb") as output:
            try:
                # In a session of its own, Ctrl-C does not reach it: it clears up when the socket closes.
                self.process = subprocess.Popen(
                    [python, "-u", str(bundle), str(theirs.fileno()), *preload],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    start_new_session=True,
                    preexec_fn=_wake_without_parent(),
                )
            except OSError as error:
                raise InputError(f"cannot run the interpreter {python}: {error.strerror}") from error

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    @property
    def has_greeted(self) -> bool:
        return self.ready or bool(select.select([self.channel.socket], [], [], 0)[0])

    def run_on(self, cpus: set[int]) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(self.process.pid, cpus)
        self.process.send_signal(signal.SIGCONT)

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def _greet(self) -> None:
        self.channel.receive(time.monotonic() + SERVER_TIMEOUT)

    def signal(self, pid: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, number)

    def explain(self, ending: Ending | None) -> Ending:
        return ending or Ending(-signal.SIGKILL)

    def close(self) -> None:
        self.channel.socket.close()
        if not self.ready:
            self.process.kill()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class Worker(abc.ABC):
    """Every request must be answered within one timeout, of which time spent stopped is no part."""

    @abc.abstractmethod
    def send(self, request: Request[Reply]) -> Callable[[], Reply]:
        """Returns at once, with what waits for the reply. That must be called before anything more is sent."""

    @abc.abstractmethod
    def wait(self) -> Any:
        """For everything that was sent. Gives the last reply."""

    @abc.abstractmethod
    def stop(self) -> None:
        """Left running, its spinning or background threads would slow whatever is measured meanwhile."""

    @abc.abstractmethod
    def resume(self) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def ask(self, request: Request[Reply]) -> Reply:
        return self.send(request)()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.resume()
        yield
        self.stop()


class WorkerProcess(Worker):
    def __init__(self, server: ForkServer, pid: int, channel: Channel, timeout: float) -> None:
        self.server, self.pid, self.channel, self.timeout = server, pid, channel, timeout
        self._spent, self._unanswered, self._finished = 0.0, 0, False
        self._reply: Any = None

    def send(self, request: Request[Reply]) -> Callable[[], Reply]:
        self._unanswered += 1
        # A worker that has died shows that, with its cause, when its reply is read.
        with contextlib.suppress(OSError):
            self.channel.send(request)
        return self.wait

    def poll(self, seconds: float) -> bool:
        """Whether all that was sent is answered within that time."""
        deadline = time.monotonic() + seconds
        while self._unanswered:
            try:
                self._reply = reply = self.channel.receive(deadline)
            except TimeoutError:
                return False
            except (OSError, ValueError, KeyError, TypeError):
                ending = self._finish(2)
                raise Failure(ending.cause or _cause_of_death(ending), ending.log) from None
            self._unanswered -= 1
            if isinstance(reply, Failed):
                raise Failure(reply.reason, self._finish(0).log, reply.skipped)
        return True

    def wait(self) -> Any:
        started = time.monotonic()
        if not self.poll(self.timeout - self._spent):
            raise Failure(f"timed out after {self.timeout:g} s; --timeout allows more", self._finish(0).log)
        self._spent += time.monotonic() - started
        reply, self._reply = self._reply, None
        return reply

    def stop(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def ask_for_stack(self) -> None:
        """Has a rank write it to its log."""
        self._signal(signal.SIGUSR2)

    def end(self) -> str:
        """Gives its log."""
        return redact(self._finish(0).log)

    def leave(self) -> None:
        """Lets it clear up. The inspection has judged that once, so a failure here costs nothing."""
        if not self._finished:
            self.resume()
            with contextlib.suppress(Failure):
                self.ask(Leave())

    def _signal(self, number: int) -> None:
        if not self._finished:
            self.server.signal(self.pid, number)

    def _finish(self, grace: float) -> Ending:
        self._finished = True
        ending = self.server.finish(self.pid, grace)
        self.channel.socket.close()
        return ending

    def close(self) -> None:
        if not self._finished:
            self._finish(0)


def _cause_of_death(ending: Ending) -> str:
    status = ending.status
    if ending.flooded:
        return "flooded its output, and was stopped; printing inside a workload is timed too"
    if status == -signal.SIGKILL:
        return "killed by SIGKILL, most likely for running out of memory"
    if status is not None and status < 0:
        name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
        return f"crashed with {name} ({signal.strsignal(-status)})"
    return "closed its channel to bench-ci" if status is None else f"exited with code {status} before it had finished"

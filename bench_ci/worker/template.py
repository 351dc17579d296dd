"""A worker that has imported a benchmark file, and serves as the fork server of that file's cases."""

import contextlib
import ctypes
import os
import random
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from bench_ci.protocol import encode
from bench_ci.worker import compiler, linux
from bench_ci.worker.measure import memory
from bench_ci.worker.server import ForkServer

_OMP_PAUSE_HARD = 2
_STATELESS = {"/dev/null", "/dev/urandom"}
_TRIAL_SECONDS = 10


class Template:
    """Made before the import. Forks must find all as if they had imported the file themselves."""

    def __init__(self, look_at_imports: Callable[[], object]) -> None:
        """`look_at_imports` does once what each fork would."""
        self._look_at_imports = look_at_imports
        self._threads, self._files = set(linux.threads()), linux.shared_files() | _STATELESS
        self._temporary: list[str] = []
        self._importing = contextlib.ExitStack()
        # As the workers that record outputs do, so that a module's `torch.empty` is the same on both sides.
        self._importing.enter_context(linux.marking_fresh_memory())
        self._note("mkdtemp", lambda folder: folder)
        self._note("_mkstemp_inner", lambda opened: opened[1])

    def _note(self, name: str, path_of: Callable[[Any], str]) -> None:
        """Keeps the paths that this function of `tempfile` makes."""
        make = getattr(tempfile, name)

        def noted(*args: Any, **kwargs: Any) -> Any:
            self._temporary.append(path_of(made := make(*args, **kwargs)))
            return made

        setattr(tempfile, name, noted)
        self._importing.callback(setattr, tempfile, name, make)

    def allow_what_is_open(self) -> None:
        """For pytest's own files and folders."""
        self._files |= linux.shared_files()
        self._temporary.clear()

    def serve(self, channel: socket.socket, serve_fork: Callable[[socket.socket], None]) -> bool:
        """Returns False at once where a fork is unsafe. Else it answers True, and forks until the channel closes."""
        self._importing.close()
        state = random.getstate()
        if not self._can_fork():
            return False

        def as_imported(channel: socket.socket) -> None:
            random.setstate(state)  # Python seeds it anew in every fork
            serve_fork(channel)

        self._look_at_imports()
        memory.freeze_all_but_tensors()
        channel.sendall(encode(True))
        ForkServer(channel, as_imported).run()
        return True

    def _can_fork(self) -> bool:
        """Forks would share open or temporary files and subprocesses, and would lack the threads."""
        shares = linux.shared_files() - self._files or any(Path(one).exists() for one in self._temporary)
        if not self._threads or shares or linux.has_children() or compiler.graphs_compiled():
            return False
        # OpenMP starts its pool again when it is next needed. OpenBLAS ends its own at a fork.
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).omp_pause_resource_all(_OMP_PAUSE_HARD)
        _works_in_a_fork(lambda: None)
        for _ in range(10):
            if set(linux.threads()) <= self._threads:
                return _works_in_a_fork(_use_the_pools)
            time.sleep(0.005)
        return False


def _use_the_pools() -> None:
    """Not every unsafe state has a thread to show for it."""
    torch.ones(2**16, device="cpu", requires_grad=True).sum().backward()


def _works_in_a_fork(trial: Callable[[], None]) -> bool:
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_TRIAL_SECONDS)
            with torch.enable_grad():
                trial()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0

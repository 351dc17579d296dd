"""The fork server: it imports torch once, forks each worker, and clears up after it.

It runs no torch operation and none of the user's code, since a fork may be unsafe after either.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from bench_ci.protocol import End, Ending, Fork, Signal, decode, encode
from bench_ci.worker import linux

LOG_TAIL = 4000
FLOOD_LIMIT = 32 * 2**20


@dataclass
class Worker:
    pid: int
    output: int
    lasting: bool
    open: bool = True
    tail: bytes = b""
    written: int = 0

    def read(self) -> None:
        chunk = os.read(self.output, 2**16)
        self.open = bool(chunk)
        self.tail = (self.tail + chunk)[-LOG_TAIL:]
        self.written += len(chunk)
        if self.written > FLOOD_LIMIT:
            self.kill()

    def exited(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def kill(self) -> None:
        for send in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                send(self.pid, signal.SIGKILL)


class ForkServer:
    def __init__(self, control: socket.socket, serve_fork: Callable[[socket.socket], None]) -> None:
        self.control, self.serve_fork = control, serve_fork
        self.workers: dict[int, Worker] = {}

    def run(self) -> None:
        """Returns when the controller hangs up, however it ended."""
        linux.adopt_orphans()
        try:
            with contextlib.suppress(ConnectionError):
                self.serve()
        finally:
            for worker in self.workers.values():
                worker.kill()
            self.workers.clear()
            self.sweep()

    def serve(self) -> None:
        while True:
            outputs = {worker.output: worker for worker in self.workers.values() if worker.open}
            ready, _, _ = select.select([self.control.fileno(), *outputs], [], [], 0.5)
            for descriptor in set(ready) & outputs.keys():
                outputs[descriptor].read()
            # What a dead worker started may hold its channel open, and the controller would wait for ever.
            for worker in self.workers.values():
                if worker.exited():
                    worker.kill()
            if self.control.fileno() in ready:
                message, descriptors, _, _ = socket.recv_fds(self.control, 4096, 1)
                if not message:
                    return
                match decode(message):
                    case Fork(lasting):
                        self.reply(self.start(descriptors[0], lasting))
                    case End(pid, grace):
                        self.reply(self.finish(pid, grace))
                    case Signal(pid, number):
                        with contextlib.suppress(ProcessLookupError):
                            os.killpg(pid, number)
                        self.reply(None)

    def reply(self, value: object) -> None:
        self.control.sendall(encode(value))

    def start(self, channel: int, lasting: bool) -> int:
        reading, writing = os.pipe()
        pid = os.fork()
        if pid == 0:
            self.control.close()
            for descriptor in (reading, *(worker.output for worker in self.workers.values())):
                os.close(descriptor)
            _be_worker(channel, writing, self.serve_fork)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        os.close(writing)
        os.close(channel)
        self.workers[pid] = Worker(pid, reading, lasting)
        return pid

    def finish(self, pid: int, grace: float) -> Ending:
        worker = self.workers.pop(pid)
        deadline = time.monotonic() + grace
        while not worker.exited() and time.monotonic() < deadline:
            time.sleep(0.002)
        by_itself = worker.exited()
        worker.kill()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if all(other.lasting for other in self.workers.values()):
            self.sweep()
        while worker.open and worker.written <= FLOOD_LIMIT and select.select([worker.output], [], [], 0)[0]:
            worker.read()
        os.close(worker.output)
        return Ending(status if by_itself else None, worker.tail.decode(errors="replace"), worker.written > FLOOD_LIMIT)

    def sweep(self) -> None:
        """Ends what past workers left behind, also what left their process group."""
        while linux.has_children() and (strays := set(linux.children()) - self.workers.keys()):
            if not sum(map(_end, strays)):
                return


def _connect(address: str) -> socket.socket:
    if address.isdigit():
        return socket.socket(fileno=int(address))
    control = socket.socket(socket.AF_UNIX)
    control.connect(address)
    return control


def _end(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    except OSError:
        return False
    return True


def _be_worker(channel: int, output: int, serve: Callable[[socket.socket], None]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        linux.die_with_parent()
        linux.be_killed_first()
        # pytest keeps copies of them.
        for descriptor in {1, 2, *linux.copies_of(2)}:
            os.dup2(output, descriptor, inheritable=descriptor <= 2)
        os.close(output)
        os.set_inheritable(channel, False)
        serve(socket.socket(fileno=channel))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def main() -> NoReturn:
    """Arguments: the control socket's descriptor or path, then the modules to import before forking."""
    control = _connect(sys.argv[1])
    preload, sys.argv = sys.argv[2:], sys.argv[:1]
    gc.disable()  # importing makes little garbage, so looking for it only delays each round
    for module in preload:
        importlib.import_module(module)
    server = ForkServer(control, importlib.import_module("bench_ci.worker.handlers").serve)
    # Seeding imports this, which would take a small case longer than building does.
    if "numpy" in sys.modules:
        importlib.import_module("numpy.random")
    # So do saving and loading outputs.
    with contextlib.suppress(ImportError):
        importlib.import_module("torch.utils.serialization")
    # Otherwise each worker's first collection would copy the whole shared heap.
    gc.freeze()
    gc.enable()
    with contextlib.suppress(ConnectionError):
        server.reply("ready")
        server.run()
    # Tearing torch down takes most of a second, and there is nothing to save.
    os._exit(0)

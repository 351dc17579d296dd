"""A fork server inside a container, reached through a socket in a mounted folder."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

from bench_ci.execute.containers.image import Image
from bench_ci.execute.fork_server import SERVER_TIMEOUT, Channel, ForkServer
from bench_ci.execute.topology import Cores
from bench_ci.protocol import Ending, Signal
from bench_ci.util.errors import InputError, ServiceError

SOCKET = "server.socket"
# The engine's account of a death arrives a moment after the death itself.
EVENT_DELAY = 2.0


class ContainerForkServer(ForkServer):
    def __init__(
        self,
        image: Image,
        command: list[str],
        preload: list[str],
        env: dict[str, str],
        root: Path,
        log: Path,
        device: str,
        cores: Cores,
    ) -> None:
        super().__init__(f"{command[0]} in the image {image.name}", log)
        self._image = image
        with contextlib.ExitStack() as undo:
            self._listener = undo.enter_context(_listen(log.parent))
            self._container = image.start([*command, SOCKET, *preload], env, log.parent, root, log, device, cores)
            undo.pop_all()

    @property
    def alive(self) -> bool:
        return not self._container.ended.is_set()

    def _greet(self) -> None:
        deadline = time.monotonic() + SERVER_TIMEOUT
        try:
            self.channel = Channel(self._accept(deadline))
            self.channel.receive(deadline)
        except OSError as error:
            stuck, cause = self.alive and time.monotonic() >= deadline, self._cause_of_end()
            self.close()
            if stuck:
                advice = "; under so low a `memory` it may never load torch" * bool(self._image.access.memory)
                raise InputError(f"{self.python} did not start in {SERVER_TIMEOUT:g} s{advice}") from error
            if self._container.exit_code is None:
                raise ServiceError(f"the Docker engine went away while {self.python} was starting") from error
            if self._container.out_of_memory.is_set() or self._container.exit_code > 128:
                self.log.write_text(f"it {cause}")
            raise

    def _accept(self, deadline: float) -> socket.socket:
        with self._listener:
            while self.alive and time.monotonic() < deadline:
                with contextlib.suppress(TimeoutError):
                    return self._listener.accept()[0]
        raise ConnectionRefusedError

    def signal(self, pid: int, number: int) -> None:
        """The pid means nothing outside the container, so the fork server sends the signal."""
        # A dead fork server shows, with its cause, when the worker's answer is read.
        with contextlib.suppress(OSError):
            self._ask(Signal(pid, number))

    def explain(self, ending: Ending | None) -> Ending:
        if ending is None:
            return Ending(None, cause=self._cause_of_end())
        killed = ending.status == -signal.SIGKILL and not ending.flooded
        if killed and self._container.out_of_memory.wait(EVENT_DELAY):
            self._container.out_of_memory.clear()
            ending.cause = self._image.out_of_memory
        return ending

    def _cause_of_end(self) -> str:
        self._container.ended.wait(EVENT_DELAY)
        if self._container.out_of_memory.is_set():
            return self._image.out_of_memory
        if (code := self._container.exit_code) is None:
            return "lost its container, and the Docker engine does not say why"
        return (
            f"lost its container, which {'was killed' if code == 128 + signal.SIGKILL else f'exited with code {code}'}"
        )

    def close(self) -> None:
        self._listener.close()
        if hasattr(self, "channel"):
            self.channel.socket.close()
        self._container.remove()


def _listen(folder: Path) -> socket.socket:
    (folder / SOCKET).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    # By way of a descriptor, since a socket's path may have only 107 bytes.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        listener.bind(f"/proc/self/fd/{descriptor}/{SOCKET}")
    finally:
        os.close(descriptor)
    listener.listen()
    listener.settimeout(0.05)
    return listener

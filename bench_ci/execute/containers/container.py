"""One container, from its start to its removal."""

import contextlib
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import docker

from bench_ci.execute.containers.engine import ERRORS

LABEL = "bench-ci"
REMOVAL_TIMEOUT = 30.0


class Container:
    """The engine removes it when its command ends, even if we are killed.

    That erases its state too, so its fate is read from the engine's events.
    """

    def __init__(self, engine: docker.APIClient, log: Path, host_options: dict[str, Any], **options: Any) -> None:
        self._engine, self._id = engine, ""
        self._events: Any = None
        self._readers: list[threading.Thread] = []
        self.exit_code: int | None = None
        """None while it runs, and for good if the engine went away."""
        self.ended, self.out_of_memory = threading.Event(), threading.Event()
        try:
            # On a thread, so that an interrupt cannot cut off the answer that names the new container.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self._start, log, host_options, options).result()
        except BaseException:
            self.remove()
            raise

    def _start(self, log: Path, host_options: dict[str, Any], options: dict[str, Any]) -> None:
        host = self._engine.create_host_config(auto_remove=True, **host_options)
        self._id = self._engine.create_container(
            host_config=host, labels=[LABEL], healthcheck={"test": ["NONE"]}, **options
        )["Id"]
        self._events = self._engine.events(filters={"container": self._id}, decode=True)
        self._read(self._follow, self._events)
        self._read(_copy, self._engine.attach(self._id, stream=True), log)
        self._engine.start(self._id)

    def _read(self, reader: Any, *arguments: Any) -> None:
        self._readers.append(threading.Thread(target=reader, args=arguments, daemon=True))
        self._readers[-1].start()

    def _follow(self, events: Iterable[dict[str, Any]]) -> None:
        # A broken stream means a lost engine, which `ended` without an exit code reports.
        with contextlib.suppress(*ERRORS, OSError):
            for event in events:
                if event["Action"] == "oom":
                    self.out_of_memory.set()
                elif event["Action"] == "die":
                    self.exit_code = int(event["Actor"]["Attributes"]["exitCode"])
                    self.ended.set()
                elif event["Action"] == "destroy":
                    break
        self.ended.set()

    def remove(self) -> None:
        """Returns once it is gone and its log is whole, so that clearing up disturbs no timing."""
        if self._id:
            # It may be removing itself already.
            with contextlib.suppress(*ERRORS):
                self._engine.remove_container(self._id, force=True, v=True)
        while self._readers:
            self._readers.pop().join(REMOVAL_TIMEOUT)
        if self._events:
            with contextlib.suppress(*ERRORS, OSError, AttributeError):
                self._events.close()
        self._id, self._events = "", None


def _copy(output: Iterable[bytes], log: Path) -> None:
    with log.open("wb", buffering=0) as file, contextlib.suppress(*ERRORS, OSError):
        file.writelines(output)

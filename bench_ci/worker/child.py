"""Answers the controller's requests, one JSON line each way, on a channel of its own."""

import faulthandler
import json
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Any

from bench_ci.worker import background, compiler, devices, discovery, imports, linux
from bench_ci.worker.errors import CaseError, Skip, describe
from bench_ci.worker.probes import Probes
from bench_ci.worker.session import Session


class Tasks:
    """Each public method is a request. `enter` comes first, and `build` before those about a case."""

    def enter(
        self,
        *,
        root: str,
        paths: list[str],
        off_limits: list[str],
        cache: str,
        device: str,
        xla: bool,
        threads: int,
        cores: list[int],
        memory_node: int | None,
        allocator: str,
        toolchain: dict[str, bool],
    ) -> None:
        if allocator != "default" and not linux.has_loaded(f"lib{allocator}"):
            raise CaseError(f"the allocator {allocator} could not be loaded; install its shared library")
        os.chdir(root)
        if memory_node is not None:
            linux.bind_memory(memory_node)
            linux.pin(cores)
        self.checkout = imports.Checkout(Path(root), paths, [Path(path) for path in off_limits])
        compiler.use_cache(cache)
        self.cores, self.toolchain = cores, toolchain
        self.device = devices.open_device(device, xla, threads)
        self.asynchronous = xla or self.device.kind != "cpu"

    def describe(self) -> dict[str, Any]:
        return self.device.describe()

    def discover(self, file: str, backends: list[str]) -> dict[str, Any]:
        return discovery.survey(file, backends)

    def prepare_compiler(self, wrappers: list[str]) -> dict[str, bool]:
        return compiler.prepare_toolchain(self.device, wrappers)

    def build(self, **case: Any) -> None:
        compiler.recall_toolchain(self.toolchain)
        self.session = Session(self.device, **case)

    def check(self, **options: Any) -> dict[str, Any]:
        return self.session.check(**options) | {"imported": self.checkout.imported(self.session.file)}

    def first_call(self) -> float:
        return self.session.first_call()

    def warm_up(self, **options: Any) -> dict[str, Any]:
        linux.pin(self.cores)
        return self.session.warm_up(**options)

    def turn(self, calls: int, reference: bool = False) -> float:
        seconds = self.session.turn(calls, reference)
        # Straight after the calls, since a thread that they started may soon be gone.
        self.asynchronous = self.asynchronous or background.has_other_threads(len(self.cores))
        return seconds

    def turn_after_lead_in(self, calls: int) -> tuple[float, float]:
        """One call wins back the caches from whoever ran before. Gives its time, and that of the turn."""
        return self.session.turn(1, False), self.turn(calls)

    def works_between_calls(self) -> bool:
        return self.asynchronous or background.has_subprocesses()

    def state(self) -> dict[str, Any]:
        return self.device.state()

    def profile(self, calls: int) -> dict[str, tuple[float, float]]:
        return self.session.profile(calls)

    def start_probes(self) -> None:
        linux.pin(self.cores)
        self.probes = Probes(self.device)

    def probe(self, dtype: str, tf32: bool) -> dict[str, float]:
        return self.probes.measure(dtype, tf32)


def serve(channel: socket.socket) -> None:
    faulthandler.enable()
    tasks, reply, failed = Tasks(), "", False
    for line in channel.makefile("rb"):
        # Requests are sent ahead, and those behind a failed one would only add misleading errors to the log.
        if not failed:
            reply, failed = _answer(tasks, json.loads(line))
        channel.sendall(reply.encode() + b"\n")


def _answer(tasks: Tasks, request: dict[str, Any]) -> tuple[str, bool]:
    try:
        return json.dumps({"value": getattr(tasks, request.pop("task"))(**request)}, allow_nan=False), False
    except Skip as skip:
        return json.dumps({"skip": str(skip)}), True
    except BaseException as error:
        if not isinstance(error, CaseError | MemoryError):
            traceback.print_exc(file=sys.__stderr__)
        return json.dumps({"error": describe(error)}), True

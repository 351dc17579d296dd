"""Answers the controller's requests, one JSON line each way, on a channel of its own."""

import contextlib
import faulthandler
import json
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_ci.worker import building, compiler, devices, discovery, imports, linux, pytest
from bench_ci.worker.accuracy import against_base
from bench_ci.worker.errors import CaseError, Skip, describe, log
from bench_ci.worker.measure.probes import Probes
from bench_ci.worker.measure.threads import Threads
from bench_ci.worker.session import Session


class Tasks:
    """Each public method is a request. `enter` comes first, and `build` before those about a case."""

    def __init__(self, exchange: Callable[[Any], dict[str, Any]]) -> None:
        """`exchange` answers the request at hand with a value, and returns the next request."""
        self._exchange = exchange
        self._to_the_end = contextlib.ExitStack()

    def enter(
        self,
        *,
        checkout: str,
        cache: str,
        variables: dict[str, str],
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
        if memory_node is not None:
            linux.bind_memory(memory_node)
            linux.pin(cores)
        self.checkout = imports.Checkout(checkout)
        self.checkout.enter()
        compiler.use_caches(cache, variables)
        self.pytest_scratch = Path(cache).with_name("pytest")
        self.cores, self.toolchain = cores, toolchain
        self.device = devices.open_device(device, xla, threads)
        self.threads = Threads(cores)
        self.asynchronous = xla or self.device.kind != "cpu"

    def describe(self) -> dict[str, Any]:
        return self.device.describe()

    def discover(self, file: str, backends: list[str]) -> dict[str, Any]:
        return discovery.survey(file, backends)

    def discover_tests(self, **options: Any) -> dict[str, Any]:
        pytest.require_pytest()
        from bench_ci.worker.pytest.collecting import Collecting

        return {"benchmarks": Collecting(self.checkout, self.pytest_scratch, **options).survey(), "backends": []}

    def prepare_compiler(self, wrappers: list[str]) -> dict[str, bool]:
        return compiler.prepare_toolchain(self.device, wrappers)

    def build(self, test: dict[str, Any] | None = None, seed: int | None = None, **case: Any) -> dict[str, Any] | None:
        """A pytest test takes further requests from in here, and what comes back answers the last of them."""
        compiler.recall_toolchain(self.toolchain)
        if seed is not None:  # the process records outputs, and times nothing
            building.seed_offset = seed
            self._to_the_end.enter_context(linux.marking_fresh_memory())
        if test is None:
            self._begin(Session(self.device, **case))
            return None
        pytest.require_pytest()
        from bench_ci.worker.pytest.serving import Serving

        return Serving(self.checkout, self.pytest_scratch, self.device, self._converse, test, case).serve()

    def _begin(self, session: Session) -> None:
        self.session = session
        devices.follow_thread_variable(len(self.cores))

    def _converse(self, session: Session) -> tuple[str, Any]:
        self._begin(session)
        task, value = "build", None
        while task not in ("check", "leave"):
            request = self._exchange(value)
            task = request.pop("task")
            value = getattr(self, task)(**request)
        return task, value

    def leave(self) -> None:
        """Lets a pytest test tear down its fixtures."""

    def check(self, **options: Any) -> dict[str, Any]:
        return self.session.check(**options) | {"imported": self.checkout.imported(self.session.file)}

    def check_outputs(self, **options: Any) -> dict[str, Any]:
        return self.session.check_outputs(**options)

    def record_outputs(self, **options: Any) -> None:
        self.session.record_outputs(**options)

    def record_changed_values(self, folder: str) -> None:
        self.session.record_changed_values(folder)

    def compare_outputs(self, files: list[str], tolerance: float) -> dict[str, Any]:
        """Needs no case: base's and head's recordings, and then any that `at_first_sight` asked for."""
        base, head, *later = (against_base.load(Path(file)) for file in files)
        assert base and head
        if not later:
            return against_base.at_first_sight(base, head, tolerance)
        new_base, new_head, truth, again = later
        assert again
        check = against_base.in_the_end((base, head), new_base or base, new_head or head, truth, again, tolerance)
        return {"check": check.as_json()}

    def first_call(self, outputs: str | None = None) -> float:
        return self.session.first_call(outputs)

    def warm_up(self, **options: Any) -> dict[str, Any]:
        linux.pin(self.cores)
        self.threads.spread()
        return self.session.warm_up(**options)

    def turn(self, calls: int, reference: bool = False) -> float:
        return self.session.turn(calls, reference)

    def paired_batch(self, calls: int, lead_in: bool = False) -> dict[str, float]:
        report = self.session.paired_batch(calls, lead_in, self.threads)
        # Straight after the calls, since a thread that they started may soon be gone.
        self.asynchronous = self.asynchronous or not self.threads.are_torch_s()
        return report | {"alone": not self.asynchronous}

    def leaked(self) -> int:
        return self.session.leaked()

    def finish(self, **options: Any) -> dict[str, Any]:
        report = self.session.finish(**options)
        self.checkout.imported(self.session.file)  # late calls may have loaded more
        return report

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
    lines = channel.makefile("rb")

    def exchange(value: Any) -> dict[str, Any]:
        channel.sendall(json.dumps({"value": value}, allow_nan=False).encode() + b"\n")
        request: dict[str, Any] = json.loads(lines.readline() or b'{"task": "leave"}')
        return request

    tasks, reply, failed = Tasks(exchange), "", False
    for line in lines:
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
            log(error)
        return json.dumps({"error": describe(error)}), True

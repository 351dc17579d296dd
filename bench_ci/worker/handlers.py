"""A worker's answer to each request of the protocol."""

import contextlib
import faulthandler
import os
import signal
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from bench_ci import protocol
from bench_ci.protocol import Failed, Reply, Request, decode, encode
from bench_ci.worker import building, compiler, devices, discovery, imports, linux, pytest, ranks
from bench_ci.worker.accuracy import against_base
from bench_ci.worker.devices import gpus
from bench_ci.worker.errors import CaseError, Skip, describe, log
from bench_ci.worker.measure import collectives, explaining
from bench_ci.worker.measure.probes import Probes
from bench_ci.worker.measure.threads import Threads
from bench_ci.worker.session import Session
from bench_ci.worker.template import Template
from bench_ci.worker.workload_session import WorkloadSession

if TYPE_CHECKING:
    from bench_ci.worker.pytest.serving import Serving

_HANDLERS: dict[type, Callable[[Any, Any], object]] = {}


def handles(kind: type[Request[Reply]]) -> Callable[[Callable[[Any, Any], Reply]], None]:
    """Has mypy hold a handler to its request's reply."""
    return lambda handler: _HANDLERS.__setitem__(kind, handler)


class Handlers:
    def __init__(self) -> None:
        self._preloaded = False
        self._collected: Serving | None = None
        self._to_the_end = contextlib.ExitStack()
        self._probes: Probes | None = None

    def serve(self, channel: socket.socket) -> None:
        faulthandler.enable(2)
        self._channel, self._lines, failure = channel, channel.makefile("rb"), b""
        for line in self._lines:
            request = decode(line)
            try:
                # Requests are sent ahead, and those behind a failed one would only add misleading errors to the log.
                reply = failure or encode(None if isinstance(request, protocol.Leave) else self.answer(request))
            except Skip as skip:
                reply = failure = encode(Failed(str(skip), skipped=True))
            except BaseException as error:
                if not isinstance(error, CaseError | MemoryError):
                    log(error)
                reply = failure = encode(Failed(collectives.mismatch(error) or describe(error)))
            channel.sendall(reply)

    def _exchange(self, reply: object) -> object:
        """Sends the reply to the request at hand, and returns the next request."""
        self._channel.sendall(encode(reply))
        return decode(self._lines.readline() or encode(protocol.Leave()))

    def answer(self, request: object) -> object:
        return _HANDLERS[type(request)](self, request)

    @handles(protocol.Enter)
    def enter(self, request: protocol.Enter) -> None:
        if request.allocator != "default" and not linux.has_loaded(f"lib{request.allocator}"):
            raise CaseError(f"the allocator {request.allocator} could not be loaded; install its shared library")
        if request.memory_node is not None:
            linux.bind_memory(request.memory_node)
            linux.pin(request.cores)
        if not self._preloaded:
            self.checkout = imports.Checkout(str(request.checkout))
            self.checkout.enter()
        compiler.use_caches(request.cache, request.variables)
        self.pytest_scratch = request.cache.with_name("pytest")
        self.cores, self.toolchain = request.cores, request.toolchain
        # The import may have chosen a number of its own.
        threads = torch.get_num_threads() if self._preloaded else len(request.cores)
        if request.rank:
            ranks.take_device(request.rank, request.device)
        self.device = devices.open_device(request.device, request.xla, threads)
        if request.rank:
            faulthandler.register(signal.SIGUSR2, 2)  # by which the controller asks where a rank hangs
            ranks.join(request.rank, self.device.torch)
        self.fell_back = request.device == "auto" and self.device.kind == "cpu"
        self.threads = Threads(request.cores)
        self.asynchronous = request.xla or self.device.kind != "cpu" or ranks.joined()

    @handles(protocol.Describe)
    def describe(self, _: protocol.Describe) -> protocol.Description:
        if self.fell_back:
            gpus.require_none_unused()
        return self.device.describe()

    @handles(protocol.Probe)
    def probe(self, request: protocol.Probe) -> protocol.Rates:
        if not self._probes:
            linux.pin(self.cores)
            self._probes = Probes(self.device)
        return self._probes.measure(request)

    @handles(protocol.PrepareCompiler)
    def prepare_compiler(self, request: protocol.PrepareCompiler) -> dict[str, bool]:
        return compiler.prepare_toolchain(self.device, request.wrappers, self.toolchain)

    @handles(protocol.Discover)
    def discover(self, request: protocol.Discover) -> list[protocol.Benchmark]:
        return discovery.survey(request.file)

    @handles(protocol.DiscoverTests)
    def discover_tests(self, request: protocol.DiscoverTests) -> list[list[protocol.Benchmark] | None]:
        pytest.require_pytest()
        from bench_ci.worker.pytest.collecting import Collecting

        return Collecting(self.checkout, self.pytest_scratch, request).survey()

    @handles(protocol.ListBackends)
    def list_backends(self, _: protocol.ListBackends) -> list[str]:
        return compiler.backend_names()

    @handles(protocol.Preload)
    def preload(self, request: protocol.Preload) -> bool:
        template, self._preloaded = Template(lambda: self.checkout.imported(request.file)), True
        if request.test is None:
            building.seed()
            for definition in discovery.load(request.file):
                for name, values in (*definition.params.items(), *definition.full_params.items()):
                    discovery.by_label(name, values)
            served = template.serve(self._channel, self.serve)
        else:
            pytest.require_pytest()
            from bench_ci.worker.pytest.preloading import Preloaded

            self._collected = Preloaded(self.checkout, self.pytest_scratch, request.file, request.test)
            served = self._collected.preload(template, request.fixtures, self._channel, self.serve)
        if served:
            os._exit(0)
        return False

    @handles(protocol.Build)
    def build(self, request: protocol.Build) -> object:
        """A pytest test takes further requests from in here, and what comes back answers the last of them."""
        compiler.recall_toolchain(self.toolchain)
        if request.seed is not None:
            building.seed_offset = request.seed
            self._to_the_end.enter_context(linux.marking_fresh_memory())
        if request.test is None:
            self._begin(WorkloadSession(self.device, request))
            return None
        pytest.require_pytest()
        from bench_ci.worker.pytest.serving import Serving

        serving = self._collected or Serving(self.checkout, self.pytest_scratch, request.file, request.test)
        return serving.serve(self.device, self._converse, request)

    def _begin(self, session: Session) -> None:
        self.session = session
        devices.follow_thread_variable(len(self.cores))

    def _converse(self, session: Session) -> protocol.Inspection | None:
        self._begin(session)
        reply = None
        while not isinstance(request := self._exchange(reply), protocol.Leave):
            if isinstance(reply := self.answer(request), protocol.Inspection):
                return reply
        return None

    @handles(protocol.Inspect)
    def inspect(self, request: protocol.Inspect) -> protocol.Inspection:
        inspection = self.session.inspect(request.first, self.checkout)
        inspection.imported = self.checkout.imported(self.session.step.file)
        return inspection

    @handles(protocol.CheckOutputs)
    def check_outputs(self, request: protocol.CheckOutputs) -> protocol.Outputs:
        return self.session.check_outputs(request.folder, request.save)

    @handles(protocol.RecordChangedValues)
    def record_changed_values(self, request: protocol.RecordChangedValues) -> None:
        self.session.timed_outputs(request.folder).save_changed_values()

    @handles(protocol.RecordOutputs)
    def record_outputs(self, request: protocol.RecordOutputs) -> None:
        self.session.record_outputs(request)

    @handles(protocol.CompareOutputs)
    def compare_outputs(self, request: protocol.CompareOutputs) -> protocol.Check | protocol.Mismatch:
        return against_base.compare(request.files, request.tolerance)

    @handles(protocol.Discard)
    def discard(self, request: protocol.Discard) -> None:
        for file in request.files:
            file.unlink(missing_ok=True)

    @handles(protocol.MatchCollectives)
    def match_collectives(self, _: protocol.MatchCollectives) -> None:
        collectives.require_matching(self.session.step)

    @handles(protocol.FirstCall)
    def first_call(self, request: protocol.FirstCall) -> float:
        return self.session.first_call(request.expected)

    @handles(protocol.WarmUp)
    def warm_up(self, request: protocol.WarmUp) -> protocol.Warm:
        linux.pin(self.cores)
        self.threads.spread()
        return self.session.warm_up(request.at_least, request.reference)

    @handles(protocol.Batch)
    def batch(self, request: protocol.Batch) -> float:
        return self.session.batch(request.calls, request.reference)

    @handles(protocol.PairedBatch)
    def paired_batch(self, request: protocol.PairedBatch) -> protocol.Timing:
        ranks.calm_gloo()
        timing = self.session.paired_batch(request.calls, request.warm_up, self.threads)
        # Straight after the calls, since a thread that they started may soon be gone.
        self.asynchronous = self.asynchronous or not self.threads.are_torch_s()
        timing.alone = not self.asynchronous
        return timing

    @handles(protocol.TimeCalls)
    def time_calls(self, request: protocol.TimeCalls) -> list[float]:
        return self.session.time_calls(request.calls, None if self.asynchronous else self.threads)

    @handles(protocol.ReadMetrics)
    def read_metrics(self, request: protocol.ReadMetrics) -> dict[str, protocol.OwnMetric]:
        return self.session.read_metrics(request.seed)

    @handles(protocol.DeviceTime)
    def device_time(self, request: protocol.DeviceTime) -> float | None:
        return self.session.device_time(request.calls)

    @handles(protocol.TimeOutsideCollectives)
    def time_outside_collectives(self, request: protocol.TimeOutsideCollectives) -> list[float]:
        return [collectives.time_outside(self.session.step, request.calls)]

    @handles(protocol.ReadLeak)
    def read_leak(self, _: protocol.ReadLeak) -> int:
        return self.session.leak.since_last()

    @handles(protocol.Profile)
    def profile(self, request: protocol.Profile) -> protocol.Operators:
        return explaining.operators(self.session.timer, request.calls, self.device)

    @handles(protocol.FindSites)
    def find_sites(self, _: protocol.FindSites) -> dict[str, list[protocol.Site]]:
        return explaining.sites(self.session.step, self.checkout.origins.own)

    @handles(protocol.WriteTrace)
    def write_trace(self, request: protocol.WriteTrace) -> None:
        explaining.write_trace(self.session.step, request.file)

    @handles(protocol.Finish)
    def finish(self, request: protocol.Finish) -> protocol.Finished:
        finished = self.session.finish(request.after, request.repeats)
        self.checkout.imported(self.session.step.file)  # late calls may have loaded more
        return finished


def serve(channel: socket.socket) -> None:
    Handlers().serve(channel)

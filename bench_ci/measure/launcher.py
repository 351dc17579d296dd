"""Starts the worker for a case, or for a question that comes before measuring, on the right device and cores."""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterator
from pathlib import Path

from bench_ci import __version__, protocol
from bench_ci.execute import topology, torchrun
from bench_ci.execute.fork_server import Failure, ForkServer, Worker
from bench_ci.execute.ranks import LocalRank, Member, RankGroup
from bench_ci.execute.side import COMPILER, Launch, Side
from bench_ci.measure.request import Request
from bench_ci.plan.cases import Planned
from bench_ci.plan.support import TORCH_TPU_BACKENDS, XLA_BACKENDS, is_compiled
from bench_ci.plan.what import What
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError
from bench_ci.util.grouping import grouped
from bench_ci.util.progress import Say

DEFAULT_TIMEOUT = 600.0


class Launcher:
    def __init__(self, what: What, request: Request) -> None:
        self._what, self._request, self._torchrun = what, request, torchrun.current()
        self._matched: set[tuple[Path, str]] = set()
        self.topology = topology.read_topology(topology.allowed_cpus())

    def cores(self, threads: object) -> topology.Cores | None:
        return topology.choose_cores(
            self.topology, threads if isinstance(threads, int) else None, self._what.runner.pin
        )

    def timeout(self, planned: Planned | None = None) -> float:
        return self._request.timeout or (planned and planned.options.timeout) or DEFAULT_TIMEOUT

    def survey_launch(self) -> Launch:
        """For the questions before measuring. Like the cases' own where possible, so that its fork server can stay."""
        cores = self.cores(self._request.axes.get("threads", ["all"])[0]) or self.cores("all")
        assert cores
        device = "cpu" if self._what.device == "tpu" else self._what.device
        return Launch(device, cores, env=tuple(self._what.runner.env.items()))

    def launch(self, planned: Planned) -> Launch:
        settings, local_ranks = planned.settings, self._local_ranks(planned)
        cores = self._cores_of_ranks(planned) if local_ranks else self.cores(settings.threads)
        if not cores:  # its ranks do not fit, which `_require_devices` reports
            cores, local_ranks = self.cores("all"), 0
        assert cores
        xla, env = settings.backend in XLA_BACKENDS, tuple(planned.options.env.items())
        compiler = len(COMPILER) if is_compiled(settings) else int(planned.imports_compiler)
        return Launch(self._what.device, cores, xla, settings.allocator, env, compiler, local_ranks)

    def _local_ranks(self, planned: Planned) -> int:
        ranks = planned.settings.ranks if planned.benchmark.ranks else 0
        return min(ranks, self._torchrun.local_count) if self._torchrun else ranks

    def _cores_of_ranks(self, planned: Planned) -> topology.Cores | None:
        threads = planned.settings.threads if isinstance(planned.settings.threads, int) else None
        return topology.choose_cores_for_ranks(
            self.topology, threads, self._local_ranks(planned), self._what.runner.pin
        )

    def machines(self, planned: Planned) -> int:
        return -(-planned.settings.ranks // (self._local_ranks(planned) or 1))

    def grouped(self, cases: list[Planned], compiling: bool = False) -> list[tuple[Launch, list[Planned]]]:
        """Cases that can share a fork server. `compiling` says that some have been seen to compile their own code."""
        groups = []
        for launch, members in grouped(cases, self.launch).items():
            compiler = max(compiling * len(COMPILER), *(self.launch(one).compiler for one in members))
            groups.append((dataclasses.replace(launch, compiler=compiler), members))
        return groups

    def _survey(self, side: Side, launch: Launch, request: protocol.Request[protocol.Reply]) -> protocol.Reply:
        with side.worker(launch, max(self.timeout(), DEFAULT_TIMEOUT)) as worker:
            try:
                return worker.ask(request)
            except Failure as failure:
                raise InputError(failure.reason) from failure

    def describe(self, side: Side, cases: list[Planned]) -> protocol.Description:
        backends = {one.settings.backend for one in cases}
        by_default = self._what.device == "tpu" and backends.isdisjoint(TORCH_TPU_BACKENDS)
        xla = by_default or not backends.isdisjoint(XLA_BACKENDS)
        launch = dataclasses.replace(self.survey_launch(), device=self._what.device, xla=xla)
        described = self._survey(side, launch, protocol.Describe())
        described.software |= {"bench_ci": __version__} | (side.image.software if side.image else {})
        described.software = side.versions | described.software
        described.machine |= {"cpu_quota": self.topology.quota, "pinned": self._what.runner.pin}
        return described

    def prepare_compiler(self, side: Side, cases: list[Planned], say: Say) -> None:
        """Each wrapper has a worker of its own, so that one which fails, or crashes, costs only its own cases."""
        if wrappers := grouped(filter(_wrapper, cases), _wrapper):
            say("preparing the compiler")
        for wrapper, (first, *_) in wrappers.items():
            try:
                with side.worker(self.launch(first), max(self.timeout(), DEFAULT_TIMEOUT)) as worker:
                    side.toolchain = worker.ask(protocol.PrepareCompiler([wrapper]))
            except Failure as failure:
                side.broken_wrappers[wrapper] = failure

    @contextlib.contextmanager
    def case_worker(
        self,
        side: Side,
        launch: Launch,
        planned: Planned,
        template: ForkServer | None = None,
        build: int = 0,
        seed: int | None = None,
    ) -> Iterator[Worker]:
        """One that is building the case. Each `build` of a case has a compiler cache of its own."""
        if broken := side.broken_wrappers.get(_wrapper(planned)):
            raise Failure(broken.reason, broken.log)
        benchmark, options = planned.benchmark, planned.options
        file, compile = side.locate(benchmark.file), options.compile.model_dump(exclude_none=True)
        case = protocol.Build(
            file,
            benchmark.name,
            planned.settings.for_worker(),
            planned.params,
            compile,
            options.tolerance,
            benchmark.test,
            seed,
        )
        cache = f"{digest(planned.case.id)}-{build}"
        if benchmark.ranks:
            self._match_collectives(side, launch, planned, case)
            with self.worker(side, launch, planned, cache) as ranks:
                ranks.send(case)
                yield ranks
            return
        # A template has imported the file under the usual seed.
        with side.worker(launch, self.timeout(planned), cache, None if seed else template) as worker:
            worker.send(case)
            # A test's fixtures may hold files or servers, so they are torn down even when the other side fails.
            leave = worker.leave if benchmark.test else lambda: None
            try:
                yield worker
            except Failure:
                leave()
                raise
            leave()

    @contextlib.contextmanager
    def worker(
        self, side: Side, launch: Launch, planned: Planned, cache: str = "shared", verifies: bool = False
    ) -> Iterator[Worker]:
        """One that has built nothing yet, on each of the case's ranks."""
        if not planned.benchmark.ranks:
            with side.worker(launch, self.timeout(planned), cache) as worker:
                yield worker
            return
        self._require_devices(side, launch, planned)
        peers, count, meeting = self._torchrun, planned.settings.ranks, side.scratch / f"store-{uuid.uuid4().hex}"
        first = protocol.Rank(0, count, 0, launch.local_ranks, str(meeting), verifies)
        if peers:
            first = dataclasses.replace(first, agent=peers.agent, port=peers.port)
        with contextlib.ExitStack() as stack:
            stack.callback(meeting.unlink, missing_ok=True)
            members: list[Member] = []
            for index in range(count):
                rank = dataclasses.replace(first, index=index, local=index)
                if peers and index:
                    start = protocol.StartRank(
                        side.scratch.name,
                        planned.case.id,
                        planned.benchmark.definition,
                        side.hash_seed,
                        side.own_files,
                        cache,
                        rank,
                        side.scratch.parent,
                        side.repository,
                    )
                    members.append(torchrun.RemoteRank(peers, start, self.timeout(planned)))
                else:
                    members.append(self.local_rank(side, launch, planned, cache, rank))
                stack.callback(members[-1].close)
            yield RankGroup(members, self.timeout(planned))

    def local_rank(self, side: Side, launch: Launch, planned: Planned, cache: str, rank: protocol.Rank) -> LocalRank:
        if self._torchrun:
            self._require_devices(side, launch, planned)
            rank = dataclasses.replace(rank, local=self._torchrun.local, local_count=launch.local_ranks)
        return LocalRank(side.fork(launch, self.timeout(planned), cache, rank=rank), rank.index, side.scratch.parent)

    def _require_devices(self, side: Side, launch: Launch, planned: Planned) -> None:
        """A skip would pass, and nobody would notice that the job which matters most is never measured."""
        count, advice = planned.settings.ranks, "choose a number with --ranks, or exclude the case for this runner"
        if launch.xla or launch.device == "tpu":
            raise Failure("several ranks run on CPUs and GPUs, and not under XLA or on a TPU; exclude the case there")
        if self._torchrun and side.image:
            raise Failure("under torchrun, ranks cannot run in --image; start torchrun inside the container instead")
        if self._torchrun and self._torchrun.count < count:
            raise Failure(f"needs {count} ranks, and torchrun has started {self._torchrun.count}; {advice}")
        if not launch.local_ranks:
            each = planned.settings.threads if isinstance(planned.settings.threads, int) else 1
            needed = each * self._local_ranks(planned)
            raise Failure(f"needs {needed} cores for its ranks, and this machine allows fewer; {advice}")

    def _match_collectives(self, side: Side, launch: Launch, planned: Planned, case: protocol.Build) -> None:
        """Once. Collectives that differ would hang until the timeout, or mix up each other's data."""
        if (key := (side.scratch, planned.case.id)) in self._matched:
            return
        with self.worker(side, launch, planned, "matching", verifies=True) as ranks:
            ranks.send(
                dataclasses.replace(case, settings=dataclasses.replace(case.settings, backend="eager"), compile={})
            )
            try:
                ranks.ask(protocol.MatchCollectives())
            except Failure as failure:
                # torch cannot verify every collective. Any real fault recurs in the next worker.
                if failure.reason.startswith((protocol.MISMATCH, "timed out")):
                    raise
        self._matched.add(key)

    def outputs_folder(self, side: Side, planned: Planned) -> Path | None:
        """None for a case whose outputs are not to be checked."""
        checked = self._request.accuracy and planned.checks_accuracy
        return side.scratch / "outputs" / digest(planned.case.id) if checked else None


def _wrapper(planned: Planned) -> str:
    """Empty for a case that does not use Inductor."""
    return planned.settings.wrapper if planned.settings.backend == "inductor" else ""

"""Everything that comes before measuring: the device, the benchmarks, the cases of this shard and their launches."""

import contextlib
import dataclasses
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench_ci import __version__
from bench_ci.execute import provenance, topology
from bench_ci.execute.bundle import write_bundle
from bench_ci.execute.fork_server import Failure, Worker
from bench_ci.execute.prepare import own_code
from bench_ci.execute.repository import top_level
from bench_ci.execute.side import Launch, Side
from bench_ci.measure.discovery import asked_backends, discover_all, files_of
from bench_ci.measure.policy_review import Review, review
from bench_ci.measure.request import DEFAULT_PYTHON, NO_IMAGE, Request, Say
from bench_ci.model.base import legible
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Results, Revision
from bench_ci.plan import what as whats
from bench_ci.plan.cases import Benchmark, Choices, Planned, PytestTest
from bench_ci.plan.durations import recorded_durations
from bench_ci.plan.shards import take_shard
from bench_ci.plan.support import XLA_BACKENDS
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError
from bench_ci.util.scratch import leave_awkward_temporary_folder, scratch_folder
from bench_ci.util.secrets import HIDDEN, is_secret

DEFAULT_TIMEOUT = 600.0


class RunContext(contextlib.ExitStack):
    """Owns the scratch folder and the workers; leaving it removes them."""

    def __init__(self, request: Request, say: Say) -> None:
        super().__init__()
        self.request, self.say = request, say
        self.what = whats.resolve(request.what, request.runner, request.device, request.labels)
        runner = self.what.runner
        self.image = request.image or (runner and runner.image) or NO_IMAGE
        self.device = request.device or (runner.device if runner else "auto")
        self.pin = request.pin or bool(runner and runner.pin)
        self.env = runner.env if runner else {}
        self.setups = [request.setup] if request.setup else self.what.setups
        self.topology = topology.read_topology(topology.allowed_cpus())
        own = [one.path for one in self.what.selections if not one.built_in]
        folders = [path if path.is_dir() else path.parent for path in own]
        self.git_root = next(filter(None, map(top_level, [*folders[:1], Path.cwd()])), None)
        self.repository = self.git_root or Path.cwd().resolve()
        if remark := leave_awkward_temporary_folder():
            say(remark)
        with contextlib.ExitStack() as until_ready:
            self.scratch = until_ready.enter_context(scratch_folder())
            self.bundle = write_bundle(self.scratch / "handover")
            self.enter_context(until_ready.pop_all())
        self._runs_pytest = any(one.is_for_pytest(file) for one in self.what.selections for file in files_of(None, one))
        self.cases: list[Planned] = []
        self.unreadable: dict[Path, Failure] = {}
        """Benchmark files that could not be imported, beside others that could."""
        self._base: Side | None = None
        self._review = Review()
        self._notes: list[str] = []

    def side(self, name: str, python: str | None, root: Path | None = None, image: str | None = None) -> Side:
        """`python` is a path inside the image, which by default is the command's."""
        if (image := image or self.image) != NO_IMAGE:
            from bench_ci.execute.containers.workspace import side_in_image

            side = side_in_image(self, image, name, python, root)
        elif found := shutil.which(python := python or os.environ.get(DEFAULT_PYTHON) or sys.executable):
            python = str(Path(found).absolute())
            side = Side(python, self.bundle, self.scratch / name, self.repository, root or self.repository)
        else:
            raise InputError(f"there is no interpreter at {python}")
        side.runs_pytest, side.env = self._runs_pytest, self.env
        if self.git_root and root is None:
            own_code.use_working_tree(side, self.what.selections)
        self.callback(side.close)
        if name == "base":
            self._base = side
        return side

    def survey_launch(self, xla: bool = False) -> Launch:
        """For the tasks before measuring. Like the cases' own where possible, so that its fork server can stay."""
        threads = self.request.axes.get("threads", ["all"])[0]
        cores = self._cores(threads) or self._cores("all")
        assert cores
        device = "cpu" if self.device == "tpu" and not xla else self.device
        return Launch(device, cores, xla, env=tuple(self.env.items()))

    def _cores(self, threads: object) -> topology.Cores | None:
        return topology.choose_cores(self.topology, threads if isinstance(threads, int) else None, self.pin)

    def _survey(self, side: Side, launch: Launch, task: str, **arguments: Any) -> Any:
        with side.worker(launch, max(self.request.timeout or 0, DEFAULT_TIMEOUT)) as worker:
            try:
                return worker.ask(task, **arguments)
            except Failure as failure:
                raise InputError(failure.reason) from failure

    def describe(self, side: Side) -> dict[str, Any]:
        xla = self.device == "tpu" or any(self.launch(one).xla for one in self.runnable)
        described: dict[str, Any] = self._survey(side, self.survey_launch(xla), "describe")
        described["software"] |= {"bench_ci": __version__} | (side.image.software if side.image else {})
        described["software"] = side.versions | described["software"]
        return described

    def discover(self, side: Side, file: Path, selection: whats.Selection) -> tuple[list[Benchmark], list[str]]:
        """The benchmarks in the side's copy of a file, and the backends known once it is imported."""
        # Listing backends imports Dynamo, so it is done only for a name that we do not know.
        unusual = sorted(self._asked_backends() - {"eager", "inductor", *XLA_BACKENDS})
        launch = dataclasses.replace(
            self.survey_launch(), device="auto" if self.device == "cuda" else self.survey_launch().device
        )
        copy, arguments = (
            side.locate(file),
            [*selection.entry.pytest_args, *self.request.pytest_args],
        )
        with side.worker(launch, self.request.timeout or DEFAULT_TIMEOUT) as worker:
            if selection.is_for_pytest(copy):
                named = str(side.locate(selection.path))
                found = worker.ask("discover_tests", file=str(copy), arguments=arguments, named=named)
                for fields in found["benchmarks"]:
                    fields["test"] = PytestTest(arguments=arguments, **fields["test"])
            else:
                found = worker.ask("discover", file=str(copy), backends=unusual)
        return [Benchmark(file=file, **fields) for fields in found["benchmarks"]], found["backends"]

    files = staticmethod(files_of)

    def _asked_backends(self) -> set[str]:
        return set(map(str, self.request.axes.get("backend") or asked_backends(self.what.selections)))

    def plan(self, side: Side) -> None:
        if self.device == "auto":
            self.device = self.describe(side)["device"]["kind"]
        request, name, runner = self.request, self.what.runner_name, self.what.runner
        choices = Choices(self.device, name, self.env, request.axes, request.params)
        found = discover_all(side, self.what.selections, self.discover)
        self.benchmarks, self.unreadable = found.benchmarks, found.unreadable
        found.require_usable(side, self._asked_backends(), self.require_readable)
        cases = found.chosen_cases(request, choices, self.require_readable)
        # Every shard would find the same, so the first speaks for all.
        if request.review and self._base and request.shard[0] == 1:
            self._review = review(self._base, cases, list(self.unreadable), request, choices, self.discover)
        durations = recorded_durations(request.history, name, self.device, (runner and runner.arch) or "")
        share = take_shard(cases, *request.shard, name, durations, request.plan)
        self.cases, self.shard, self._notes = share.cases, share.shard, self._review.notes
        self.shard.runners = self.what.all_runners
        for note in filter(None, (share.note, _unapplied_note(cases))):
            self.say(note)
            self._notes = [*self._notes, note]
        # Each side reads the skip marks for itself, since head must not skip unseen what base runs.
        for one in self.cases if self._base else ():
            if one.benchmark.test and one.benchmark.test.conditional:
                one.skip = ""
        # After the split, which must not depend on the machine that a shard was given.
        for one in self.runnable:
            if not self._cores(one.settings.threads):
                one.skip = f"asks for {one.settings.threads} threads, and this machine allows fewer"

    def require_readable(self, files: list[Path]) -> None:
        for file in files:
            if file in self.unreadable:
                raise InputError(f"cannot import {self.relative(file)}: {self.unreadable[file].reason}")

    def relative(self, file: Path) -> str:
        return str(legible(str(file.relative_to(self.repository) if file.is_relative_to(self.repository) else file)))

    @property
    def runnable(self) -> list[Planned]:
        return [one for one in self.cases if not one.skip]

    def launch(self, planned: Planned) -> Launch:
        settings, cores = planned.settings, self._cores(planned.settings.threads)
        assert cores
        xla = settings.backend in XLA_BACKENDS
        return Launch(
            self.device, cores, xla, settings.allocator, tuple(planned.options.env.items()), planned.imports_compiler
        )

    def grouped(self, cases: list[Planned]) -> list[tuple[Launch, list[Planned]]]:
        """Cases that can share a fork server."""
        groups: list[tuple[Launch, list[Planned]]] = []
        for one in cases:
            launch = self.launch(one)
            if not any(launch == known for known, _ in groups):
                groups.append((launch, []))
            next(members for known, members in groups if known == launch).append(one)
        return [
            (dataclasses.replace(launch, compiler=any(one.imports_compiler for one in members)), members)
            for launch, members in groups
        ]

    def prepare_compiler(self, side: Side) -> None:
        compiled = [one for one in self.runnable if one.settings.backend == "inductor"]
        if compiled:
            self.say("preparing the compiler")
            wrappers = sorted({one.settings.wrapper for one in compiled})
            side.toolchain = self._survey(side, self.launch(compiled[0]), "prepare_compiler", wrappers=wrappers)

    @contextlib.contextmanager
    def case_worker(
        self, side: Side, launch: Launch, planned: Planned, build: int = 0, seed: int | None = None
    ) -> Iterator[Worker]:
        """A worker that is building the case. Each `build` of a case has a compiler cache of its own.

        One that only records outputs is given a `seed`, as a distance from the usual one.
        """
        options, test = planned.options, planned.benchmark.test
        cache = f"{digest(planned.case.id)}-{build}"
        with side.worker(launch, self.request.timeout or options.timeout or DEFAULT_TIMEOUT, cache) as worker:
            worker.send(
                "build",
                file=str(side.locate(planned.benchmark.file)),
                benchmark=planned.benchmark.name,
                params=planned.params,
                settings=planned.settings.model_dump(),
                compile=options.compile.model_dump(exclude_none=True),
                tolerance=options.tolerance,
                seed=seed,
                test=test and dataclasses.asdict(test),
            )
            # A test's fixtures may hold files or servers, so they are torn down even when the other side fails.
            leave = worker.leave if test else lambda: None
            try:
                yield worker
            except Failure:
                leave()
                raise
            leave()

    def outputs_folder(self, side: Side, planned: Planned) -> Path | None:
        """None for a case whose outputs are not to be checked."""
        checked = self.request.accuracy and planned.checks_accuracy
        return side.scratch / "outputs" / digest(planned.case.id) if checked else None

    def new_results(self, described: dict[str, Any], revision: Revision) -> Results:
        """Results that hold the plan, and the cases that are settled without running."""
        broken = [
            CaseResult(
                case=Case(benchmark=self.relative(file)),
                status="error",
                reason=f"cannot be imported: {failure.reason}",
                log=failure.log,
            )
            for file, failure in self.unreadable.items()
        ]
        skipped = [CaseResult(case=one.case, status="skipped", reason=one.skip) for one in self.cases if one.skip]
        return Results(
            device=Device(**described["device"]),
            revision=provenance.with_branch(revision),
            job=provenance.current_job(),
            shard=self.shard,
            software=described["software"],
            machine=described["machine"] | {"cpu_quota": self.topology.quota, "pinned": self.pin},
            loosened=self._review.loosened,
            redefined=self._review.redefined,
            notes=self._notes,
            finished=False,
            planned=[*(one.case for one in self.cases), *(one.case for one in broken)],
            reruns={one.case.id: self.request.rerun(one.case.id) for one in self.cases}
            | {one.case.id: f"bench-ci list {one.case.benchmark}" for one in broken},
            suites={one.case.benchmark: name for one in self.cases if (name := whats.suite_of(one.benchmark.file))},
            cases=[*broken, *skipped],
        )

    def new_case_result(self, planned: Planned) -> CaseResult:
        options = planned.recorded_options
        if "env" in options:
            options["env"] = {name: HIDDEN if is_secret(name) else value for name, value in options["env"].items()}
        cores = self.launch(planned).cores
        return CaseResult(
            case=planned.case,
            definition=planned.definition,
            options=options,
            state={"threads": len(cores.cpus), "cpus": [*cores.cpus], "memory_node": cores.memory_node},
            known_failure=planned.options.known_failure or "",
        )


def _unapplied_note(cases: list[Planned]) -> str:
    names = ", ".join(sorted({name for one in cases for name in one.unapplied}))
    return names and f"Nothing is cast or compiled for pytest tests. They run as written, whatever is set for: {names}."

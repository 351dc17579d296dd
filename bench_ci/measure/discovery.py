"""Finds the benchmarks of a side, by having its workers import their files."""

import contextlib
import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.execute.fork_server import Failure, Worker
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext
from bench_ci.plan.cases import require_unique_names
from bench_ci.plan.support import TORCH_TPU_BACKENDS, XLA_BACKENDS
from bench_ci.plan.what import Selection, benchmark_files
from bench_ci.protocol import GPU_KINDS, Benchmark, Discover, DiscoverTests, ListBackends
from bench_ci.util.grouping import grouped


@dataclass
class Discovered:
    selected: list[tuple[Selection, list[Benchmark]]] = field(default_factory=list)
    by_file: dict[Path, list[Benchmark]] = field(default_factory=dict)
    unreadable: dict[Path, Failure] = field(default_factory=dict)
    """Files that could not be imported, beside others that could."""
    backends: set[str] = field(default_factory=set)
    """Empty unless an unusual one is asked for."""

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [benchmark for some in self.by_file.values() for benchmark in some]


def files_of(side: Side | None, selection: Selection) -> list[Path]:
    """The benchmark files that the side has, by their paths in the user's repository."""
    copy = side.locate(selection.path) if side else selection.path
    return [selection.path / file.relative_to(copy) for file in benchmark_files(copy)]


def _worker(context: RunContext, side: Side) -> contextlib.AbstractContextManager[Worker]:
    launch = context.launcher.survey_launch()
    launch = dataclasses.replace(launch, device="auto") if launch.device in GPU_KINDS else launch
    return side.worker(launch, context.launcher.timeout())


def _collection(context: RunContext, side: Side, copies: list[Path], selection: Selection) -> DiscoverTests:
    arguments = [*selection.entry.pytest_args, *context.request.pytest_args]
    return DiscoverTests(copies, arguments, side.locate(selection.path))


def _collect_together(context: RunContext, side: Side, selection: Selection) -> dict[Path, list[Benchmark]]:
    """The tests of the files in each folder, which share their conftest.py, from one session of pytest.

    A file that this leaves out is collected alone, and so is each file of a session that fails, to learn the cause.
    """
    files = {side.locate(file): file for file in files_of(side, selection)}
    found: dict[Path, list[Benchmark]] = {}
    for copies in grouped(filter(selection.is_for_pytest, files), lambda copy: copy.parent).values():
        if len(copies) > 1:
            with contextlib.suppress(Failure), _worker(context, side) as worker:
                for copy, tests in zip(copies, worker.ask(_collection(context, side, copies, selection)), strict=True):
                    if tests is not None:
                        found[files[copy]] = [dataclasses.replace(one, file=files[copy]) for one in tests]
    return found


def discover(context: RunContext, side: Side, file: Path, selection: Selection) -> tuple[list[Benchmark], list[str]]:
    """The benchmarks in the side's copy of a file, and the backends known once it is imported."""
    copy, backends = side.locate(file), []
    with _worker(context, side) as worker:
        if selection.is_for_pytest(copy):
            found = worker.ask(_collection(context, side, [copy], selection))[0] or []
        else:
            found = worker.ask(Discover(copy))
            # Listing backends imports Dynamo, so it is done only for a name that we do not know.
            if asked_backends(context) - {"eager", "inductor", *XLA_BACKENDS, *TORCH_TPU_BACKENDS}:
                backends = worker.ask(ListBackends())
    return [dataclasses.replace(benchmark, file=file) for benchmark in found], backends


def discover_all(context: RunContext, side: Side, selections: list[Selection]) -> Discovered:
    found = Discovered()

    def in_file(selection: Selection, file: Path) -> list[Benchmark]:
        # Which tests a file has depends on the entry: on its arguments, and on whether it names the file itself.
        if file in found.by_file and not selection.is_for_pytest(side.locate(file)):
            return found.by_file[file]
        try:
            benchmarks, backends = (tests[file], []) if file in tests else discover(context, side, file, selection)
        except Failure as failure:
            found.unreadable[file] = failure
            return []
        found.backends.update(backends)
        known = {benchmark.name for benchmark in found.by_file.setdefault(file, [])}
        found.by_file[file] += [benchmark for benchmark in benchmarks if benchmark.name not in known]
        return benchmarks

    for selection in selections:
        tests = _collect_together(context, side, selection)
        found.selected.append(
            (selection, [one for file in files_of(side, selection) for one in in_file(selection, file)])
        )
    require_unique_names(found.benchmarks)
    return found


def asked_backends(context: RunContext) -> set[str]:
    entries = [one.entry for one in context.workspace.what.selections]
    changes = [change for one in entries for change in (*one.include, *(rule.settings for rule in one.overrides))]
    listed = [name for one in entries for name in one.axes.backend]  # type: ignore[attr-defined]
    return set(map(str, context.request.axes.get("backend") or [*listed, *(change.backend for change in changes)]))

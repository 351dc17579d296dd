"""Finds the benchmarks of a side, by having its workers import their files."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.execute.fork_server import Failure
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext
from bench_ci.plan.cases import require_unique_names
from bench_ci.plan.support import XLA_BACKENDS
from bench_ci.plan.what import Selection, benchmark_files
from bench_ci.protocol import Benchmark, Discover, DiscoverTests, ListBackends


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


def discover(context: RunContext, side: Side, file: Path, selection: Selection) -> tuple[list[Benchmark], list[str]]:
    """The benchmarks in the side's copy of a file, and the backends known once it is imported."""
    launch, copy, backends = context.launcher.survey_launch(), side.locate(file), []
    launch = dataclasses.replace(launch, device="auto") if launch.device == "cuda" else launch
    with side.worker(launch, context.launcher.timeout()) as worker:
        if selection.is_for_pytest(copy):
            arguments = [*selection.entry.pytest_args, *context.request.pytest_args]
            found = worker.ask(DiscoverTests(copy, arguments, side.locate(selection.path)))
        else:
            found = worker.ask(Discover(copy))
            # Listing backends imports Dynamo, so it is done only for a name that we do not know.
            if asked_backends(context) - {"eager", "inductor", *XLA_BACKENDS}:
                backends = worker.ask(ListBackends())
    return [dataclasses.replace(benchmark, file=file) for benchmark in found], backends


def discover_all(context: RunContext, side: Side, selections: list[Selection]) -> Discovered:
    found = Discovered()

    def in_file(selection: Selection, file: Path) -> list[Benchmark]:
        # Which tests a file has depends on the entry: on its arguments, and on whether it names the file itself.
        if file in found.by_file and not selection.is_for_pytest(side.locate(file)):
            return found.by_file[file]
        try:
            benchmarks, backends = discover(context, side, file, selection)
        except Failure as failure:
            found.unreadable[file] = failure
            return []
        found.backends.update(backends)
        known = {benchmark.name for benchmark in found.by_file.setdefault(file, [])}
        found.by_file[file] += [benchmark for benchmark in benchmarks if benchmark.name not in known]
        return benchmarks

    for selection in selections:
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

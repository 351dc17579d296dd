"""Finds the benchmarks of a side, by having its worker import their files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.plan.cases import Benchmark, require_unique_names
from bench_ci.plan.what import Selection, benchmark_files
from bench_ci.runner.processes import Failure
from bench_ci.runner.side import Side

Discover = Callable[[Side, Path], tuple[list[Benchmark], list[str]]]
"""The benchmarks in a side's copy of a file, and the backends known once it is imported."""


@dataclass
class Discovered:
    selected: list[tuple[Selection, list[Benchmark]]] = field(default_factory=list)
    by_file: dict[Path, list[Benchmark]] = field(default_factory=dict)
    unreadable: dict[Path, Failure] = field(default_factory=dict)
    backends: set[str] = field(default_factory=set)

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [benchmark for some in self.by_file.values() for benchmark in some]


def files_of(side: Side | None, selection: Selection) -> list[Path]:
    """The benchmark files that the side has, by their paths in the user's repository."""
    copy = side.locate(selection.path) if side else selection.path
    return [selection.path / file.relative_to(copy) for file in benchmark_files(copy)]


def discover_all(side: Side, selections: list[Selection], discover: Discover) -> Discovered:
    found = Discovered()
    files = [files_of(side, selection) for selection in selections]
    for file in dict.fromkeys(file for some in files for file in some):
        try:
            found.by_file[file], backends = discover(side, file)
            found.backends.update(backends)
        except Failure as failure:
            found.unreadable[file] = failure
    require_unique_names(found.benchmarks)
    found.selected = [
        (selection, [benchmark for file in some for benchmark in found.by_file.get(file, [])])
        for selection, some in zip(selections, files, strict=True)
    ]
    return found


def asked_backends(selections: list[Selection]) -> set[str]:
    entries = [one.entry for one in selections]
    changes = [change for one in entries for change in (*one.include, *(rule.settings for rule in one.overrides))]
    listed = [name for one in entries for name in one.axes.backend]  # type: ignore[attr-defined]
    return {*listed, *(change.backend for change in changes)}

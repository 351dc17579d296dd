"""Finds the benchmarks of a side, by having its worker import their files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.execute.fork_server import Failure
from bench_ci.execute.side import Side
from bench_ci.measure.request import Request
from bench_ci.plan.cases import Benchmark, Choices, Planned, expand, require_unique_names
from bench_ci.plan.what import Selection, benchmark_files
from bench_ci.util.errors import InputError, suggestion

Discover = Callable[[Side, Path, Selection], tuple[list[Benchmark], list[str]]]
"""The benchmarks in a side's copy of a file, and the backends known once it is imported."""
RequireReadable = Callable[[list[Path]], None]
"""Raises if one of the files could not be imported, which is the likelier cause of whatever is lacking."""


@dataclass
class Discovered:
    selected: list[tuple[Selection, list[Benchmark]]] = field(default_factory=list)
    by_file: dict[Path, list[Benchmark]] = field(default_factory=dict)
    unreadable: dict[Path, Failure] = field(default_factory=dict)
    backends: set[str] = field(default_factory=set)

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [benchmark for some in self.by_file.values() for benchmark in some]

    def require_usable(self, side: Side, backends: set[str], require_readable: RequireReadable) -> None:
        for selection, benchmarks in self.selected:
            if not benchmarks:
                require_readable(files_of(side, selection))
                remedy = "mark a function with @bench_ci.benchmark"
                if any(selection.is_for_pytest(side.locate(file)) for file in files_of(side, selection)):
                    remedy = "none of the tests that pytest selects there takes the `benchmark` fixture"
                raise InputError(f"{selection.entry.what} has no benchmarks; {remedy}")
        for name in backends - self.backends if self.backends else ():
            if ":" not in name:
                raise InputError(f"unknown backend '{name}'; {suggestion(name, self.backends)}")

    def chosen_cases(self, request: Request, choices: Choices, require_readable: RequireReadable) -> list[Planned]:
        cases = expand(self.selected, choices)
        ids = [one.case.id for one in cases]
        for wanted in set(request.case_ids).difference(ids):
            require_readable(list(self.unreadable))
            raise InputError(f"there is no case {wanted}; {suggestion(wanted, ids)}")
        chosen = [one for one, name in zip(cases, ids, strict=True) if request.chooses(name)]
        if not chosen:
            keywords = " or ".join(request.keywords)
            cause = f"no case's id contains '{keywords}'" if cases else "the matrix leaves out every case"
            raise InputError(f"no cases selected: {cause}; `bench-ci list` shows what there is")
        return chosen


def files_of(side: Side | None, selection: Selection) -> list[Path]:
    """The benchmark files that the side has, by their paths in the user's repository."""
    copy = side.locate(selection.path) if side else selection.path
    return [selection.path / file.relative_to(copy) for file in benchmark_files(copy)]


def discover_all(side: Side, selections: list[Selection], discover: Discover) -> Discovered:
    found = Discovered()

    def in_file(selection: Selection, file: Path) -> list[Benchmark]:
        # Which tests a file has depends on the entry: on its arguments, and on whether it names the file itself.
        if file in found.by_file and not selection.is_for_pytest(side.locate(file)):
            return found.by_file[file]
        try:
            benchmarks, backends = discover(side, file, selection)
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


def asked_backends(selections: list[Selection]) -> set[str]:
    entries = [one.entry for one in selections]
    changes = [change for one in entries for change in (*one.include, *(rule.settings for rule in one.overrides))]
    listed = [name for one in entries for name in one.axes.backend]  # type: ignore[attr-defined]
    return {*listed, *(change.backend for change in changes)}

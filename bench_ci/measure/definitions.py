"""Which benchmark files base runs: head's, so that both sides do the same work, or its own where head's cannot run."""

import os
from pathlib import Path

from bench_ci.execute.checkouts import copy_file
from bench_ci.execute.fork_server import Failure
from bench_ci.execute.prepare import pytest_files
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext
from bench_ci.measure.discovery import discover, files_of
from bench_ci.measure.selecting import CaseSet
from bench_ci.model.base import spell
from bench_ci.plan.cases import Planned, is_selected
from bench_ci.plan.what import Selection
from bench_ci.protocol import Benchmark

_LONG_AGO = 10**9


class Definitions:
    def __init__(self, context: RunContext, base: Side, head: Side, chosen: CaseSet) -> None:
        """Notes how base's own files differ, and then puts head's in their place."""
        self._context, self._base, self._head, self._chosen = context, base, head, chosen
        self.removed: list[str] = []
        self.redefined: set[str] = set()
        self.notes: list[str] = []
        self._edited: dict[str, bool] = {}
        """The benchmarks of the files that differ, each with whether base's file speaks of metrics."""
        self._selections = {file: one for one in context.workspace.what.selections for file in files_of(base, one)}
        self._found: dict[Path, list[Benchmark] | Failure] = {}
        self._tests = {
            one.file: one.test
            for one in chosen.found.benchmarks
            if one.test and one.file.is_relative_to(head.repository)
        }
        for file, selection in self._selections.items():
            self._note_changes(file, selection)
        self._shared = self._files_to_share()
        for path in self._shared:
            mirror(base.root / path, base.scratch / "own" / path)
        self.use(own=False)

    def use(self, own: bool) -> None:
        """Decides what base's next processes find in its tree."""
        if own != self._base.own_files:
            self._base.own_files, source = own, self._base.scratch / "own" if own else self._head.root
            for path in self._shared:
                mirror(source / path, self._base.root / path, age=2 + 2 * own)

    def on_base(self, planned: Planned) -> Benchmark | None:
        """The case as base's own files define it, if they do. Raises where a broken file may hide that."""
        for file in sorted(self._selections, key=lambda file: file != planned.benchmark.file):
            found = self._benchmarks_in(file)
            if isinstance(found, Failure):
                if file == planned.benchmark.file:
                    raise found
                continue
            for benchmark in found:
                if benchmark.name == planned.benchmark.name:
                    return None if _adds_a_value(planned, benchmark) else benchmark
        return None

    def with_other_metrics(self, planned: Planned, has_metrics: bool) -> Benchmark | None:
        """Base's own definition, if that may declare other metrics than head's does."""
        name = planned.benchmark.name
        if planned.benchmark.test or name not in self._edited or not (has_metrics or self._edited[name]):
            return None
        try:
            return self.on_base(planned)
        except Failure:
            return None

    @property
    def differ(self) -> bool:
        return bool(self._shared)

    def _benchmarks_in(self, file: Path) -> list[Benchmark] | Failure:
        if file not in self._found:
            self.use(own=True)
            try:
                self._found[file], _ = discover(self._context, self._base, file, self._selections[file])
            except Failure as failure:
                self._found[file] = failure
        return self._found[file]

    def _note_changes(self, file: Path, selection: Selection) -> None:
        chosen, base, head, test = self._chosen, self._base, self._head, self._tests.get(file)
        same = same_text = _text(head.locate(file)) == _text(base.locate(file))
        if same and test:
            # A file that head skips as a whole has one nameless test.
            relative = file.relative_to(head.repository)
            same = bool(test.name) and not pytest_files.set_up_differs(relative, head.root, base.root)
        if same:
            return
        earlier = self._benchmarks_in(file)
        if isinstance(earlier, Failure):
            cause = earlier.reason
            self.notes.append(
                f"Base's own {self._context.workspace.relative(file)} fails, so changes to it are not listed: {cause}"
            )
            return
        skipped_whole = test and not test.name and any(one.benchmark.file == file for one in chosen.cases)
        if test and same_text and skipped_whole and any(one.test and not one.test.skip for one in earlier):
            chosen.found.unreadable[file] = Failure(f"head skips the whole file, which base runs: {test.skip}")
        now = {benchmark.name: _source(benchmark) for benchmark in chosen.found.benchmarks}
        self.redefined.update(one.name for one in earlier if now.get(one.name, _source(one)) != _source(one))
        self._edited |= dict.fromkeys((one.name for one in earlier), b"metrics" in (_text(base.locate(file)) or b""))
        if file not in chosen.found.unreadable:
            ran = (
                one.name for one in earlier if not (one.test and one.test.skip) and is_selected(selection.entry, one)
            )
            self.removed += [name for name in ran if name not in now and self._context.request.chooses(name)]

    def _files_to_share(self) -> list[Path]:
        """Relative to both roots."""
        base, head, paths = self._base, self._head, []
        for file in {benchmark.file for benchmark in self._chosen.found.benchmarks}:
            ours, theirs = base.locate(file), head.locate(file)
            if ours != theirs:
                paths += [one.relative_to(head.root) for one in new_helpers(theirs.parent, ours.parent, head.root)]
                paths += [theirs.relative_to(head.root)] * (_text(ours) != _text(theirs))
                if file in self._tests:
                    paths += pytest_files.to_share(theirs.relative_to(head.root), head.root, base.root)
        return list(dict.fromkeys(paths))


def _adds_a_value(planned: Planned, earlier: Benchmark) -> bool:
    """Whether head lists a value of a parameter that base does not. One from the command line is in neither list."""
    now, before = (
        one.full_params if planned.settings.size == "full" else one.params for one in (planned.benchmark, earlier)
    )
    return bool(planned.benchmark.ranks and not earlier.ranks) or any(
        spell(value) in map(spell, now[name]) and spell(value) not in map(spell, before[name])
        for name, value in planned.params.items()
        if name in before
    )


def _source(benchmark: Benchmark) -> str:
    return benchmark.metrics_definition or benchmark.definition


def _text(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def mirror(source: Path, copy: Path, age: int = 2) -> None:
    """Python takes cached bytecode for any file of the same size and second, so each version has its own `age`."""
    if not source.is_file():
        copy.unlink(missing_ok=True)
        return
    copy_file(source, copy)
    os.utime(copy, (_LONG_AGO - age,) * 2, follow_symlinks=False)


def new_helpers(source: Path, copy: Path, root: Path) -> list[Path]:
    """Modules that base has stay its own: they may be the very code that is being compared."""
    helpers = source.glob("*.py") if "bench" in source.name.lower() and source != root else ()
    return [helper for helper in helpers if not (copy / helper.name).exists()]

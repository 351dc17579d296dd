"""The ordered versions that a bisection searches, and paired comparisons between any two of them."""

import itertools
import math
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from bench_ci.execute import checkouts
from bench_ci.execute.prepare import pytest_files
from bench_ci.execute.prepare.setup import set_up
from bench_ci.execute.repository import ask, git, resolve, working_revision
from bench_ci.execute.side import Side
from bench_ci.execute.tree import Tree, fill, prepare, refuse
from bench_ci.formats.reading import read_path
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.definitions import mirror, new_helpers
from bench_ci.measure.discovery import files_of
from bench_ci.measure.following import follow
from bench_ci.measure.request import Limits
from bench_ci.measure.selecting import require_readable, select
from bench_ci.measure.versions import Sides, pair_up
from bench_ci.model.results import Results, Revision, Shard
from bench_ci.model.results_file import write_results
from bench_ci.plan.cases import Planned
from bench_ci.util.commits import short
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError
from bench_ci.util.files import locked, write_atomically
from bench_ci.util.scratch import require_room


@dataclass(frozen=True)
class Step:
    """A commit, or the working tree under another interpreter or image."""

    commit: str | None = None
    python: str | None = None
    image: str | None = None
    subject: str = ""

    @property
    def name(self) -> str:
        return self.commit or self.python or self.image or ""

    def __str__(self) -> str:
        return f"{short(self.name)} {self.subject}".strip()


class Unusable(InputError):
    """A step does not build or start."""


def commits_between(repository: Path, good: str, bad: str) -> list[Step]:
    """Along first parents where they lead to `good`, so a merged branch is one step."""
    first, last = resolve(repository, good), resolve(repository, bad)
    lines = git(repository, "log", "--ancestry-path", "--format=%H %P%x00%s", f"{first}..{last}").split("\n")
    found = {line.partition(" ")[0]: line.partition(" ")[2].split("\0", 1) for line in lines if line}
    if last not in found:
        cause = f"are the same commit, {short(first)}" if first == last else "do not follow each other"
        raise InputError(f"--good {good} and --bad {bad} {cause}; good must be an ancestor of bad")
    steps = []
    while last != first:
        parents, subject = found[last]
        steps.append(Step(last, subject=subject))
        last = next(parent for parent in parents.split() if parent == first or parent in found)
    return [Step(first), *reversed(steps)]


def _capped(planned: Planned, highest: float) -> Planned:
    thresholds = {name: min(one, highest) for name, one in planned.thresholds.items()}
    return replace(planned, options=planned.options.model_copy(update={"threshold": thresholds}))


class Steps:
    """Each step is built once. Each comparison is kept on disk, and read from there after an interruption."""

    def __init__(self, context: RunContext, steps: list[Step], out: Path, limits: Limits) -> None:
        self.context, self.workspace, self.steps, self.limits = context, context.workspace, steps, limits
        self._sides: dict[int, Side] = {}
        self._trees: dict[int, Tree] = {}
        self._unusable: dict[int, InputError] = {}
        self._numbers = itertools.count(1)
        # On the good end, since the bad one may be bad in that nothing can be imported.
        self._chosen = select(context, self._side(0))
        require_readable(context, self._chosen.found)
        follow(context, lambda name: self._side(int(name)), self._chosen.runnable)
        described = context.launcher.describe(self._side(0), self._chosen.runnable)
        working = ask(self.workspace.repository, "diff", "HEAD") if steps[0].commit is None else ""
        same = [
            context.request.as_command("bisect"),
            limits.flags,
            steps,
            described.device,
            described.software,
            working,
        ]
        same += [
            (one.case.id, one.definition, one.benchmark.metrics_definition, one.thresholds, one.percentiles)
            for one in self._chosen.cases
        ]
        self.folder = out / f"bisect-{digest(repr(same))}"
        self.folder.mkdir(exist_ok=True)
        try:
            # A twin would take this search's comparisons for its own, and move them away when it ends.
            self.workspace.enter_context(locked(self.folder, wait=False))
        except BlockingIOError as error:
            raise InputError(f"the same bisection is running in {self.folder}; wait, or pass another --out") from error
        if any(self.folder.iterdir()):
            context.say(f"resuming from {self.folder}; delete it to start afresh")

    def _tree(self, index: int) -> Tree:
        if index not in self._trees:
            workspace, step, name = self.workspace, self.steps[index], f"{index:06}"
            side = workspace.side(
                name, step.python or self.context.request.python, workspace.scratch / name / "tree", step.image
            )
            self._trees[index] = fill(workspace, side, step.commit)
        return self._trees[index]

    def _side(self, index: int) -> Side:
        if index in self._unusable:
            raise self._unusable[index]
        if index not in self._sides:
            workspace, step, tree = self.workspace, self.steps[index], self._tree(index)
            side = tree.side
            # A pin that differs between any two steps differs from that of an end in one of them.
            ends = [self._tree(end) for end in (0, len(self.steps) - 1) if end != index and step.commit]
            refuse(side, prepare(workspace, tree, ends, own_software=not step.commit))
            # The user's own benchmarks throughout, so that one written today can search the past.
            for file in (file for selection in workspace.what.selections for file in files_of(None, selection)):
                if side.root != side.repository and side.locate(file).is_relative_to(side.root):
                    checkouts.copy_file(file, side.locate(file))
                    for helper in new_helpers(file.parent, side.locate(file).parent, workspace.repository):
                        checkouts.copy_file(helper, side.locate(helper))
            side.paired = True
            try:
                set_up(side, workspace.what.setups, short(step.name))
            except InputError as error:
                self._unusable[index] = error
                raise
            for selection in workspace.what.selections if side.root != side.repository else ():
                for file in filter(selection.is_for_pytest, files_of(None, selection)):
                    if file.is_relative_to(workspace.repository):
                        for path in pytest_files.to_share(
                            file.relative_to(workspace.repository), workspace.repository, side.root
                        ):
                            mirror(workspace.repository / path, side.root / path)
            self._sides[index] = side
        return self._sides[index]

    def compare(
        self, base: int, head: int, case_ids: set[str], highest: float = math.inf, rounds: int | None = None
    ) -> Results:
        """Without `rounds`, until each case is decided. Any threshold above `highest` is lowered to that."""
        stem = self.folder / f"{next(self._numbers):03}-steps-{base}-{head}"
        kept, refusal = stem.with_suffix(".json"), stem.with_suffix(".txt")
        if refusal.exists():
            raise Unusable(refusal.read_text(encoding="utf-8", errors="replace"))
        if kept.exists():
            return read_path(kept)[0]
        try:
            results = self._measure(base, head, case_ids, highest, rounds)
        except InputError as error:
            require_room(self.workspace.scratch, str(error))
            # A failure at the ends is for the user to mend, and is tried again.
            if rounds:
                write_atomically(refusal, str(error).encode(errors="replace"))
            raise Unusable(str(error)) from error
        write_results(results, kept)
        return results

    def _measure(self, base: int, head: int, case_ids: set[str], highest: float, rounds: int | None) -> Results:
        commits = [self.steps[index].commit for index in (base, head)]
        cases = [_capped(one, highest) for one in self._chosen.cases if one.case.id in case_ids or not case_ids]
        threshold = min(self.limits.threshold, highest)
        chosen = replace(self._chosen, cases=cases, shard=Shard(cases=len(cases)))
        old, new = (Revision(commit=one) if one else working_revision(self.workspace.repository) for one in commits)
        sides = Sides(self._side(base), self._side(head), old, new, commits[0] == commits[1], chosen)
        pair_up(sides.base, sides.head)
        try:
            for side in (sides.base, sides.head):
                side.close()
                # A step that was measured before must not find its compiled code again.
                shutil.rmtree(side.scratch / "caches", ignore_errors=True)
            comparing = Comparing(self.context, sides, threshold, self.limits.compile_threshold, say=lambda line: None)
            comparing.run(self.limits.budget, save=lambda: None, exact_rounds=rounds)
        finally:
            sides.base.close()
            sides.head.close()
        # What a step cannot be given is no fault of its commit.
        outcomes = [
            one for case in comparing.results.cases for one in (case, case.pairing and case.pairing.base) if one
        ]
        for refusal in {*sides.base.refused.values(), *sides.head.refused.values()}:
            if any(refusal in one.reason for one in outcomes):
                raise InputError(refusal)
        return comparing.results

    def finish(self) -> Path:
        """The same command then measures afresh."""
        return self.folder.rename(f"{self.folder}-{time.strftime('%Y%m%d-%H%M%S')}")

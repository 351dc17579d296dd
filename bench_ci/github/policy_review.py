"""A pull request does not supply its own judge: what its targets, matrices and workflow ask less than base's."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench_ci.execute.checkouts import copy_commit
from bench_ci.execute.repository import top_level
from bench_ci.gate.policy.cases import changes_to_matrix
from bench_ci.gate.policy.targets import changes_to_targets
from bench_ci.github.event import workflow_path
from bench_ci.github.workflow_policy import changes_to_workflow
from bench_ci.model.results import PolicyChange
from bench_ci.model.target import TargetFile
from bench_ci.plan.jobs import read_matrix
from bench_ci.plan.labels import Labels
from bench_ci.util.errors import InputError

TargetsIn = Callable[[Path], list[TargetFile]]
"""The targets that this run would be judged by, were it started in that folder."""


def changes_to_files(
    base: str, matrices: list[str], labels: Labels, measured: set[str], targets_in: TargetsIn
) -> tuple[list[PolicyChange], list[str]]:
    """The policy changes, and notes. Nothing is imported: the jobs that measure look at the benchmarks themselves."""
    here = Path.cwd().resolve()
    repository, notes = top_level(here) or here, []
    os.environ["GIT_LFS_SKIP_SMUDGE"] = "1"
    with tempfile.TemporaryDirectory(prefix="bench-ci-") as scratch:
        root = Path(scratch).resolve() / "base"
        copy_commit(repository, base, root)
        there = root / here.relative_to(repository)
        found = changes_to_workflow(root, repository, workflow_path())
        head_targets = targets_in(Path())
        try:
            for name in (name for name in matrices if (there / name).is_file()):
                found += changes_to_matrix(read_matrix(there / name), read_matrix(Path(name)), labels, measured)
            found += changes_to_targets(targets_in(there), head_targets)
        except InputError as error:
            # A pull request must be able to repair a broken base.
            cause = str(error).replace(f"{root}/", "")
            notes.append(f"Base's own matrix or targets cannot be read, so changes to them are not listed: {cause}")
    return found, notes

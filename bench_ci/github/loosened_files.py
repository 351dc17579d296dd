"""A pull request does not supply its own judge: what its targets, matrices and workflow ask less than base's."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench_ci.gate.loosened import loosened_targets
from bench_ci.github.event import workflow_path
from bench_ci.github.loosened_inputs import loosened_inputs
from bench_ci.plan.jobs import read_matrix
from bench_ci.plan.labels import Labels
from bench_ci.plan.loosened import loosened_matrix
from bench_ci.records.errors import InputError
from bench_ci.records.results import Loosening
from bench_ci.records.targets import TargetFile
from bench_ci.runner.checkouts import copy_commit
from bench_ci.runner.git import top_level

TargetsIn = Callable[[Path], list[TargetFile]]
"""The targets that this run would be judged by, were it started in that folder."""


def loosened_files(
    base: str, matrices: list[str], labels: Labels, measured: set[str], targets_in: TargetsIn
) -> tuple[list[Loosening], list[str]]:
    """The loosenings, and notes. Nothing is imported: the jobs that measure look at the benchmarks themselves."""
    here = Path.cwd().resolve()
    repository, notes = top_level(here) or here, []
    os.environ["GIT_LFS_SKIP_SMUDGE"] = "1"
    with tempfile.TemporaryDirectory(prefix="bench-ci-") as scratch:
        root = Path(scratch).resolve() / "base"
        copy_commit(repository, base, root)
        there = root / here.relative_to(repository)
        found = loosened_inputs(root, repository, workflow_path())
        head_targets = targets_in(Path())
        try:
            for name in (name for name in matrices if (there / name).is_file()):
                found += loosened_matrix(read_matrix(there / name), read_matrix(Path(name)), labels, measured)
            found += loosened_targets(targets_in(there), head_targets)
        except InputError as error:
            # A pull request must be able to repair a broken base.
            cause = str(error).replace(f"{root}/", "")
            notes.append(f"Base's own matrix or targets cannot be read, so changes to them are not listed: {cause}")
    return found, notes

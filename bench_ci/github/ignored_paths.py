"""The input `paths-ignore`. GitHub's filter of that name starts no run, which leaves a required check waiting."""

from pathlib import Path

from bench_ci.execute.repository import git
from bench_ci.github.base_commit import fetch_base
from bench_ci.github.event import Event, workflow_path
from bench_ci.github.inputs import Inputs

ONLY_IGNORED = "Nothing is measured, since this change touches only files of `paths-ignore`."


def changes_only_ignored(event: Event, inputs: Inputs) -> bool:
    """A change to the workflow or its matrix always counts, so that neither can excuse itself."""
    if not (inputs.ignored_paths and event.proposes):
        return False
    base = fetch_base(event, Path.cwd())

    def changed(*paths: str) -> str:
        return git(Path(), "diff-tree", "-r", "--name-only", "--ignore-submodules=none", base, "HEAD", "--", *paths)

    others = changed(":(top)", *(f":(top,glob,exclude){glob}" for glob in inputs.ignored_paths))
    return not others and {workflow_path(), *inputs.what}.isdisjoint(changed(":(top)").splitlines())

"""Set a repository up."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from bench_ci.commands.scaffold import EXAMPLE, FILES, MATRIX, NIGHTLY, STAND_IN, Scaffold
from bench_ci.execute.repository import top_level
from bench_ci.plan.pytest_files import holds_tests
from bench_ci.plan.what import benchmark_files
from bench_ci.util.files import read_bytes, write_atomically

_IGNORED = ".bench-ci/"


@dataclass
class Initialised:
    root: Path
    files: dict[str, bool]
    """Each one's name, and whether it was written and not kept."""
    ignored: str
    """What was added to .gitignore, if anything."""
    next_steps: list[str]


def init(scaffold: Scaffold) -> Initialised:
    root, files = top_level(Path.cwd()) or Path.cwd(), {}
    own = benchmark_files((root / EXAMPLE).parent)
    scaffold = replace(scaffold, needs_pytest=any(holds_tests(file, named=False) for file in own))
    for name in FILES:
        if os.path.lexists(path := root / name):
            files[name] = False
        elif name != EXAMPLE or not own:
            write_atomically(path, scaffold.text(name).encode())
            files[name] = True
    written = [name for name in files if files[name]]
    return Initialised(root, files, _ignore_results(root / ".gitignore"), _next_steps(scaffold, written))


def _next_steps(scaffold: Scaffold, written: list[str]) -> list[str]:
    steps = [f"Replace {EXAMPLE} with benchmarks of your own."] * (EXAMPLE in written)
    steps.append(f"Get a first verdict: bench-ci run {MATRIX}")
    workflows = [name for name in FILES if name.startswith(".github/")]
    if not set(workflows) <= set(written):
        steps.append(
            "The options changed no workflow that was kept. To write one afresh, delete it and run init again."
        )
    if set(workflows) & set(written):
        if scaffold.action.startswith(f"{STAND_IN}@"):
            steps.append(f"In the workflows, replace {STAND_IN} with your copy of bench-ci on GitHub.")
        if not scaffold.install:
            steps.append("In the workflows, add your dependencies to each `install`.")
        elif scaffold.needs_pytest and "pytest" not in scaffold.install:
            steps.append("Your benchmarks are pytest tests, so make sure that each `install` installs pytest.")
    for kind, names in (("variables", scaffold.variables), ("secrets", scaffold.secrets)):
        if names and NIGHTLY in written:
            steps.append(f"In the repository's settings, create the Actions {kind} {', '.join(names)}.")
    return [*steps, 'Commit, open a pull request, and make its check "bench / gate" a required one.']


def _ignore_results(path: Path) -> str:
    before = read_bytes(path, 2**24) if path.exists() else b""
    if _IGNORED.strip("/").encode() not in [line.strip(b"/ ") for line in before.splitlines()]:
        write_atomically(path, before + b"\n" * (before[-1:] not in (b"", b"\n")) + f"{_IGNORED}\n".encode())
        return _IGNORED
    return ""

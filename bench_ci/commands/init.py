"""Set a repository up."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from bench_ci.commands.project import survey
from bench_ci.commands.scaffold import EXAMPLE, FILES, NIGHTLY, SCRIPT, STAND_IN, Scaffold
from bench_ci.execute.repository import top_level
from bench_ci.plan.labels import ACCEPT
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
    scaffold = replace(scaffold, project=survey(root))
    for name, place in scaffold.files.items():
        files[place] = not os.path.lexists(root / place)
        if files[place]:
            write_atomically(root / place, scaffold.text(name).encode())
    written = [name for name in files if files[name]]
    return Initialised(root, files, _ignore_results(root / ".gitignore"), _next_steps(scaffold, written))


def _next_steps(scaffold: Scaffold, written: list[str]) -> list[str]:
    steps = [f"Replace {EXAMPLE} with benchmarks of your own."] * (EXAMPLE in written)
    steps.append(f"Get a first verdict: bench-ci run {scaffold.matrix}")
    if SCRIPT in written:
        steps += [f"Read {SCRIPT}, with which a runner installs your dependencies.", *scaffold.project.remarks]
    workflows = [name for name in FILES if name.startswith(".github/workflows/")]
    if not set(workflows) <= set(written):
        steps.append(
            "The options changed no workflow that was kept. To write one afresh, delete it and run init again."
        )
    if set(workflows) & set(written):
        if (copy := scaffold.action.partition("@")[0]) == STAND_IN:
            steps.append(f"In the workflows, replace {STAND_IN} with your copy of bench-ci on GitHub.")
            copy = "that copy"
        steps.append(f"If {copy} is private, share it: in its Settings > Actions > General, under Access.")
        if scaffold.install and scaffold.project.needs_pytest and "pytest" not in scaffold.install:
            steps.append("Your benchmarks are pytest tests, so make sure that each `install` installs pytest.")
    for kind, names in (("variables", scaffold.variables), ("secrets", scaffold.secrets)):
        if names and NIGHTLY in written:
            steps.append(f"In the repository's settings, create the Actions {kind} {', '.join(names)}.")
    steps.append(f"Create the label {ACCEPT}, with which a maintainer accepts an intended slowdown.")
    return [*steps, 'Commit, open a pull request, and make its check "bench / gate" a required one.']


def _ignore_results(path: Path) -> str:
    before = read_bytes(path, 2**24) if path.exists() else b""
    if _IGNORED.strip("/").encode() not in [line.strip(b"/ ") for line in before.splitlines()]:
        write_atomically(path, before + b"\n" * (before[-1:] not in (b"", b"\n")) + f"{_IGNORED}\n".encode())
        return _IGNORED
    return ""

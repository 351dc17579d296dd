"""`bench-ci init`: set a repository up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bench_ci.github.scaffold import Scaffold

_STAND_IN_ACTION = "org/bench-ci@v1"
_IGNORED = ".bench-ci/"


def init(
    action: Annotated[
        str, typer.Option(metavar="OWNER/NAME@REF", help="The copy of bench-ci on GitHub that the workflows use.")
    ] = _STAND_IN_ACTION,
    install: Annotated[
        str, typer.Option(metavar="CMD", help="How a runner installs torch and your dependencies.", show_default=False)
    ] = "",
    store: Annotated[
        str, typer.Option(metavar="URL", help="Where nightlies go: git:BRANCH, s3://BUCKET/PREFIX or gs://…")
    ] = "git:bench-results",
    s3_endpoint: Annotated[
        str, typer.Option(metavar="URL", help="The address of MinIO or another S3 service.", show_default=False)
    ] = "",
) -> None:
    """Write a matrix, an example benchmark and workflows into this repository. No file is overwritten.

    \b
    Example:
      bench-ci init --install 'pip install torch numpy scipy'
    """
    from bench_ci.execute.repository import top_level
    from bench_ci.github.scaffold import EXAMPLE, FILES, Scaffold
    from bench_ci.plan.what import benchmark_files
    from bench_ci.util.files import write_atomically

    scaffold = Scaffold(action, store, install, s3_endpoint)
    root = top_level(Path.cwd()) or Path.cwd()
    written = []
    for name in FILES:
        path = root / name
        if path.exists() or path.is_symlink():
            print(f"kept   {name}")
        elif name != EXAMPLE or not benchmark_files(path.parent):
            write_atomically(path, scaffold.text(name).encode())
            written.append(name)
            print(f"wrote  {name}")
    _ignore_results(root / ".gitignore")
    print("\nNext:" if root == Path.cwd().resolve() else f"\nNext, in {root}:")
    for number, step in enumerate(_next_steps(scaffold, written), 1):
        print(f"  {number}. {step}")


def _next_steps(scaffold: "Scaffold", written: list[str]) -> list[str]:
    from bench_ci.github.scaffold import EXAMPLE, FILES, MATRIX, NIGHTLY

    steps = [f"Replace {EXAMPLE} with benchmarks of your own."] * (EXAMPLE in written)
    steps.append(f"Get a first verdict: bench-ci run {MATRIX}")
    workflows = [name for name in FILES if name.startswith(".github/")]
    if not set(workflows) <= set(written):
        steps.append(
            "The options changed no workflow that was kept. To write one afresh, delete it and run init again."
        )
    if set(workflows) & set(written):
        if scaffold.action == _STAND_IN_ACTION:
            steps.append(f"In the workflows, replace {_STAND_IN_ACTION[:-3]} with your copy of bench-ci on GitHub.")
        if not scaffold.install:
            steps.append("In the workflows, add your dependencies to each `install`.")
    for kind, names in (("variables", scaffold.variables), ("secrets", scaffold.secrets)):
        if names and NIGHTLY in written:
            steps.append(f"In the repository's settings, create the Actions {kind} {', '.join(names)}.")
    return [*steps, 'Commit, open a pull request, and make its check "bench / gate" a required one.']


def _ignore_results(path: Path) -> None:
    from bench_ci.util.files import read_bytes, write_atomically

    before = read_bytes(path, 2**24) if path.exists() else b""
    if _IGNORED.strip("/").encode() not in [line.strip(b"/ ") for line in before.splitlines()]:
        write_atomically(path, before + b"\n" * (before[-1:] not in (b"", b"\n")) + f"{_IGNORED}\n".encode())
        print(f"added  {_IGNORED} to .gitignore")

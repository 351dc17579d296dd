"""`bench-ci init`: set a repository up."""

import re
from pathlib import Path
from typing import Annotated

import typer

from bench_ci.records.errors import InputError

TEMPLATES = Path(__file__).resolve().parent.parent / "templates"
MATRIX = "matrices/bench.yaml"
EXAMPLE = "benchmarks/bench_example.py"
FILES = {
    EXAMPLE: "bench_example.py.txt",
    MATRIX: "matrix.yaml",
    ".github/workflows/bench-pr.yml": "pr.yml",
    ".github/workflows/bench-nightly.yml": "nightly.yml",
    ".github/workflows/bench-comment.yml": "comment.yml",
}
_IGNORED = ".bench-ci/"


def init(
    action: Annotated[
        str, typer.Option(metavar="OWNER/NAME@REF", help="The copy of bench-ci that the workflows use.")
    ] = "org/bench-ci@v1",
) -> None:
    """Write a matrix, an example benchmark and workflows into this repository. No file is overwritten.

    \b
    Example:
      bench-ci init
    """
    from bench_ci.plan.what import benchmark_files
    from bench_ci.records.files import write_atomically
    from bench_ci.runner.git import top_level

    named = re.fullmatch(r"([\w.-]+/[\w.-]+)@([\w./-]+)", action)
    if not named:
        raise InputError(f"--action takes OWNER/NAME@REF, like org/bench-ci@v1, not '{action}'")
    root = top_level(Path.cwd()) or Path.cwd()
    for name, template in FILES.items():
        path = root / name
        if path.exists() or path.is_symlink():
            print(f"kept   {name}")
        elif name != EXAMPLE or not benchmark_files(path.parent):
            text = (TEMPLATES / template).read_text(encoding="utf-8")
            write_atomically(path, re.sub(r"org/bench-ci(\S*)@v1", rf"{named[1]}\g<1>@{named[2]}", text).encode())
            print(f"wrote  {name}")
    _ignore_results(root / ".gitignore")
    place = "" if root == Path.cwd().resolve() else f", in {root}"
    print(f"\nNext{place}:\n  bench-ci run {MATRIX}")
    print("Then name your dependencies under `install` in the workflows, commit, and open a pull request.")


def _ignore_results(path: Path) -> None:
    from bench_ci.records.files import read_bytes, write_atomically

    before = read_bytes(path, 2**24) if path.exists() else b""
    if _IGNORED.strip("/").encode() not in [line.strip(b"/ ") for line in before.splitlines()]:
        write_atomically(path, before + b"\n" * (before[-1:] not in (b"", b"\n")) + f"{_IGNORED}\n".encode())
        print(f"added  {_IGNORED} to .gitignore")

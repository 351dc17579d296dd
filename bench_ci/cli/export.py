"""`bench-ci export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bench_ci.cli.sources import load_sources
from bench_ci.util.errors import InputError, refusal, suggestion


def export(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Files, folders or stores.")],
    format_name: Annotated[str, typer.Option("--format", metavar="NAME", help="csv, gpt-fast or pytorch-v3.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")] = None,
) -> None:
    """Convert results to another tool's format.

    \b
    Example:
      bench-ci export results/ --format csv --out results.csv
    """
    from bench_ci.formats import WRITERS

    write = WRITERS.get(format_name.lower())
    if write is None:
        raise InputError(f"cannot write the format '{format_name}'; {suggestion(format_name, WRITERS)}")
    all_results = load_sources(sources)
    if not any(results.cases or results.planned for results in all_results):
        raise InputError(f"there are no results in {', '.join(sources)}")
    data = write(all_results).encode()
    if out is None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        _save(out, data)


def _save(out: Path, data: bytes) -> None:
    from bench_ci.util.files import write_atomically

    try:
        # Renaming a file over a link, a pipe or /dev/null would replace it.
        if out.is_symlink() or (out.exists() and not out.is_file()):
            out.write_bytes(data)
        else:
            write_atomically(out, data)
    except OSError as error:
        raise refusal(f"cannot write {out}", error) from error

"""`bench-ci rebuild`: a store's Parquet, afresh from its runs."""

import sys
from typing import Annotated

import typer

from bench_ci.util.errors import InputError
from bench_ci.util.secrets import redact


def rebuild(store: Annotated[str, typer.Argument(help="A store in a folder or a bucket.")]) -> None:
    """Check a store's history and derive its Parquet again.

    Months that have ended are merged into one file for each benchmark, which makes queries faster.

    \b
    Example:
      bench-ci rebuild s3://my-bucket/benchmarks
    """
    from bench_ci.store import writing

    runs, files, damaged = writing.rebuild(store)
    print(f"Rebuilt the Parquet of {redact(store)}. Runs: {runs:,}. Files: {files:,}.", file=sys.stderr)
    if damaged:
        raise InputError("\n  ".join(["these objects were left out:", *damaged]))

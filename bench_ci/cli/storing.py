"""The flags of the commands that keep and convert results."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bench_ci.cli.options import STORE_HELP
from bench_ci.cli.output import print_json
from bench_ci.util.errors import InputError
from bench_ci.util.progress import say
from bench_ci.util.secrets import redact


def upload(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Results files, folders or stores.")],
    store: Annotated[str, typer.Option(metavar="URL", help=STORE_HELP)],
    as_json: Annotated[bool, typer.Option("--json", help="Print what went where as JSON.")] = False,
) -> None:
    """Keep results in a store, and verify that they arrived.

    Uploading the same results again stores nothing new, so it is always safe to repeat.

    \b
    Example:
      bench-ci upload results/ --store s3://my-bucket/benchmarks
    """
    from bench_ci.commands.upload import upload
    from bench_ci.report.plain_text import describe_upload

    uploaded = upload(sources, store)
    say(describe_upload(uploaded))
    if as_json:
        print_json(store=redact(store), objects=[receipt.as_json() for receipt in uploaded.receipts])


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
    from bench_ci.commands.export import export

    data = export(sources, format_name, out)
    if out is None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def rebuild(store: Annotated[str, typer.Argument(help="A store: a folder, a git branch or a bucket.")]) -> None:
    """Check a store's history, and derive its index and its Parquet again.

    Months that have ended are merged into one file for each benchmark, which makes queries faster.

    \b
    Example:
      bench-ci rebuild s3://my-bucket/benchmarks
    """
    from bench_ci.commands.rebuild import rebuild

    runs, files, damaged = rebuild(store)
    say(f"Rebuilt {redact(store)}. Runs: {runs:,}. Parquet files: {files:,}.")
    if damaged:
        raise InputError("\n  ".join(["these objects were left out:", *damaged]))

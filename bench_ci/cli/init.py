"""The flags of `bench-ci init`."""

from pathlib import Path
from typing import Annotated

import typer


def init(
    action: Annotated[
        str, typer.Option(metavar="OWNER/NAME@REF", help="The copy of bench-ci on GitHub that the workflows use.")
    ] = "org/bench-ci@v1",
    install: Annotated[
        str,
        typer.Option(
            metavar="CMD", help="How a runner installs your dependencies, in place of a script.", show_default=False
        ),
    ] = "",
    store: Annotated[
        str, typer.Option(metavar="URL", help="Where nightlies go: git:BRANCH, s3://BUCKET/PREFIX or gs://…")
    ] = "git:bench-results",
    s3_endpoint: Annotated[
        str, typer.Option(metavar="URL", help="The address of MinIO or another S3 service.", show_default=False)
    ] = "",
) -> None:
    """Write a matrix, an install script and workflows that fit this repository. No file is overwritten.

    \b
    Example:
      bench-ci init --action org/bench-ci@v1
    """
    from bench_ci.commands.init import init
    from bench_ci.commands.scaffold import Scaffold

    done = init(Scaffold(action, store, install, s3_endpoint))
    for name, written in done.files.items():
        print(f"wrote  {name}" if written else f"kept   {name}")
    if done.ignored:
        print(f"added  {done.ignored} to .gitignore")
    print("\nNext:" if done.root == Path.cwd().resolve() else f"\nNext, in {done.root}:")
    for number, step in enumerate(done.next_steps, 1):
        print(f"  {number}. {step}")

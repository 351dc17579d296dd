"""What the commands that end in a verdict have in common."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from bench_ci.model.places import DEFAULT_TARGETS

if TYPE_CHECKING:
    from bench_ci.model.verdict import Report

INTERRUPTED = 130

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and all else on standard error.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on an inconclusive verdict too.")]
Accept = Annotated[
    list[str] | None,
    typer.Option(metavar="CASE", help="Let this case or benchmark pass though it is regressed or incomparable."),
]
Targets = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help=f"A targets file or folder; by default the matrix's, or {DEFAULT_TARGETS}."),
]


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def conclude(report: "Report", as_json: bool, strict: bool, exit_code: int = 0) -> NoReturn:
    """Prints the report and exits. `exit_code` is that of a failure beside the gate's own."""
    from bench_ci.report.terminal import print_report

    print_report(report, sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(report.as_json(), allow_nan=False))
    raise typer.Exit(exit_code or int(report.fails(strict)))

"""Printing a result, and the exit code that goes with it."""

import json
import sys
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from bench_ci.model.verdict import Report


def print_json(**fields: object) -> None:
    """Every command's document has these three keys."""
    print(json.dumps({"version": 1, "verdict": "pass", "rows": []} | fields, allow_nan=False))


def conclude(report: "Report", as_json: bool, strict: bool, exit_code: int = 0) -> NoReturn:
    """Prints the report and exits. `exit_code` is that of a failure beside the gate's own."""
    from bench_ci.report.terminal import print_report

    print_report(report, sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(**report.as_json())
    raise typer.Exit(exit_code or int(report.fails(strict)))

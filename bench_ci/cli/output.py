"""Printing a result, and the exit code that goes with it."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from bench_ci.model.verdict import Report


def print_json(**fields: object) -> None:
    """Every command's document has these three keys."""
    print(json.dumps({"version": 1, "verdict": "pass", "rows": []} | fields, allow_nan=False))


def write_junit(path: Path | None, report: "Report", strict: bool) -> None:
    if path:
        from bench_ci.report.junit import junit_xml
        from bench_ci.util.files import write_atomically

        write_atomically(path, junit_xml(report, strict))


def start_junit(ctx: typer.Context, path: Path | None) -> Path | None:
    """A command that dies leaves a failure, and not the report of an earlier one."""
    if path and not ctx.resilient_parsing:
        from bench_ci.model.verdict import Report

        write_junit(path, Report(), strict=False)
    return path


def conclude(
    report: "Report",
    as_json: bool,
    strict: bool,
    junit: Path | None,
    exit_code: int = 0,
    all_cases: bool = False,
    places: Sequence[Path] = (),
) -> NoReturn:
    """Prints and exits. `exit_code` is that of a failure beside the gate's own, and `places` hold the results."""
    from bench_ci.report.terminal import print_report
    from bench_ci.report.traces import with_trace_paths

    print_report(with_trace_paths(report, places), sys.stderr if as_json else sys.stdout, all_cases)
    if as_json:
        print_json(**report.as_json())
    write_junit(junit, report, strict)
    raise typer.Exit(exit_code or int(report.fails(strict)))

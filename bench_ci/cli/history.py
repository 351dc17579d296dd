"""The flags of the commands that read a history."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from bench_ci.cli.options import Json, Junit, Strict, Targets
from bench_ci.cli.output import print_json, write_junit
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.units import parse_percent
from bench_ci.util.progress import say

Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Stores, results files or folders.")]
Branch = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose history; by default main, or the branch with the most runs.")
]
Threshold = Annotated[str | None, typer.Option(metavar="N%", help="The smallest change to report; 3% by default.")]
SuiteWide = Annotated[
    bool,
    typer.Option("--suite-wide", help="Allow one false alert a month in all, not one in 1,000 nights of each series."),
]


def history(
    sources: Sources,
    replay: Annotated[bool, typer.Option("--replay", help="Show what each night would have reported.")] = False,
    branch: Branch = None,
    threshold: Threshold = None,
    suite_wide: SuiteWide = False,
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Find lasting changes: steps, drift, and cases that start to fail or disappear. Fails while an alert is open.

    \b
    Example:
      bench-ci history .bench-ci/store
    """
    # The process ends with this command and makes no garbage in cycles, so looking for it only costs time.
    gc.disable()
    from bench_ci.commands.history import HistoryOptions, history
    from bench_ci.report.terminal_history import print_history

    found = history(HistoryOptions(sources, branch, _smallest(threshold), suite_wide))
    report, alerts = found.report(replay), found.alerts()
    report.notes[:0] = found.notes
    print_history(report, alerts, found.timelines, replay, sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(**report.as_json(), alerts=[alert.as_json() for alert in alerts])
    write_junit(junit, report, strict)
    gc.freeze()
    raise typer.Exit(int(report.fails(strict)))


def dashboard(
    sources: Sources,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write index.html and its files.")],
    targets: Targets = None,
    branch: Branch = None,
    threshold: Threshold = None,
    suite_wide: SuiteWide = False,
) -> None:
    """Write a static site of alerts and charts. It needs no server and no network.

    \b
    Example:
      bench-ci dashboard .bench-ci/store --out site
    """
    from bench_ci.commands.dashboard import dashboard
    from bench_ci.commands.history import HistoryOptions

    print(dashboard(HistoryOptions(sources, branch, _smallest(threshold), suite_wide), out, targets, say))


def _smallest(threshold: str | None) -> float:
    return THRESHOLD if threshold is None else parse_percent(threshold)

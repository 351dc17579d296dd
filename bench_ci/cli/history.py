"""`bench-ci history`: lasting changes over time."""

import gc
import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.sources import load_timelines
from bench_ci.model.units import counted

if TYPE_CHECKING:
    from bench_ci.history.analysis import Analysis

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
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Find lasting changes: steps, drift, and cases that start to fail or disappear. Fails while an alert is open.

    \b
    Example:
      bench-ci history .bench-ci/store
    """
    # The process ends with this command and makes no garbage in cycles, so looking for it only costs time.
    gc.disable()
    from bench_ci.history.analysis import count_series
    from bench_ci.report.terminal_history import print_history

    found, notes = analyse_sources(sources, branch, threshold, suite_wide)
    report, alerts = found.report(replay), found.alerts()
    report.notes[:0] = notes
    nights = max((len(timeline.points) for timeline in found.timelines), default=0)
    extent = f"{count_series(found.timelines):,} series over {counted(nights, 'night')}"
    print_history(report, alerts, extent, replay, sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(report.as_json() | {"alerts": [alert.as_json() for alert in alerts]}, allow_nan=False))
    gc.freeze()
    raise typer.Exit(int(report.fails(strict)))


def analyse_sources(
    sources: list[str], branch: str | None = None, threshold: str | None = None, suite_wide: bool = False
) -> "tuple[Analysis, list[str]]":
    """With notes on what was left out or damaged."""
    from bench_ci.history.accepted import read_accepted
    from bench_ci.history.analysis import analyse
    from bench_ci.history.changes import THRESHOLD
    from bench_ci.model.units import parse_percent

    smallest = THRESHOLD if threshold is None else parse_percent(threshold)
    accepted = read_accepted()
    timelines, notes = load_timelines(sources, branch)
    analysis = analyse(timelines, smallest, suite_wide, accepted)
    return analysis, [*notes, *analysis.notes]

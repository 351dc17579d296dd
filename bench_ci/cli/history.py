"""The flags of the commands that read a history."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli.measuring import CompileThreshold, Out
from bench_ci.cli.options import STORE_HELP, Json, Junit, Strict, Targets, takes_what
from bench_ci.cli.output import print_json, write_junit
from bench_ci.util.progress import say

if TYPE_CHECKING:
    from bench_ci.history.analysis import Analysis
    from bench_ci.measure.request import Request

Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Stores, results files or folders.")]
Branch = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose history; by default main, or the branch with the most runs.")
]
Threshold = Annotated[str | None, typer.Option(metavar="N%", help="The smallest change to report; 3% by default.")]
SuiteWide = Annotated[bool, typer.Option("--suite-wide", help="Leave out what is only suspected.")]


def history(
    sources: Sources,
    replay: Annotated[bool, typer.Option("--replay", help="Show what each night would have reported.")] = False,
    branch: Branch = None,
    threshold: Threshold = None,
    compile_threshold: CompileThreshold = None,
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
    from bench_ci.commands.history import HistoryOptions, history, how_to_confirm

    found = history(HistoryOptions.parse(sources, branch, threshold, compile_threshold, suite_wide))
    if not replay:
        found.notes += how_to_confirm(found, sources)
    _conclude(found, replay, as_json, strict, junit)


@takes_what
def confirm(
    request: "Request",
    store: Annotated[str, typer.Option(metavar="URL", help=STORE_HELP, show_default=False)],
    branch: Branch = None,
    threshold: Threshold = None,
    compile_threshold: CompileThreshold = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="The time allowed for each comparison.")] = "10m",
    no_bisect: Annotated[bool, typer.Option("--no-bisect", help="Do not search for the culprits.")] = False,
    out: Out = None,
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Settle a history's suspicions by comparing their commits, and bisect the real ones. Ends as `history` does.

    \b
    Example:
      bench-ci confirm benchmarks/ --store .bench-ci/store
    """
    from bench_ci.commands.confirm import ConfirmOptions, confirm
    from bench_ci.commands.history import HistoryOptions
    from bench_ci.measure.request import Limits
    from bench_ci.report.terminal import print_report

    of_history = HistoryOptions.parse([store], branch, threshold, compile_threshold)
    options = ConfirmOptions(
        request, of_history, Limits.parse(threshold, compile_threshold, budget), not no_bisect, out
    )
    _conclude(confirm(options, say, lambda report: print_report(report, sys.stderr)), False, as_json, strict, junit)


def _conclude(found: "Analysis", replay: bool, as_json: bool, strict: bool, junit: Path | None) -> None:
    from bench_ci.report.terminal_history import print_history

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
    compile_threshold: CompileThreshold = None,
    suite_wide: SuiteWide = False,
) -> None:
    """Write a static site of alerts and charts. It needs no server and no network.

    \b
    Example:
      bench-ci dashboard .bench-ci/store --out site
    """
    from bench_ci.commands.dashboard import dashboard
    from bench_ci.commands.history import HistoryOptions

    print(dashboard(HistoryOptions.parse(sources, branch, threshold, compile_threshold, suite_wide), out, targets, say))

"""`bench-ci dashboard`: a history as a static site."""

from pathlib import Path
from typing import Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.history import Branch, Sources, SuiteWide, Threshold, analyse_sources
from bench_ci.util.errors import InputError


def dashboard(
    sources: Sources,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write index.html and its files.")],
    targets: verdicts.Targets = None,
    branch: Branch = None,
    threshold: Threshold = None,
    suite_wide: SuiteWide = False,
) -> None:
    """Write a static site of alerts and charts. It needs no server and no network.

    \b
    Example:
      bench-ci dashboard .bench-ci/store --out site
    """
    from bench_ci.formats.target_files import load_targets, target_paths
    from bench_ci.report.dashboard import check_folder, write_site
    from bench_ci.report.dashboard_data import site_data

    check_folder(out)
    analysis, notes = analyse_sources(sources, branch, threshold, suite_wide)
    if not analysis.timelines:
        raise InputError(" ".join(["there is no history to show.", *notes]).removesuffix("."))
    for note in notes:
        verdicts.say(note)
    # As in the gate, imported results are not held to targets that merely lie in the default place.
    imported = not any(series.definition for timeline in analysis.timelines for series in timeline.series)
    files = load_targets([] if imported and not targets else target_paths(targets, []))
    index, blocks = site_data(analysis, [*notes, *analysis.silent_devices()], files)
    print(write_site(index, blocks, out))

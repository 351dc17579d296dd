"""A history as a static site."""

from pathlib import Path

from bench_ci.commands.history import HistoryOptions, history
from bench_ci.formats.target_files import load_targets
from bench_ci.history.forge import find_forge
from bench_ci.report.dashboard import check_folder, write_site
from bench_ci.report.dashboard_data import site_data
from bench_ci.targets.reading import target_paths
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say


def dashboard(options: HistoryOptions, out: Path, targets: Path | None, say: Say) -> Path:
    """Gives the first page."""
    check_folder(out)
    analysis = history(options)
    if not analysis.timelines:
        raise InputError(" ".join(["there is no history to show.", *analysis.notes]).removesuffix("."))
    for note in analysis.notes:
        say(note)
    # As in the gate, imported results are not held to targets that merely lie in the default place.
    imported = not any(series.definition for timeline in analysis.timelines for series in timeline.series)
    files = load_targets([] if imported and not targets else target_paths(targets, []))
    index, blocks = site_data(analysis, files, find_forge(analysis.timelines, Path.cwd()))
    return write_site(index, blocks, out)

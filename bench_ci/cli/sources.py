"""What a SOURCE argument means, for every command that takes one."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bench_ci.util.errors import InputError

if TYPE_CHECKING:
    from bench_ci.model.results import Results
    from bench_ci.model.timeline import Timeline


def load_sources(sources: list[str]) -> list["Results"]:
    """The results in these files, folders and stores. Results that several of them hold count once."""
    from bench_ci.formats.reading import read_path, without_repeats
    from bench_ci.store import is_store

    _refuse_empty(sources)
    return without_repeats(
        results
        for source in sources
        for results in (_from_store(source) if is_store(source) else read_path(Path(source)))
    )


def load_timelines(sources: list[str], branch: str | None = None) -> "tuple[list[Timeline], list[str]]":
    """The same results as one branch's history on each device, with notes on what is left out."""
    from bench_ci.formats.reading import read_each, read_file, without_cycle_collection
    from bench_ci.history.timelines import choose_runs, timelines
    from bench_ci.model.run_summary import RunSummary, summary_of
    from bench_ci.model.run_table import RunTable
    from bench_ci.store import is_store
    from bench_ci.store.reading import read_summaries

    run_table, proposed = RunTable(), set()

    def take(summary: RunSummary) -> None:
        if summary["comparison"] or summary["job"].proposes:
            proposed.add(summary["id"])
        else:
            run_table.add(summary)

    def read(path: Path) -> None:
        from bench_ci.formats.plain_columns import read_columns

        for results in () if read_columns(path, run_table) else read_file(path):
            take(summary_of(results))

    _refuse_empty(sources)
    with without_cycle_collection():
        for source in dict.fromkeys(sources):
            if is_store(source):
                run_table.notes += read_summaries(source, take)
            else:
                list(read_each(Path(source), read))
    if proposed:
        run_table.notes.append(f"Runs of pull requests and comparisons, which are left out: {len(proposed):,}.")
    return timelines(run_table, choose_runs(run_table, branch)), run_table.notes


def _refuse_empty(sources: list[str]) -> None:
    if not all(sources):
        # As a path it would be the current folder, and an unset variable is the likelier cause.
        raise InputError("a SOURCE is empty; give a file, a folder or a store")


def _from_store(url: str) -> list["Results"]:
    from bench_ci.model.results import measured_at
    from bench_ci.store import read_store

    found, damaged = read_store(url)
    for message in damaged:
        print(f"warning: {message}", file=sys.stderr)
    if found:
        newest = max(found, key=measured_at)
        newest.notes += damaged
    return found

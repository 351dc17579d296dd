"""Reads sources as one branch's history on each device."""

import itertools
from collections.abc import Callable
from pathlib import Path

from bench_ci.formats.reading import read_each, summarise_file, without_cycle_collection
from bench_ci.history.timelines import choose_runs, timelines
from bench_ci.model.run_summary import RunSummary
from bench_ci.model.run_table import RunTable
from bench_ci.model.timeline import Timeline
from bench_ci.store.location import is_store
from bench_ci.store.reading import read_summaries, refuse_damage
from bench_ci.store.sources import refuse_empty


def load_timelines(
    sources: list[str],
    branch: str | None = None,
    on_damage: Callable[[list[str]], None] = refuse_damage,
    keep: Callable[[RunSummary], bool] = lambda _: True,
) -> tuple[list[Timeline], list[str]]:
    """With notes on what is left out."""
    run_table, proposed = RunTable(), set()

    def take(summary: RunSummary) -> None:
        if summary["comparison"] or summary["job"].proposes:
            proposed.add(summary["id"])
        elif keep(summary):
            run_table.add(summary)

    refuse_empty(sources)
    with without_cycle_collection():
        for source in dict.fromkeys(sources):
            if is_store(source):
                on_damage(read_summaries(source, take))
            else:
                for summary in itertools.chain.from_iterable(read_each(Path(source), summarise_file)):
                    take(summary)
    if proposed:
        run_table.notes.append(f"Runs of pull requests and comparisons, which are left out: {len(proposed):,}.")
    return timelines(run_table, choose_runs(run_table, branch)), run_table.notes

"""What a SOURCE argument means: a file, a folder of files, or a store."""

import logging
from pathlib import Path

from bench_ci.formats.reading import read_path, without_repeats
from bench_ci.model.results import Results, measured_at
from bench_ci.plan.durations import RECENT_RUNS
from bench_ci.store.location import is_store
from bench_ci.store.reading import read_store
from bench_ci.store.recent import read_recent
from bench_ci.util.errors import InputError


def load_sources(sources: list[str]) -> list[Results]:
    """Results that several of them hold count once."""
    refuse_empty(sources)
    return without_repeats(
        results
        for source in sources
        for results in (_from_store(source) if is_store(source) else read_path(Path(source)))
    )


def load_recent(source: str | None) -> list[Results]:
    """Enough for the cases' durations."""
    if source is None:
        return []
    return read_recent(source, Path.cwd(), RECENT_RUNS) if source and is_store(source) else load_sources([source])


def refuse_empty(sources: list[str]) -> None:
    if not all(sources):
        # As a path it would be the current folder, and an unset variable is the likelier cause.
        raise InputError("a SOURCE is empty; give a file, a folder or a store")


def _from_store(url: str) -> list[Results]:
    found, damaged = read_store(url)
    for message in damaged:
        logging.getLogger(__name__).warning("warning: %s", message)
    if found:
        max(found, key=measured_at).notes += damaged
    return found

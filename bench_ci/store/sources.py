"""What a SOURCE argument means: a file, a folder of files, or a store."""

from pathlib import Path

from bench_ci.formats.reading import read_path, without_repeats
from bench_ci.model.results import Results, measured_at
from bench_ci.plan.durations import RECENT_RUNS
from bench_ci.store.baseline import read_recent
from bench_ci.store.location import is_store
from bench_ci.store.reading import read_store, refuse_damage
from bench_ci.store.recent import read_newest
from bench_ci.util.errors import InputError


def load_sources(sources: list[str]) -> list[Results]:
    """Results that several of them hold count once."""
    refuse_empty(sources)
    read = [read_store(source) if is_store(source) else (read_path(Path(source)), []) for source in sources]
    refuse_damage([message for _, damaged in read for message in damaged])
    return without_repeats(results for found, _ in read for results in found)


def load_newest(source: str) -> list[Results]:
    """Of a store, each device's results for the commit that it measured last."""
    if not (source and is_store(source)):
        return load_sources([source])
    return without_repeats(sorted((one for found in read_newest(source, 1) for one in found), key=measured_at))


def load_recent(source: str | None) -> list[Results]:
    """Enough for the cases' durations."""
    if source is None:
        return []
    return read_recent(source, Path.cwd(), RECENT_RUNS) if source and is_store(source) else load_sources([source])


def refuse_empty(sources: list[str]) -> None:
    if not all(sources):
        # As a path it would be the current folder, and an unset variable is the likelier cause.
        raise InputError("a SOURCE is empty; give a file, a folder or a store")

"""What a SOURCE argument means, for every command that takes one."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bench_ci.records.results import Results


def load_sources(sources: list[str]) -> list["Results"]:
    """The results in these files, folders and stores. Results that several of them hold count once."""
    from bench_ci.formats.reading import read_path, without_repeats
    from bench_ci.records.errors import InputError
    from bench_ci.store import is_store

    if not all(sources):
        # As a path it would be the current folder, and an unset variable is the likelier cause.
        raise InputError("a SOURCE is empty; give a file, a folder or a store")
    return without_repeats(
        results
        for source in sources
        for results in (_from_store(source) if is_store(source) else read_path(Path(source)))
    )


def _from_store(url: str) -> list["Results"]:
    from bench_ci.store import read_store

    found, damaged = read_store(url)
    for message in damaged:
        print(f"warning: {message}", file=sys.stderr)
    if found:
        newest = max(found, key=lambda results: results.timestamp.timestamp() if results.timestamp else 0)
        newest.notes += damaged
    return found

"""Derive a store's index and Parquet afresh from its runs."""

from bench_ci.store import parquet
from bench_ci.store.layout import MARKER, PARQUET, REBUILDING, TIMES, VERSION, marker, month_of, time_key
from bench_ci.store.location import open_store
from bench_ci.store.reading import fetch_all
from bench_ci.store.recent import read_times
from bench_ci.util.errors import InputError
from bench_ci.util.grouping import grouped
from bench_ci.util.secrets import redact


def rebuild(url: str) -> tuple[int, int, list[str]]:
    """Gives the number of runs and of Parquet files, and what is damaged."""
    damaged: list[str] = []
    with open_store(url) as objects:
        # Listed before the runs, so that the files of an upload that comes meanwhile are not taken for leftovers.
        old = grouped(objects.keys(PARQUET), lambda key: key.partition("/month=")[2].partition("/")[0])
        times = read_times(objects, damaged)
        if not times and not damaged:
            raise InputError(f"there is no branch history in {redact(url)}")

        def write_index() -> None:
            absent = {time_key(entry, time) for entry, time in times.items()}.difference(objects.keys(TIMES))
            objects.map(lambda key: objects.create(key, b""), absent)
            # A damaged run has no time to be indexed by, and readers that trusted the index would pass over it.
            if not damaged and objects.read(MARKER) != marker(VERSION):
                objects.create(MARKER, marker(VERSION), overwrite=True)

        objects.publish(write_index)
        files = 0
        if objects.holds_parquet:
            objects.create(REBUILDING, b"")
            months = grouped(times, lambda entry: month_of(times[entry]))
            for month in sorted(months.keys() | old.keys()):  # one at a time, as years of runs do not fit in memory
                runs, unread = fetch_all(objects, months.get(month, []))
                files += parquet.replace(objects, old.get(month, []), runs)
                damaged += unread
            objects.delete(REBUILDING)
    return len(times), files, damaged

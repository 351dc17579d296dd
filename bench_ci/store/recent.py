"""The end of a store's history, found by the index of times."""

import logging
from collections.abc import Callable, Iterator

from pydantic import BaseModel

from bench_ci.model.results import Results, Time
from bench_ci.store.layout import RUNS, TIMES, VERSION, Entry, time_key
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.store.reading import fetch_all, fetch_each, list_history, refuse_damage
from bench_ci.util.grouping import grouped

_SLOW_WITHOUT_INDEX = 100


class Dated(BaseModel):
    timestamp: Time


def read_times(objects: Objects, damaged: list[str]) -> dict[Entry, Time]:
    """From the runs themselves, so all are downloaded."""
    found = fetch_each(objects, list_history(objects), lambda data, _: Dated.model_validate_json(data), damaged)
    return {entry: dated.timestamp for entry, dated in found}


def read_newest(url: str, commits: int, counts: Callable[[Results], bool] = lambda _: True) -> Iterator[list[Results]]:
    """For each device, its results of each of the commits that it measured last, the newest first."""
    with open_store(url) as objects:
        for device, months in _index(objects).items():
            yield from _by_commit(objects, device, months, commits, counts)


def _by_commit(
    objects: Objects, device: str, months: Iterator[list[str]], most: int, counts: Callable[[Results], bool]
) -> Iterator[list[Results]]:
    # A key outlasts a run that was superseded or deleted, so only those of runs that count give a commit its place.
    places: dict[str, set[str]] = {}
    given: list[str] = []
    for keys in months:
        for key in keys:
            time, _, commit = key.rpartition("_")
            # Of commits with the same time, none is the newer.
            if len(given) >= most and time != given[-1]:
                return
            if commit not in places or key in places[commit]:
                entries = [one for one in list_history(objects, f"{RUNS}{commit}/") if one.device in (device, "")]
                found, damaged = fetch_all(objects, entries)
                refuse_damage(damaged)
                places[commit] = {time_key(entry, one.timestamp) for entry, one in found.items() if counts(one)}
                if key in places[commit]:
                    places[commit].clear()
                    given.append(time)
                    yield list(filter(counts, found.values()))
        if len(given) >= most:
            return


def _index(objects: Objects) -> dict[str, Iterator[list[str]]]:
    """Each device's keys by month, the newest first. A month is listed only once it is reached."""

    def newest_first(folder: str) -> Iterator[list[str]]:
        for month in sorted(objects.keys(folder, deep=False), reverse=True):
            yield sorted(objects.keys(month), reverse=True)

    if objects.version == VERSION and (folders := objects.keys(TIMES, deep=False)):
        return {folder.split("/")[1]: newest_first(folder) for folder in sorted(folders)}
    damaged: list[str] = []
    keys = sorted((time_key(*item) for item in read_times(objects, damaged).items()), reverse=True)
    refuse_damage(damaged)
    if len(keys) > _SLOW_WITHOUT_INDEX:
        logging.getLogger(__name__).warning("warning: the store was read whole; `bench-ci rebuild` gives it an index")
    return {device: iter([own]) for device, own in grouped(keys, lambda key: key.split("/")[1]).items()}

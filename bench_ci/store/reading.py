"""Reading results back, each checked against the checksum in its name."""

from collections.abc import Callable, Iterable, Iterator

from pydantic_core import from_json

from bench_ci.model.results import Results, measured_at
from bench_ci.model.results_file import parse_results
from bench_ci.model.run_summary import RunSummary, read_summary, summary_of
from bench_ci.store.layout import RUNS, Entry, checksum, current, parse_keys
from bench_ci.store.location import open_store
from bench_ci.store.objects import Answer, Objects
from bench_ci.util.errors import InputError


def read_store(url: str, choose: Callable[[list[Entry]], list[Entry]] = current) -> tuple[list[Results], list[str]]:
    """The history of all branches, oldest first, and a message for each damaged object."""
    with open_store(url) as objects:
        found, damaged = fetch_all(objects, choose(parse_keys(objects.keys(RUNS))))
    return list(found.values()), damaged


def read_summaries(url: str, take: Callable[[RunSummary], object]) -> list[str]:
    """As `read_store`, for a reader that needs no samples."""
    damaged: list[str] = []
    with open_store(url) as objects:
        for _, summary in fetch_each(objects, list_history(objects), as_summary, damaged):
            take(summary)
    return damaged


def refuse_damage(damaged: list[str]) -> None:
    """A damaged object may hold the newest results, so the others give no verdict."""
    if damaged:
        raise InputError("\n  ".join(["the store cannot be read whole:", *damaged]))


def list_history(objects: Objects, folder: str = RUNS) -> list[Entry]:
    return current(parse_keys(objects.keys(folder)))


def as_results(data: bytes, name: str) -> Results:
    return parse_results(from_json(data), name)  # unlike the standard parser, it limits nesting


def as_summary(data: bytes, name: str) -> RunSummary:
    return read_summary(data) or summary_of(as_results(data, name))


def fetch_each(
    objects: Objects, entries: Iterable[Entry], parse: Callable[[bytes, str], Answer], damaged: list[str]
) -> Iterator[tuple[Entry, Answer]]:
    """The sound runs, a few at a time so that a long history is never held whole. Adds the others to `damaged`."""

    def fetch(entry: Entry) -> tuple[Entry, Answer] | None:
        name = objects.address(entry.key)
        if not entry.checksum:
            damaged.append(f"{name} was not read, as bench-ci did not give it that name; move it out of the store")
            return None
        try:
            data = objects.read(entry.key) or b""
            if checksum(data) == entry.checksum:
                return entry, parse(data, name)
            fault = f"{name} is damaged: its content does not match the checksum in its name"
        except InputError as error:
            fault = str(error)
        except ValueError:
            fault = f"{name} is damaged: it is not JSON of results"
        damaged.append(f"{fault}; delete it, and upload or measure its results again")
        return None

    ordered, batch = sorted(entries, key=lambda entry: entry.key), 4 * objects.requests_at_once
    objects.prefetch(entry.key for entry in ordered)
    for first in range(0, len(ordered), batch):
        yield from filter(None, objects.map(fetch, ordered[first : first + batch]))


def fetch_all(objects: Objects, entries: Iterable[Entry]) -> tuple[dict[Entry, Results], list[str]]:
    """The sound results, oldest first, and a message for each of the others."""
    damaged: list[str] = []
    found = sorted(fetch_each(objects, entries, as_results, damaged), key=lambda item: measured_at(item[1]))
    return dict(found), sorted(damaged)

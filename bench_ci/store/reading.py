"""Reading results back, each checked against the checksum in its name."""

from collections.abc import Callable, Iterable

from pydantic_core import from_json

from bench_ci.model.results import Results, measured_at
from bench_ci.model.results_file import parse_results
from bench_ci.model.run_summary import RunSummary, read_summary, summary_of
from bench_ci.store.layout import FORMAT, MARKER, RUNS, VERSION, Entry, checksum, current, parse_key
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.util.errors import InputError


def read_store(url: str) -> tuple[list[Results], list[str]]:
    """The history of all branches, oldest first, and a message for each damaged object."""
    with open_store(url) as objects:
        entries, strays = list_history(objects)
        found, damaged = fetch_all(objects, entries)
    return list(found.values()), strays + damaged


def check_marker(objects: Objects, data: bytes | None) -> list[str]:
    """Refuses a store of a later layout. A damaged marker is reported, and hides nothing else."""
    if data is None:
        return []
    try:
        marker = from_json(data)
    except ValueError:
        marker = None
    if not isinstance(marker, dict) or marker.get("format") != FORMAT:
        return [f"{objects.address(MARKER)} is damaged; delete it, and the next upload writes it again"]
    if marker.get("version") != VERSION:
        raise InputError(
            f"{objects.address('')} has layout version {marker.get('version')}, and this bench-ci knows {VERSION}; "
            "upgrade bench-ci"
        )
    return []


def list_history(objects: Objects) -> tuple[list[Entry], list[str]]:
    """The entries that count, and a message for each object that is none."""
    keys = objects.keys(RUNS)
    problems = check_marker(objects, objects.read(MARKER))
    entries = []
    for key in keys:
        if entry := parse_key(key):
            entries.append(entry)
        elif not _is_hidden(key):
            problems.append(f"{objects.address(key)} was not read: bench-ci did not give it that name")
    return current(entries), problems


def _is_hidden(key: str) -> bool:
    """A writer's draft, or what file managers and bucket consoles leave behind."""
    return key.endswith("/") or key.rpartition("/")[2].startswith(".")


def _download(objects: Objects, entry: Entry) -> bytes:
    name = objects.address(entry.key)
    data = objects.read(entry.key)
    if data is None:
        raise InputError(f"{name} has disappeared")
    if checksum(data) != entry.checksum:
        raise InputError(f"{name} is damaged: its content does not match the checksum in its name")
    return data


def fetch(objects: Objects, entry: Entry) -> Results:
    """Raises InputError for a damaged object, and ServiceError when the store does not answer."""
    return _parse(_download(objects, entry), objects.address(entry.key))


def _parse(data: bytes, name: str) -> Results:
    try:
        document = from_json(data)  # unlike the standard parser, it limits nesting and takes no half characters
    except ValueError as error:
        raise InputError(f"{name} is damaged: it is not JSON") from error
    return parse_results(document, name)


def fetch_all(objects: Objects, entries: Iterable[Entry]) -> tuple[dict[Entry, Results], list[str]]:
    """The sound results, oldest first, and a message for each of the others."""
    found, damaged = {}, []

    def collect(entry: Entry) -> None:
        try:
            found[entry] = fetch(objects, entry)
        except InputError as error:
            damaged.append(str(error))

    objects.map(collect, entries)
    in_order = sorted(found, key=lambda entry: (measured_at(found[entry]), entry.key))
    return {entry: found[entry] for entry in in_order}, sorted(damaged)


def fetch_summaries(objects: Objects, entries: Iterable[Entry], take: Callable[[RunSummary], object]) -> list[str]:
    """Hands over one run at a time, so that a long history is never held whole. Names the damaged ones."""
    damaged = []

    def collect(entry: Entry) -> RunSummary | None:
        try:
            data = _download(objects, entry)
            return read_summary(data) or summary_of(_parse(data, objects.address(entry.key)))
        except InputError as error:
            damaged.append(str(error))
            return None

    ordered = sorted(entries, key=lambda entry: entry.key)
    batch = 2 * objects.requests_at_once
    for first in range(0, len(ordered), batch):
        for summary in filter(None, objects.map(collect, ordered[first : first + batch])):
            take(summary)
    return sorted(damaged)


def read_summaries(url: str, take: Callable[[RunSummary], object]) -> list[str]:
    """As `read_store`, for a reader that needs no samples."""
    with open_store(url) as objects:
        entries, strays = list_history(objects)
        return strays + fetch_summaries(objects, entries, take)

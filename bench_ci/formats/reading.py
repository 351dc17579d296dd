"""Recognises a file's format by its content, and reads it."""

import gc
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from bench_ci.formats import plain_csv, triton
from bench_ci.formats.collect import Collector
from bench_ci.formats.interface import File, Format
from bench_ci.formats.json_file import START, JsonFile
from bench_ci.formats.registry import FORMATS
from bench_ci.formats.table import Table, possible_tables
from bench_ci.formats.text import MAX_CASES, Empty, Unreadable, Unrecognised, read_text
from bench_ci.model.places import TRACE_SUFFIX
from bench_ci.model.results import FORMAT, Results
from bench_ci.model.results_file import STORE_MARKER, is_results, parse_results
from bench_ci.model.run_summary import RunSummary, summary_of
from bench_ci.util.errors import InputError

Read = TypeVar("Read")

_TABLES = {one.name: one for one in FORMATS if one.kind is Table}
_DOCUMENTS = {one.name: one for one in FORMATS if one.kind is JsonFile}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", "data.js")
_ASV_INDEXES = ("benchmarks.json", "machine.json")


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Searching the growing records for cycles, of which they have none, took a third of the time of reading."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@without_cycle_collection()
def read_path(path: Path) -> list[Results]:
    """The results in a file of any format that we know, or in all such files under a folder."""
    return without_repeats(results for found in read_each(path, read_file) for results in found)


def read_each(path: Path, read: Callable[[Path], Read]) -> Iterator[Read]:
    """What `read` makes of a file, or of each file of results under a folder."""
    if not os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        yield read(path)
        return
    found, left_out = False, []
    for file in _files_under(path, set()):
        try:
            yield read(file)
            found = True
        except (Unreadable, Unrecognised, Empty) as error:
            # pytest-benchmark leaves an empty JSON file when no test ran. We and the tools that write CSV never do.
            never_empty = _named(file, ".csv", ".tsv") or file.match("results-????????-??????-*.json")
            if _meant_as_results(file):
                if isinstance(error, Unreadable) or (isinstance(error, Empty) and never_empty):
                    raise
                left_out += [str(file)] * (file.name not in _ASV_INDEXES)
    if left_out:
        names = ", ".join(left_out[:5]) + f" and {len(left_out) - 5:,} more" * (len(left_out) > 5)
        logging.getLogger(__name__).warning("warning: left out, as they hold no results that we read: %s", names)
    if not found:
        raise InputError(f"there are no results in {path}")


def without_repeats(all_results: Iterable[Results]) -> list[Results]:
    """One of each id. Of two copies of a run, the one saved later has more in it."""
    kept: dict[str, Results] = {}
    for results in all_results:
        other = kept.get(results.id)
        if other is None or (results.finished, len(results.cases)) > (other.finished, len(other.cases)):
            kept[results.id] = results
    return list(kept.values())


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    try:
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path.name.endswith(TRACE_SUFFIX):
                continue
            if path.is_file() or not path.exists():
                yield path
            # A store is a SOURCE of its own, since not all that it holds counts.
            elif path.is_dir() and path.resolve() not in visited and not (path / STORE_MARKER).exists():
                yield from _files_under(path, visited)
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error


def _meant_as_results(path: Path) -> bool:
    """Tells data from the logs and pictures that lie beside it."""
    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(200)
    return _named(path, *_JSON_SUFFIXES, ".csv", ".tsv") or (start.startswith(b"{") and FORMAT.encode() in start)


def _named(path: Path, *suffixes: str) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(suffixes)


def read_file(path: Path) -> list[Results]:
    found = _read(path)
    return found.results() if isinstance(found, Collector) else found


def summarise_file(path: Path) -> Iterator[RunSummary]:
    found = _read(path)
    return found.summaries(str(path)) if isinstance(found, Collector) else map(summary_of, found)


def _read(path: Path) -> Collector | list[Results]:
    text = read_text(path)
    tables = [] if START.match(text) else list(possible_tables(str(path), text))
    for one in _TABLES.values():
        for table in filter(one.recognises, tables):
            return _collect(table, one)
    # JSON that is damaged at its very start shows only by its name.
    if START.match(text) or _named(path, *_JSON_SUFFIXES):
        return _read_json(JsonFile(str(path), text))
    for table in tables:
        if len(absent := [column for column in plain_csv.REQUIRED if not table.has(column)]) == 1:
            raise Unreadable(f"{table.where}: the header has no column '{absent[0]}'")
    raise Unrecognised(
        f"{path}:1: this is not JSON, and has no header of a CSV format that we read ({', '.join(_TABLES)}); "
        f"plain CSV starts with {','.join(plain_csv.REQUIRED)}, and {triton.ADVICE}"
    )


def _read_json(file: JsonFile) -> Collector | list[Results]:
    documents = [document for _, document in file.documents]
    if any(map(is_results, documents)) or file.has("cases", "planned", "finished"):
        listed = (document.get("cases") for document in documents if isinstance(document, dict))
        if sum(len(cases) for cases in listed if isinstance(cases, list)) > MAX_CASES:
            raise InputError(f"{file.name} has more cases than the limit of {MAX_CASES:,}")
        return [parse_results(document, file.name) for document in documents]
    if its_format := next((one for one in _DOCUMENTS.values() if one.recognises(file)), None):
        return _collect(file, its_format)
    if not any(documents):
        raise Unreadable(f"{file.name} holds no results")
    raise Unrecognised(f"{file.name} holds no results in a format that we read: bench-ci, {', '.join(_DOCUMENTS)}")


def _collect(file: File, its_format: Format[File]) -> Collector:
    collector = Collector(its_format.name)
    try:
        its_format.read(file, collector)
    except InputError as error:
        raise InputError(f"{file.where}: {error}") from error
    except ValidationError as error:
        key, cause = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
        raise InputError(": ".join(filter(None, (file.where, key, cause)))) from error
    if collector.count:
        return collector
    raise Empty(f"{file.name} is in the {its_format.name} format, but holds no results")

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
from bench_ci.model.results import FORMAT, Results
from bench_ci.model.results_file import STORE_MARKER, is_results, parse_results
from bench_ci.util.errors import InputError

Read = TypeVar("Read")

_TABLES = {one.name: one for one in FORMATS if one.kind is Table}
_DOCUMENTS = {one.name: one for one in FORMATS if one.kind is JsonFile}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", "data.js")
_ASV_INDEXES = ("benchmarks.json", "machine.json")
_warn = logging.getLogger(__name__).warning


def read_path(path: Path) -> list[Results]:
    """The results in a file of any format that we know, or in all such files under a folder."""
    return without_repeats(results for found in read_each(path, read_file) for results in found)


def read_each(path: Path, read: Callable[[Path], Read]) -> Iterator[Read]:
    """What `read` makes of a file, or of each file of results under a folder."""
    if not os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        yield read(path)
        return
    found, unknown = False, []
    for file in _files_under(path, set()):
        try:
            yield read(file)
            found = True
        except Unrecognised:
            unknown += [file] * (_meant_as_results(file) and file.name not in _ASV_INDEXES)
        except Empty as error:
            # pytest-benchmark leaves an empty JSON file when no test ran. We and the tools that write CSV never do.
            if _named(file, ".csv", ".tsv") or file.match("results-????????-??????-*.json"):
                raise
            if _meant_as_results(file):
                _warn("warning: left out: %s", error)
        except Unreadable:
            if _meant_as_results(file):
                raise
    if unknown:
        names = ", ".join(map(str, unknown[:5])) + f" and {len(unknown) - 5:,} more" * (len(unknown) > 5)
        _warn("warning: left out, as they are in no format that we read: %s", names)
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
            if path.name.startswith("."):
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
    if _named(path, *_JSON_SUFFIXES, ".csv", ".tsv"):
        return True
    with suppress(OSError), path.open("rb") as file:
        start = file.read(200)
        return start.startswith(b"{") and FORMAT.encode() in start
    return False


def _named(path: Path, *suffixes: str) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(suffixes)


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
def read_file(path: Path) -> list[Results]:
    text = read_text(path)
    if not START.match(text):
        try:
            return _read_table(str(path), text)
        except Unrecognised:
            # JSON that is damaged at its very start shows only by its name.
            if not _named(path, *_JSON_SUFFIXES):
                raise
    return _read_json(JsonFile(str(path), text))


def _read_json(file: JsonFile) -> list[Results]:
    documents = [document for _, document in file.documents]
    if any(map(is_results, documents)) or file.has("cases", "planned", "finished"):
        listed = (document.get("cases") for document in documents if isinstance(document, dict))
        if sum(len(cases) for cases in listed if isinstance(cases, list)) > MAX_CASES:
            raise InputError(f"{file.name} has more cases than the limit of {MAX_CASES:,}")
        return [parse_results(document, file.name) for document in documents]
    for one in _DOCUMENTS.values():
        if one.recognises(file):
            return _collect(file, one)
    if not any(documents):
        raise Unreadable(f"{file.name} holds no results")
    raise Unrecognised(f"{file.name} holds no results in a format that we read: bench-ci, {', '.join(_DOCUMENTS)}")


def _read_table(name: str, text: str) -> list[Results]:
    tables = list(possible_tables(name, text))
    for one in _TABLES.values():
        for table in filter(one.recognises, tables):
            return _collect(table, one)
    for table in tables:
        absent = [column for column in plain_csv.REQUIRED if not table.has(column)]
        if len(absent) == 1:
            raise Unreadable(f"{table.where}: the header has no column '{absent[0]}'")
    raise Unrecognised(
        f"{name}:1: this is not JSON, and has no header of a CSV format that we read ({', '.join(_TABLES)}); "
        f"plain CSV starts with {','.join(plain_csv.REQUIRED)}, and {triton.ADVICE}"
    )


def _collect(file: File, its_format: Format[File]) -> list[Results]:
    collector = Collector(its_format.name)
    try:
        its_format.read(file, collector)
    except InputError as error:
        raise InputError(f"{file.where}: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"{step}." for step in first["loc"]).rstrip(".")
        raise InputError(f"{file.where}: {key or error.title.strip('_')}: {first['msg']}") from error
    if found := collector.results():
        return found
    raise Empty(f"{file.name} is in the {its_format.name} format, but holds no results")

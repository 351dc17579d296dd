"""Results as JSON files."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bench_ci.records.errors import InputError
from bench_ci.records.files import write_atomically
from bench_ci.records.results import FORMAT, VERSION, Results

STORE_MARKER = "bench-ci-store.json"


def is_results(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def parse_results(document: Any, name: str) -> Results:
    """Results from decoded JSON. `name` says where it came from, for messages."""
    if not is_results(document):
        raise InputError(f"{name} is not a bench-ci results file")
    if document.get("version") != VERSION:
        found = document.get("version")
        raise InputError(f"{name} has format version {found!r}, and this bench-ci reads {VERSION}; upgrade bench-ci")
    try:
        return Results.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def dump_results(results: Results) -> bytes:
    return results.model_dump_json().encode() + b"\n"


def write_results(results: Results, path: Path) -> None:
    write_atomically(path, dump_results(results))

"""Results as JSON files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bench_ci.model.base import as_json_text
from bench_ci.model.metrics import STANDARD
from bench_ci.model.results import FORMAT, VERSION, CaseResult, PairedRound, Results
from bench_ci.util.errors import InputError
from bench_ci.util.files import write_atomically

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
        results = Results.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    for record in results.cases:
        if fault := next(_faults(record), ""):
            raise InputError(f"{name} is damaged: {record.case.id} {fault}")
    return results


def _faults(record: CaseResult) -> Iterator[str]:
    """What no run leaves behind, and the statistics cannot judge."""
    pairing = record.pairing
    for outcome in (record, pairing.base) if pairing else (record,):
        if len({one.metric for one in outcome.measurements}) < len(outcome.measurements):
            yield "has a metric twice"
        for one in outcome.measurements:
            known, least = STANDARD.get(one.metric), min([one.value, *one.rounds])
            if known and (one.unit, one.better) != (known.unit, known.better):
                yield f"has its {one.metric} in '{one.unit}' where {one.better} is better, unlike any run"
            if known and least < 0:
                yield f"has a {one.metric} of {least:g}"
            if pairing and not one.rounds:
                yield f"has no rounds of its {one.metric}"
    if pairing and not _has_readings(pairing.rounds):
        yield "has a round without readings"


def _has_readings(rounds: list[PairedRound]) -> bool:
    """The first round of each build measures the total time."""
    builds = [[one for one in rounds if bool(one.build) == rebuilt] for rebuilt in (False, True)]
    return all(
        side.short and (side.long or index > 0)
        for build in builds
        for index, one in enumerate(build)
        for side in (one.base, one.head)
    )


def dump_results(results: Results) -> bytes:
    return as_json_text(results).encode() + b"\n"


def write_results(results: Results, path: Path) -> None:
    write_atomically(path, dump_results(results))

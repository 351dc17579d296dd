"""Putting results into a store, once, and proving that they arrived."""

import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from bench_ci.model.base import Record
from bench_ci.model.results import Results
from bench_ci.model.results_file import dump_results, parse_results
from bench_ci.store.layout import (
    DATES,
    FORMAT,
    MARKER,
    PARQUET,
    RUNS,
    VERSION,
    Entry,
    checksum,
    current,
    entry_for,
    parse_key,
)
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.store.reading import check_marker, fetch_all, list_history
from bench_ci.util.errors import InputError, ServiceError
from bench_ci.util.secrets import HIDDEN, is_secret, redact, redactor

_FIXED_WORDS = ("format", "status", "better")


@dataclass
class Receipt:
    results: Results
    entry: Entry
    address: str
    created: bool
    """False when the store had the object already, if only from a try of ours whose reply was lost."""
    superseded: bool = False
    supersedes: tuple[Entry, ...] = ()

    @property
    def in_history(self) -> bool:
        return self.entry.key.startswith(RUNS) and not self.superseded

    def as_json(self) -> dict[str, Any]:
        return {
            "url": self.address,
            "checksum": self.entry.checksum,
            "created": self.created,
            "in_history": self.in_history,
            "id": self.results.id,
            "commit": self.results.revision.commit,
            "device": self.results.device.id,
            "cases": len(self.results.cases),
        }


@dataclass
class Uploaded:
    url: str
    receipts: list[Receipt]
    empty: int
    """Runs that were left out, as they have no cases."""


def upload(all_results: Iterable[Results], url: str) -> list[Receipt]:
    """Every step can be repeated, so the same call finishes an upload that broke off anywhere."""
    hide = redactor()
    cleaned = (_as_read_back(_without_secrets(results, hide)) for results in all_results if results.cases)
    unique = {dump_results(results): results for results in cleaned}
    if not unique:
        raise InputError("nothing to upload: the results hold no cases")
    with open_store(url, create=True) as objects:
        receipts = objects.publish(lambda: _write(objects, list(unique.values())))
        objects.map(lambda receipt: _verify(objects, receipt), receipts)
        _rank(objects, receipts)
        if objects.holds_parquet:
            _derive(objects, receipts)
    return receipts


def rebuild(url: str) -> tuple[int, int, list[str]]:
    """Derives the Parquet afresh. Gives the number of runs and of files in it, and what is damaged."""
    from bench_ci.store import parquet

    with open_store(url) as objects:
        if not objects.holds_parquet:
            raise InputError(f"{redact(url)} holds no Parquet; upload it to a folder or a bucket to get some")
        # Listed before the runs, so that the files of an upload that comes meanwhile are not taken for leftovers.
        files = objects.keys(PARQUET)
        entries, strays = list_history(objects)
        if not entries:
            raise InputError(f"there is no branch history in {redact(url)}")
        found, damaged = fetch_all(objects, entries)
        return len(found), parquet.replace(objects, files, found), strays + damaged


def _write(objects: Objects, all_results: list[Results]) -> list[Receipt]:
    # Reading first spares the one name that all writers share, which GCS lets be written once a second.
    marker = objects.read(MARKER)
    if marker is None:
        objects.create(MARKER, json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n")
    check_marker(objects, marker)

    def write(results: Results) -> Receipt:
        results = _dated(objects, results)
        data = dump_results(results)
        entry = entry_for(results, data)
        return Receipt(results, entry, objects.address(entry.key), objects.create(entry.key, data))

    return objects.map(write, all_results)


def _dated(objects: Objects, results: Results) -> Results:
    """Results without a time get that of their first upload, and so stay the same object on a second."""
    if results.timestamp:
        return results
    key = f"{DATES}{checksum(dump_results(results))}.txt"
    objects.create(key, datetime.now(timezone.utc).isoformat().encode())
    try:
        first = Results.model_validate({"timestamp": objects.read(key) or b""}).timestamp
        return results.model_copy(update={"timestamp": first})
    except ValueError as error:
        raise ServiceError(f"{objects.address(key)} is damaged; delete it") from error


def _verify(objects: Objects, receipt: Receipt) -> None:
    data = objects.read(receipt.entry.key)
    if data is None:
        raise ServiceError(f"the store accepted {receipt.address}, but does not have it")
    if checksum(data) != receipt.entry.checksum:
        raise ServiceError(f"{receipt.address} is damaged: it reads back with another checksum; delete it")


def _rank(objects: Objects, receipts: list[Receipt]) -> None:
    """Finds out which attempts count now."""

    def rank(receipt: Receipt) -> None:
        slot = {receipt.entry, *filter(None, map(parse_key, objects.keys(receipt.entry.slot)))}
        losers = slot.difference(current(slot))
        receipt.superseded = receipt.entry in losers
        receipt.supersedes = () if receipt.superseded else tuple(sorted(losers, key=lambda entry: entry.key))

    objects.map(rank, receipts)


def _derive(objects: Objects, receipts: list[Receipt]) -> None:
    from bench_ci.store import parquet

    rows_of = {receipt.entry: receipt.results for receipt in receipts if receipt.in_history}
    parquet.add(objects, rows_of, fresh={receipt.entry for receipt in receipts if receipt.created})
    # A later attempt that came meanwhile has found no rows of ours to withdraw, so we look again.
    _rank(objects, receipts)
    losers = {receipt.entry for receipt in receipts if receipt.superseded}
    losers.update(entry for receipt in receipts for entry in receipt.supersedes)
    found, damaged = fetch_all(objects, [entry for entry in losers if entry.key.startswith(RUNS)])
    parquet.withdraw(objects, found)
    for message in damaged:
        logging.getLogger(__name__).warning("warning: %s; its rows stay in the Parquet until a rebuild", message)


def _as_read_back(results: Results) -> Results:
    """Results in memory and their file must be one object, and what no reader would accept must not be stored."""
    return parse_results(json.loads(dump_results(results)), f"run {results.id}")


def _without_secrets(value: Any, hide: Callable[[str], str]) -> Any:
    """A copy of a record or of a part of one. Names of fields stay, whatever a secret happens to spell."""
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, Record):
        fields = {name: _without_secrets(item, hide) for name, item in value if name not in _FIXED_WORDS}
        return value.model_copy(update=fields)
    if isinstance(value, list):
        return [_without_secrets(item, hide) for item in value]
    if not isinstance(value, dict):
        return value
    # A variable that a matrix set for one case is not in our own environment, so only its name gives it away.
    if isinstance(value.get("env"), dict):
        value = value | {"env": {name: HIDDEN if is_secret(name) else text for name, text in value["env"].items()}}
    return {hide(name): _without_secrets(item, hide) for name, item in value.items()}

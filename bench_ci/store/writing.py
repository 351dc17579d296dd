"""Putting results into a store, once, and proving that they arrived."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from bench_ci.model.base import Record
from bench_ci.model.results import Results
from bench_ci.model.results_file import dump_results
from bench_ci.store import layout
from bench_ci.store.layout import MARKER, REBUILDING, RUNS, VERSION, Entry, current, parse_keys
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.store.reading import as_results, fetch_all
from bench_ci.store.repeats import dated, without_repeats
from bench_ci.util.errors import InputError, ServiceError
from bench_ci.util.grouping import grouped
from bench_ci.util.secrets import HIDDEN, is_secret, redactor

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
    files = {dump_results(_without_secrets(results, hide)): results.id for results in all_results if results.cases}
    # Results in memory and their file must be one object, and what no reader would accept must not be stored.
    runs = [as_results(data, f"run {name}") for data, name in files.items()]
    if not runs:
        raise InputError("nothing to upload: the results hold no cases")
    with open_store(url, create=True) as objects:
        receipts = objects.publish(lambda: _write(objects, runs))
        objects.prefetch(receipt.entry.key for receipt in receipts)
        objects.map(lambda receipt: _verify(objects, receipt), receipts)
        counting, superseded = _rank(objects, receipts)
        if objects.holds_parquet:
            _derive(objects, receipts, counting, superseded)
    return receipts


def _write(objects: Objects, all_results: list[Results]) -> list[Receipt]:
    if objects.version is None:  # Runs that have lost their marker may not all be in the index.
        objects.create(MARKER, layout.marker(1 if objects.keys(RUNS, deep=False) else VERSION))
    undated = {results.id for results in all_results if not results.timestamp}
    runs = objects.map(lambda results: dated(objects, results), all_results)
    named = {layout.entry_for(results, dump_results(results)): results for results in runs}
    standing = without_repeats(objects, named, undated)

    def write(own: Entry) -> Receipt:
        entry, results = standing[own]
        if entry.key.startswith(RUNS):  # first, so that the index never lacks a run
            objects.create(layout.time_key(entry, results.timestamp), b"")
        created = entry == own and objects.create(entry.key, dump_results(results))
        return Receipt(results, entry, objects.address(entry.key), created)

    receipts = objects.map(write, named)
    # Of two writers that did not see each other, the one that looks last sees both.
    without_repeats(objects, {one.entry: one.results for one in receipts if one.results.imported_from}, undated)
    return receipts


def _verify(objects: Objects, receipt: Receipt) -> None:
    data = objects.read(receipt.entry.key)
    if data is None:
        raise ServiceError(f"the store accepted {receipt.address}, but does not have it")
    if layout.checksum(data) != receipt.entry.checksum:
        raise ServiceError(f"{receipt.address} is damaged: it reads back with another checksum; delete it")


def _rank(objects: Objects, receipts: list[Receipt]) -> tuple[set[Entry], set[Entry]]:
    """Of the history, what counts now of the receipts' jobs, and what no longer counts of their commits."""
    listings = objects.map(objects.keys, {receipt.entry.folder for receipt in receipts})
    listed = parse_keys([key for keys in listings for key in keys])
    counting = set(current(listed))
    losers = grouped((entry for entry in listed if entry not in counting), lambda entry: entry.folder)
    for receipt in receipts:
        own, lost = receipt.entry, losers.get(receipt.entry.folder, [])
        receipt.superseded = own in lost
        beaten = [one for one in lost if one.slot == own.slot or own.checksum in one.inside]
        receipt.supersedes = () if receipt.superseded else tuple(beaten)
    slots, history = {receipt.entry.slot for receipt in receipts}, {one for one in listed if one.key.startswith(RUNS)}
    return {entry for entry in history & counting if entry.slot in slots}, history - counting


def _derive(objects: Objects, receipts: list[Receipt], counting: set[Entry], superseded: set[Entry]) -> None:
    from bench_ci.store import parquet

    warn, known = logging.getLogger(__name__).warning, {receipt.entry: receipt.results for receipt in receipts}

    def runs(entries: Collection[Entry]) -> dict[Entry, Results]:
        found, damaged = fetch_all(objects, [entry for entry in entries if entry not in known])
        for message in damaged:
            warn("warning: %s; `bench-ci rebuild` then corrects the Parquet", message)
        return found | {entry: known[entry] for entry in entries if entry in known}

    parquet.withdraw(objects, runs(superseded))
    parquet.add(objects, runs(counting), fresh={receipt.entry for receipt in receipts if receipt.created})
    # A later attempt that came meanwhile has found no rows of ours to withdraw, so we look again.
    parquet.withdraw(objects, runs(_rank(objects, receipts)[1] - superseded))
    if objects.read(REBUILDING) is not None:
        warn("warning: a rebuild has not finished, so the Parquet may lack rows; `bench-ci rebuild` restores them")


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

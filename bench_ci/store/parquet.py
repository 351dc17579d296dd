"""Branch history as partitioned Parquet, derived from the runs.

An upload adds a file to each of its benchmarks, named after the run, so writers never touch each other's files.
In a month that has ended, a rebuild or an import of many runs writes one merged file instead.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bench_ci.model.results import CaseResult, Results
from bench_ci.store.layout import PARQUET, Entry, month_of, tag
from bench_ci.store.objects import Objects
from bench_ci.util.errors import ServiceError
from bench_ci.util.grouping import grouped

SCHEMA = pa.schema(
    {
        "measured_at": pa.timestamp("us", tz="UTC"),
        "commit_sha": pa.string(),
        "branch": pa.string(),
        "dirty": pa.bool_(),
        "device": pa.string(),
        "benchmark": pa.string(),
        "case_id": pa.string(),
        "settings": pa.string(),
        "definition": pa.string(),
        "status": pa.string(),
        "accuracy": pa.string(),
        "metric": pa.string(),
        "value": pa.float64(),
        "unit": pa.string(),
        "better": pa.string(),
        "software": pa.string(),
        "run_checksum": pa.string(),
    }
)
_MERGED = "merged-"

Row = dict[str, Any]
Partition = dict[str, list[Row]]
"""The rows of one benchmark and month, by the checksum of their run."""


def add(objects: Objects, runs: Mapping[Entry, Results], fresh: Collection[Entry]) -> None:
    """`fresh` runs were created by this very upload, so no merged file holds them and nobody else will merge them."""
    ours = {entry.checksum for entry in fresh}

    def add_to(item: tuple[str, Partition]) -> None:
        folder, partition = item
        groups = _groups(folder, ours.intersection(partition))
        if others := set(partition) - ours:
            present = {run for key in objects.keys(folder) for run in _runs_in(objects, key)}
            groups += [[run] for run in others - present]
        for group in groups:
            objects.create(_key(folder, group), _encode(partition, group))
        # One writer may have added a run by itself while another merged it. Whichever looks last sees both files.
        if others or len(groups) < len(partition):
            keys = objects.keys(folder)
            merged = {run for key in keys if f"/{_MERGED}" in key for run in _runs_in(objects, key)}
            for key in {_key(folder, [run]) for run in merged}.intersection(keys):
                objects.delete(key)

    objects.map(add_to, _partitions(runs).items())


def withdraw(objects: Objects, runs: Mapping[Entry, Results]) -> None:
    """Takes out the rows of superseded runs, so that a query need not know about attempts."""

    def withdraw_from(item: tuple[str, Partition]) -> None:
        folder, partition = item
        for key in objects.keys(folder):
            inside = _runs_in(objects, key)
            if inside.isdisjoint(partition):
                continue
            # In place, so that the rows which stay are there exactly once at every moment.
            if staying := inside.difference(partition):
                objects.create(key, _encode(_read(objects, key), staying), overwrite=True)
            else:
                objects.delete(key)

    objects.map(withdraw_from, _partitions(runs).items())


def replace(objects: Objects, old_keys: list[str], runs: Mapping[Entry, Results]) -> int:
    """Puts the rows of these runs in the place of the old files, and gives the number of new ones."""
    partitions, old = _partitions(runs), grouped(filter(_is_ours, old_keys), lambda key: key[: key.rindex("/") + 1])

    # Files cannot be swapped at once. Deleting comes first, so that a kill leaves no row doubled.
    def replace_in(folder: str) -> int:
        partition = partitions.get(folder, {})
        wanted = {_key(folder, group): _encode(partition, group) for group in _groups(folder, partition)}
        for key in old.get(folder, []) - wanted.keys():
            objects.delete(key)
        for key, data in wanted.items():
            if objects.read(key) != data:
                objects.create(key, data, overwrite=True)
        return len(wanted)

    return sum(objects.map(replace_in, sorted(partitions.keys() | old.keys())))


def _partitions(runs: Mapping[Entry, Results]) -> dict[str, Partition]:
    partitions: dict[str, Partition] = defaultdict(lambda: defaultdict(list))
    for entry, results in runs.items():
        assert results.timestamp, "an upload dates what it stores"
        shared = {
            "measured_at": results.timestamp,
            "commit_sha": results.revision.commit,
            "branch": results.revision.branch,
            "dirty": results.revision.dirty,
            "device": results.device.id,
            "software": json.dumps(results.software),
            "run_checksum": entry.checksum,
        }
        for case in results.cases:
            folder = (
                f"{PARQUET}benchmark_key={_benchmark_key(case.case.benchmark)}/month={month_of(results.timestamp)}/"
            )
            partitions[folder][entry.checksum] += [shared | row for row in _rows(case)]
    return partitions


def _rows(result: CaseResult) -> Iterator[Row]:
    shared = {
        "benchmark": result.case.benchmark,
        "case_id": result.case.id,
        "settings": json.dumps(result.case.chosen),
        "definition": result.definition,
        "status": result.status,
        "accuracy": result.accuracy.status if result.accuracy else None,
    }
    if not result.measurements:
        yield shared
    for one in result.measurements:
        yield shared | {"metric": one.metric, "value": one.value, "unit": one.unit, "better": one.better}


def _benchmark_key(name: str) -> str:
    """The name itself, unless a file system, a bucket or a query engine could mistake it."""
    if re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name) and name != "null":
        return name
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:64]}-{tag(name)}"


def _groups(folder: str, runs: Collection[str]) -> list[list[str]]:
    """Which runs share a file. Uploads and re-runs are still arriving in the present month, so it is not merged."""
    if folder.endswith(f"={month_of(datetime.now(timezone.utc))}/"):
        return [[run] for run in runs]
    return [list(runs)] if runs else []


def _key(folder: str, runs: Iterable[str]) -> str:
    first, *others = sorted(runs)
    return f"{folder}{_MERGED}{tag(first, *others)}.parquet" if others else f"{folder}{first}.parquet"


def _is_ours(key: str) -> bool:
    return bool(re.fullmatch(rf"{PARQUET}benchmark_key=[^/]+/month=[^/]+/({_MERGED})?[0-9a-f]+\.parquet", key))


def _runs_in(objects: Objects, key: str) -> set[str]:
    name = key.rpartition("/")[2].removesuffix(".parquet")
    if not _is_ours(key):
        return set()
    return set(_read(objects, key)) if name.startswith(_MERGED) else {name}


def _encode(partition: Partition, runs: Iterable[str]) -> bytes:
    rows = [row for run in sorted(runs) for row in partition[run]]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), sink, store_schema=False, write_page_checksum=True)
    return bytes(sink.getvalue())


def _read(objects: Objects, key: str) -> Partition:
    partition = defaultdict(list)
    try:
        file = pq.ParquetFile(pa.BufferReader(objects.read(key) or b""), page_checksum_verification=True)
        for row in file.read(use_threads=False).to_pylist():
            partition[row["run_checksum"]].append(row)
    except (pa.ArrowException, OSError) as error:
        raise ServiceError(f"{objects.address(key)} is damaged or gone; `bench-ci rebuild` restores it") from error
    return partition

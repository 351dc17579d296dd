"""Results to store, and ways to look into a store."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Measurement, Results, Revision
from bench_ci.store.folder import Folder
from bench_ci.store.layout import MARKER, marker
from bench_ci.store.location import open_store
from bench_ci.store.sources import load_sources

XEON = Device(kind="cpu", arch="x86_64", name="Xeon 8488C")
FIRST_NIGHT = datetime(2024, 1, 1, tzinfo=timezone.utc)


def run(night=0, benchmarks=("gemv",), value=1.0, commit=None, **fields):
    latency = Measurement(metric="latency", value=value, unit="s", better="lower")
    defaults = {
        "timestamp": FIRST_NIGHT + timedelta(days=night),
        "device": XEON,
        "revision": Revision(commit=f"{night:040x}" if commit is None else commit, branch="main"),
        "cases": [CaseResult(case=Case(benchmark=name), measurements=[latency]) for name in benchmarks],
    }
    return Results(**defaults | fields)


def keys(url, prefix):
    with open_store(url, create=True) as objects:
        return [key for key in objects.keys(prefix) if not key.endswith(".tmp")]


def parquet_rows(url):
    with open_store(url) as objects:
        files = objects.map(objects.read, [key for key in keys(url, "parquet/") if key.endswith(".parquet")])
    rows = [row for data in files for row in pq.ParquetFile(pa.BufferReader(data)).read().to_pylist()]
    return sorted(rows, key=lambda row: (row["measured_at"], row["benchmark"]))


def parquet_values(url):
    return [row["value"] for row in parquet_rows(url)]


def stored_values(url):
    return sorted(one.value for results in load_sources([url]) for case in results.cases for one in case.measurements)


def of_version_1(folder):
    shutil.rmtree(f"{folder}/times")
    Path(folder, MARKER).write_bytes(marker(1))


@contextmanager
def interrupted_after(steps):
    """Stops whatever changes a folder store more often than this. Gives a list that says whether it did."""
    left, happened = iter(range(steps)), []

    def counted(step):
        def take(*arguments, **options):
            if next(left, None) is None:
                happened.append(True)
                raise KeyboardInterrupt
            return step(*arguments, **options)

        return take

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Folder, "create", counted(Folder.create))
        patch.setattr(Folder, "delete", counted(Folder.delete))
        yield happened


def git(folder, *arguments):
    identity = {
        f"GIT_{role}_{part}": "test@example.invalid" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    command = ["git", "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | identity, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, message="change"):
    git(folder, "commit", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")

"""Results to store, and ways to look into a store."""

import os
import subprocess
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Measurement, Results, Revision
from bench_ci.store.location import open_store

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
        files = objects.map(objects.read, keys(url, "parquet/"))
    rows = [row for data in files for row in pq.ParquetFile(pa.BufferReader(data)).read().to_pylist()]
    return sorted(rows, key=lambda row: (row["measured_at"], row["benchmark"]))


def parquet_values(url):
    return [row["value"] for row in parquet_rows(url)]


def git(folder, *arguments):
    identity = {
        f"GIT_{role}_{part}": "test@example.invalid" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    command = ["git", "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | identity, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, message="change"):
    git(folder, "commit", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")

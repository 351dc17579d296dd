"""The names of a store's objects, as in docs/reference/formats.md. A change here needs a new VERSION."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from bench_ci.model.device import Device
from bench_ci.model.results import Results
from bench_ci.model.results_file import STORE_MARKER
from bench_ci.util.commits import is_commit

FORMAT = "bench-ci-store"
VERSION = 1
MARKER = STORE_MARKER
RUNS = "runs/"
PROPOSED = "proposed/"
DATES = "dates/"
PARQUET = "parquet/"

_KEY = re.compile(
    r"(?P<slot>(?:runs|proposed/[^/]+)/(?P<commit>[^/]+)/[0-9a-f]+/)"
    r"a(?P<attempt>\d+)-(?P<device>[0-9a-f]+)-(?P<run>[0-9a-f]+)-(?:done|part(?P<cases>\d+))-(?P<checksum>[0-9a-f]+)\.json"
)


@dataclass(frozen=True)
class Entry:
    """What a key tells about its results, so that choosing among them takes a listing and no download."""

    key: str
    slot: str
    """The folder that all attempts of one job share."""
    commit: str
    attempt: int
    device: str
    run: str
    progress: float
    """The number of cases in an unfinished run, and infinity in a finished one."""
    checksum: str


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def tag(*values: object) -> str:
    """A name for any values that is safe in every file system and bucket."""
    return checksum(json.dumps(values).encode())[:12]


def device_tag(device: Device) -> str:
    return tag(device.kind, device.arch, device.name)


def _area(results: Results) -> str:
    if results.job.pull_request is not None:
        return f"{PROPOSED}pr-{results.job.pull_request}/"
    return f"{PROPOSED}other/" if results.job.proposes or results.comparison is not None else RUNS


def entry_for(results: Results, data: bytes) -> Entry:
    commit = results.revision.commit.lower()
    if not is_commit(commit):
        commit = f"named-{tag(commit)}" if commit else "no-commit"
    progress = "done" if results.finished else f"part{len(results.cases)}"
    name = f"a{max(results.job.attempt, 0)}-{device_tag(results.device)}-{tag(results.id)}-{progress}-{checksum(data)}"
    entry = parse_key(f"{_area(results)}{commit}/{_job_tag(results)}/{name}.json")
    assert entry is not None
    return entry


def _job_tag(results: Results) -> str:
    job, shard, device = results.job, results.shard, results.device
    if not job.run:
        return tag(results.id)
    # The legs of a CI matrix share their job's name, so the hardware and the plan tell them apart.
    # The processor's model is left out: a re-run may well be given another.
    plan = shard.fingerprint or sorted(case.id for case in results.planned or [done.case for done in results.cases])
    return tag(job.repository, job.run, job.name, shard.runner, shard.index, device.kind, device.arch, plan)


def parse_key(key: str) -> Entry | None:
    found = _KEY.fullmatch(key)
    if not found:
        return None
    return Entry(
        key=key,
        slot=found["slot"],
        commit=found["commit"],
        attempt=int(found["attempt"]),
        device=found["device"],
        run=found["run"],
        progress=float(found["cases"] or "inf"),
        checksum=found["checksum"],
    )


def current(entries: Iterable[Entry]) -> list[Entry]:
    """Leaves out earlier attempts of a job, and earlier states of a run."""
    slots = defaultdict(list)
    for entry in entries:
        slots[entry.slot].append(entry)
    kept = []
    for slot in slots.values():
        attempt = max(entry.attempt for entry in slot)
        newest = sorted((entry for entry in slot if entry.attempt == attempt), key=lambda entry: entry.progress)
        furthest = {entry.run: entry.progress for entry in newest}
        kept += [entry for entry in newest if entry.progress == furthest[entry.run]]
    return kept

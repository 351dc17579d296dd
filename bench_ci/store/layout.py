"""The names of a store's objects, as the manual gives them. A change here needs a new VERSION."""

import hashlib
import json
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone

from bench_ci.model.attempts import leg, replaced
from bench_ci.model.device import Device
from bench_ci.model.results import Results
from bench_ci.model.results_file import STORE_MARKER
from bench_ci.util.commits import is_commit
from bench_ci.util.errors import InputError
from bench_ci.util.grouping import grouped

FORMAT = "bench-ci-store"
VERSION = 2
"""From 2 on, every run of the history has a key under TIMES."""
MARKER = STORE_MARKER
RUNS = "runs/"
PROPOSED = "proposed/"
TIMES = "times/"
DATES = "dates/"
ANSWERS = "answers/"
PARQUET = "parquet/"
REBUILDING = f"{PARQUET}_rebuilding"
INSIDE = ".inside-"

_KEY = re.compile(
    r"(?P<slot>(?P<folder>(?:runs|proposed/[^/]+)/(?P<commit>[^/]+)/)[0-9a-f]+/)"
    r"a(?P<attempt>\d+)-(?P<device>[0-9a-f]+)-(?P<run>[0-9a-f]+)-(?:done|part(?P<cases>\d+))-(?P<checksum>[0-9a-f]+)\.json"
)


@dataclass(frozen=True)
class Entry:
    """What a key tells about its results. One that we did not name has no device or checksum, and reads as damaged."""

    key: str
    commit: str
    folder: str = ""
    """That of its commit."""
    slot: str = ""
    """The folder that all attempts of one job share."""
    attempt: int = 0
    device: str = ""
    run: str = ""
    progress: float = 0
    """The number of cases in an unfinished run, and infinity in a finished one."""
    checksum: str = ""
    inside: list[str] = field(default_factory=list, compare=False)
    """The checksums of the runs that hold all of its measurements."""


def marker(version: int) -> bytes:
    return json.dumps({"format": FORMAT, "version": version}).encode() + b"\n"


def layout_version(data: bytes, address: str) -> int:
    """Refuses a later layout. A damaged marker hides nothing, as version 1 relies on no index."""
    found = re.search(rb'"version":\s*(\d{1,9})\b', data)
    if not found or FORMAT.encode() not in data:
        logging.getLogger(__name__).warning("warning: %s is damaged; `bench-ci rebuild` restores it", address)
        return 1
    if int(found[1]) > VERSION:
        raise InputError(f"{address} has layout version {int(found[1])}, and we know {VERSION}; upgrade bench-ci")
    return int(found[1])


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def tag(*values: object) -> str:
    """A name for any values that is safe in every file system and bucket."""
    return checksum(json.dumps(values).encode())[:12]


def device_tag(device: Device) -> str:
    return tag(device.kind, device.arch, device.name)


def month_of(time: datetime) -> str:
    return time.astimezone(timezone.utc).isoformat()[:7]


def time_key(entry: Entry, time: datetime | None) -> str:
    """Says that a device measured a commit then. A device's keys sort by time."""
    assert time, "an upload dates what it stores"
    return f"{TIMES}{entry.device}/{month_of(time)}/{time.astimezone(timezone.utc):%dT%H%M%S.%f}Z_{entry.commit}"


def entry_for(results: Results, data: bytes) -> Entry:
    job, commit = results.job, results.revision.commit.lower()
    area = f"{PROPOSED}other/" if job.proposes or results.comparison is not None else RUNS
    if job.pull_request is not None:
        area = f"{PROPOSED}pr-{job.pull_request}/"
    if not is_commit(commit):
        commit = f"named-{tag(commit)}" if commit else "no-commit"
    progress = "done" if results.finished else f"part{len(results.cases)}"
    name = f"a{max(job.attempt, 0)}-{device_tag(results.device)}-{tag(results.id)}-{progress}-{checksum(data)}"
    return _parse_key(f"{area}{commit}/{_job_tag(results)}/{name}.json")


def _job_tag(results: Results) -> str:
    job, shard, device = results.job, results.shard, results.device
    if not job.run:
        return tag(results.id)
    plan = shard.fingerprint or sorted(case.id for case in results.planned or [done.case for done in results.cases])
    work = (shard.runner, shard.index, device.kind, device.arch, plan)
    return tag(job.repository, job.run, job.name, *work, *leg(results))


def _parse_key(key: str) -> Entry:
    found = _KEY.fullmatch(key)
    if not found:
        return Entry(key, commit=key.split("/")[1])
    names = {name: found[name] for name in ("commit", "folder", "slot", "device", "run", "checksum")}
    return Entry(key, attempt=int(found["attempt"]), progress=float(found["cases"] or "inf"), inside=[], **names)


def parse_keys(keys: list[str]) -> list[Entry]:
    # Left out are writers' drafts, and what file managers and bucket consoles leave behind.
    visible = [key for key in keys if not key.endswith("/") and "/." not in key]
    entries = {key: _parse_key(key) for key in visible if INSIDE not in key}
    present = {entry.checksum for entry in entries.values()}
    for key, _, holder in (key.partition(INSIDE) for key in visible):
        if holder and holder in present and key in entries:
            entries[key].inside.append(holder)
    return list(entries.values())


def distinct(entries: Iterable[Entry]) -> list[Entry]:
    """Leaves out repeats, and earlier states of a run."""
    ordered = sorted((one for one in entries if not one.inside), key=lambda one: one.progress)
    runs = grouped(ordered, lambda one: (one.slot, one.attempt, one.run)).values()
    return [one for states in runs for one in states if one.progress == states[-1].progress]


def current(entries: Iterable[Entry]) -> list[Entry]:
    """Also leaves out earlier attempts of a job."""
    jobs = grouped(distinct(entries), lambda entry: entry.slot)
    earlier = {slot: replaced([(one.attempt, one.device) for one in runs]) for slot, runs in jobs.items()}
    return [one for slot, runs in jobs.items() for one in runs if (one.attempt, one.device) not in earlier[slot]]

"""Made-up nights for the alerts workflow."""

import hashlib
import random
import shlex
from datetime import datetime, timedelta, timezone

from helpers import bench_ci, git
from made_up import record, results

from bench_ci.formats.reading import read_path
from bench_ci.model.results import Job, Revision, Shard


def commit_of(night):
    return hashlib.sha1(str(night).encode()).hexdigest()


def night(number, time, records, commit=None, runner="cpu", matrix="m.yaml", **fields):
    reruns = {
        one.case.id: shlex.join(["bench-ci", "run", matrix, "--runner", runner, "--case", one.case.id])
        for one in records
    }
    own = {
        "timestamp": time,
        "revision": Revision(commit=commit or commit_of(number), branch="main"),
        "job": Job(run=str(number), event="schedule"),
        "shard": Shard(runner=runner),
        "software": {"torch": "2.12"},
        "reruns": reruns,
    }
    return results(*records, **own | fields)


def days_ago(days):
    return datetime.now(timezone.utc) - timedelta(days=days)


def timed(name, number, factor, noise=0.004, **fields):
    """A case that takes `factor` milliseconds, beside a reference that takes two."""
    factor *= 1 + random.Random(f"{name} {number}").gauss(0, noise)
    return record(name, latency=factor * 1e-3, speedup=2 / factor, **fields)


def like(real, number, time, commit, factor):
    """A night with the device, cases and commands of real results, and latencies that are `factor` times theirs."""
    factor *= 1 + random.Random(number).gauss(0, 0.004)
    records = [
        record(fields={"case": one.case, "definition": one.definition}, latency=factor * latency(one))
        for one in real.cases
    ]
    own = {name: getattr(real, name) for name in ("device", "software", "reruns", "shard")}
    return night(number, time, records, commit, **own)


def slowed_history(consumer, matrix, slowing):
    """Real commits, between which `slowing` lands, and made-up nights in which every case gets slower there."""
    good = git(consumer.origin, "rev-parse", "HEAD").strip()
    flags = ["--runner", "cpu", "--rounds", 1, "--no-accuracy", "--out", consumer.folder / "real"]
    assert bench_ci("run", matrix, *flags, cwd=consumer.origin).code == 0
    (real,) = read_path(consumer.folder / "real")
    git(consumer.origin, "clean", "-qfd")
    bad = consumer.commit(slowing)
    consumer.check_out("main")
    git(consumer.checkout, "fetch", "-q", "--unshallow", "origin", "main")
    nights = [like(real, day, days_ago(16 - day), *((good, 1) if day <= 12 else (bad, 8))) for day in range(1, 17)]
    return real, good, nights


def latency(one):
    return one.measurement("latency").value

"""What judging the newest run costs in stores of one week, 100 nights and ten years: python benchmarks/store_scale.py

Each night has 500 cases of four metrics on three devices. To be quick to set up, runs before the last 100 nights have
one case. No command here downloads those. Arguments such as "gate --baseline" choose among the commands.
"""

import statistics
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Results, Revision
from bench_ci.model.results_file import dump_results
from bench_ci.store import layout

NIGHTS, WHOLE, REPEATS = (7, 100, 3650), 100, 3
DEVICES = [Device(kind="cpu", arch="x86_64"), Device(kind="cpu", arch="arm64"), Device(kind="cuda", arch="sm_90")]
METRICS = [("latency", "s", "lower"), ("speedup", "x", "higher")]
METRICS += [("compilation_time", "s", "lower"), ("peak_memory", "B", "lower")]
# A child inherits its parent's peak memory, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


def git(folder, *arguments, stdin=None):
    return subprocess.run(["git", "-C", folder, *arguments], input=stdin, check=True, capture_output=True).stdout


def commit(files=()):
    """In the language of `git fast-import`."""
    added = (b"M 100644 inline %s\ndata %d\n%s\n" % (key.encode(), len(data), data) for key, data in files)
    return b"commit refs/heads/main\ncommitter a <a@invalid> 0 +0000\ndata 0\n" + b"".join(added)


def repository(path, stream):
    git(path.parent, "init", "--initial-branch=main", path)
    git(path, "fast-import", stdin=stream)


def runs(commits):
    """Each run's age in nights, and its objects."""
    numbers = [{"metric": m, "unit": u, "better": b, "value": 1, "rounds": [1] * 3} for m, u, b in METRICS]
    cases = [CaseResult(case={"benchmark": f"model{n}"}, definition="d", measurements=numbers) for n in range(500)]
    for age, name in enumerate(commits):
        when, some = datetime(2026, 1, 1, tzinfo=timezone.utc) - timedelta(age), cases if age < WHOLE else cases[:1]
        for device in DEVICES:
            results = Results(device=device, timestamp=when, revision=Revision(commit=name), cases=some)
            data = dump_results(results)
            entry = layout.entry_for(results, data)
            yield age, {entry.key: data, layout.time_key(entry, when): b""}


def write_stores(scratch):
    repository(scratch / "code", commit() * max(NIGHTS))
    everything = list(runs(git(scratch / "code", "rev-list", "main").decode().split()))
    for nights in NIGHTS:
        files = {key: data for age, objects in everything if age < nights for key, data in objects.items()}
        files[layout.MARKER] = layout.marker(layout.VERSION)
        for key, data in files.items():
            path = scratch / f"folder{nights}" / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        repository(scratch / f"git{nights}", commit(files.items()))


def measure(scratch, *arguments):
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "bench_ci", *arguments]
    code, seconds, megabytes = subprocess.check_output(command, cwd=scratch / "code").split()
    assert code == b"0", arguments
    return float(seconds), float(megabytes)


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_stores(scratch)
        for kind, url in {"folder": f"{scratch}/folder{{}}", "git": f"git+{scratch}/git{{}}#main"}.items():
            commands = {
                "targets update": ["targets", "update", url, "--targets", f"{scratch}/targets-{kind}{{}}"],
                "gate": ["gate", url, "--json"],
                "gate --baseline": ["gate", f"{scratch}/folder7", "--baseline", url, "--json"],
            }
            for title, words in commands.items():
                if sys.argv[1:] and title not in sys.argv[1:]:
                    continue
                # The stores take turns, so that they share whatever else the machine does.
                rounds = [
                    [measure(scratch, *(word.format(nights) for word in words)) for nights in NIGHTS]
                    for _ in range(REPEATS)
                ]
                for nights, taken in zip(NIGHTS, zip(*rounds, strict=True), strict=True):
                    seconds, megabytes = statistics.median(one for one, _ in taken), max(one for _, one in taken)
                    print(f"{title}, {kind}, {nights:,} nights: {seconds:.2f} s of CPU, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()

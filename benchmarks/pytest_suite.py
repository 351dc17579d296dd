"""Times `compare` and `list` on a project's own pytest-benchmark tests, in turn with pytest itself."""

import argparse
import collections
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(folder: Path, *command: str) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True)
    return time.monotonic() - started, done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a clean checkout, whose branch this switches")
    parser.add_argument("tests")
    parser.add_argument("head", help="the branch to compare with main")
    parser.add_argument("-k", default="", help="of pytest")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--pytest-trials", type=int, default=2, help="how many of them pytest takes part in")
    parser.add_argument("--cause", default="", help="a name that each regression should give")
    options = parser.parse_args()
    folder, chosen = options.repository, ["-k", options.k] if options.k else []
    ours = [options.tests, *([f"--pytest-args={shlex.join(chosen)}"] if chosen else [])]
    seconds = collections.defaultdict(list)
    for trial in range(options.trials):
        both = 0.0
        for branch in ("main", options.head):
            subprocess.run(["git", "switch", "-q", branch], cwd=folder, check=True)
            if trial < options.pytest_trials:
                spent, done = timed(folder, "pytest", "-q", options.tests, *chosen)
                done.check_returncode()
                both += spent
        if both:
            seconds["pytest on both sides"].append(both)
            seconds["pytest --collect-only"].append(timed(folder, "pytest", "--collect-only", options.tests)[0])
            seconds["list"].append(timed(folder, "bench_ci", "list", options.tests)[0])
        with tempfile.TemporaryDirectory() as out:
            spent, done = timed(folder, "bench_ci", "compare", *ours, "--base", "main", "--json", "--out", out)
        seconds["compare"].append(spent)
        report = json.loads(done.stdout)
        rows = [
            row for row in report["rows"] if row["metric"] == "latency" or row["verdict"] not in ("pass", "skipped")
        ]
        verdicts = collections.Counter("same work" if row["same_work"] else row["verdict"] for row in rows)
        named = sum(options.cause in " ".join(row["details"]) for row in rows if row["verdict"] == "regressed")
        print(
            f"trial {trial}: {spent:.0f} s, {report['verdict']}, {dict(verdicts)}, {named} name the cause", flush=True
        )
    for name, some in seconds.items():
        print(f"{name}: median {statistics.median(some):.1f} s ({min(some):.1f} to {max(some):.1f})")


if __name__ == "__main__":
    main()

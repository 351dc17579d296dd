"""Hides a 5% slowdown among 32 commits, and counts how often `bisect` names it: python benchmarks/bisect_trials.py"""

import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from planted import tools
from planted.kernels import KERNELS
from planted.repository import Repository

COMMITS = 32


def trial(seed: int) -> tuple[bool, float]:
    draw, kernel = random.Random(seed), list(KERNELS)[seed * 5 % len(KERNELS)]
    culprit = draw.randrange(COMMITS)
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(Path(scratch, "repository"), "")
        commits = [
            repository.commit(tools.harmless(draw) + f"UNITS['{kernel}'] = 105\n" * (number >= culprit))
            for number in range(COMMITS)
        ]
        started = time.monotonic()
        search = ["bisect", "eager.py", "-k", kernel, "--good", repository.base, "--json"]
        done = tools.run(repository, 0, "bench_ci", *search)
        seconds = time.monotonic() - started
    row = next(row for row in json.loads(done.stdout)["rows"] if row["metric"] == "latency")
    found = row["commit"] == commits[culprit]
    print(f"trial {seed}, {kernel}: {'found' if found else row['reason']}, {seconds:.0f} s", flush=True)
    return found, seconds


if __name__ == "__main__":
    found, seconds = zip(*map(trial, map(int, sys.argv[1:] or range(10))), strict=True)
    print(f"{sum(found)} of {len(found)} found; median {statistics.median(seconds):.0f} s")

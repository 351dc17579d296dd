"""How long the action takes to set itself up, with a warm download cache: python benchmarks/action_setup.py

This is all that precedes measuring: installing into a new environment, and the first command run from it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INSTALL = Path(__file__).parents[1] / ".github/actions/install/install.sh"
TRIALS = 3


def seconds(home: str) -> float:
    with tempfile.NamedTemporaryFile("r") as outputs:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"RUNNER_TEMP": home, "GITHUB_OUTPUT": outputs.name, "PATH": path}
        started = time.perf_counter()
        subprocess.run([INSTALL], env=env, check=True, capture_output=True)
        python = outputs.read().strip().removeprefix("python=")
        subprocess.run([python, "-I", "-m", "bench_ci", "github", "prepare"], env=env, check=True, capture_output=True)
        return time.perf_counter() - started


if __name__ == "__main__":
    new, kept = [], []
    for _ in range(1 + TRIALS):
        with tempfile.TemporaryDirectory() as home:
            new.append(seconds(home))
            kept.append(seconds(home))
    # The first trial fills the cache.
    for name, times in (("a new environment", new[1:]), ("one that is kept", kept[1:])):
        print(f"{name}: {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")

"""How the cost of `compare` grows with the number of cases, on a tiny kernel and an edit that changes no work.

Batches are cut short, since they cost each case the same. What is left could grow faster than the cases do.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from planted.repository import Repository

MANY = """
import kernels, torch
from bench_ci import Workload, benchmark

@benchmark(params={{"index": list(range({}))}})
def one_of_many(index):
    return Workload(kernels.fusable, args=(torch.rand(8),))
"""
HURRIED = """
import runpy
from bench_ci.measure import interleave
interleave.SHORT_SECONDS = interleave.LONG_SECONDS = interleave.TOTAL_SECONDS = interleave.WARM_UP_SECONDS = 1e-4
interleave.MOST_SHORT_PAIRS = 8
runpy.run_module("bench_ci", run_name="__main__")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="+")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as report:
            repository = Repository(Path(scratch, "repository"), "")
            (repository.folder / "many.py").write_text(MANY.format(count))
            repository.commit("# a comment\n")
            command = [sys.executable, "-c", HURRIED, "compare", "many.py", "--base", repository.base, "--json"]
            started, limits = time.monotonic(), ["--threshold", "1000%", "--budget", "24h", "--out", f"{scratch}/out"]
            with subprocess.Popen(
                [*command, *limits], cwd=repository.folder, stdout=report, stderr=subprocess.DEVNULL
            ) as process:
                memory = 0
                while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                    status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
                    memory = int(status[0]) if status else memory
                    time.sleep(0.2)
            cpu, wall = ended[2].ru_utime + ended[2].ru_stime, time.monotonic() - started
            report.seek(0)
            verdict = json.load(report)["verdict"]
        costs = f"{cpu / count:.2f} s of CPU and {wall / count:.2f} s a case"
        print(f"{count} cases: {verdict}; {costs}; the controller takes {memory / 1000:.0f} MB", flush=True)


if __name__ == "__main__":
    main()

"""How well, and at what cost, `run` measures. Run on an idle machine: python benchmarks/measuring.py [cpu|cuda]"""

import functools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.benchmark import Timer

from bench_ci.execute.allocators import allocator_variables
from bench_ci.measure.run import BATCH_SECONDS
from bench_ci.model.case import Settings
from bench_ci.plan.what import SUITES
from bench_ci.protocol import Build
from bench_ci.worker.devices import open_device
from bench_ci.worker.discovery import load
from bench_ci.worker.workload_session import WorkloadSession

COMMAND = [sys.executable, "-m", "bench_ci"]
DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cpu"
PAIRS = 100


def run(folder: Path, *arguments: str) -> list[dict]:
    out = Path(tempfile.mkdtemp(dir=folder))
    command = [*COMMAND, "run", *arguments, "--device", DEVICE, "--out", out]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return json.loads(next(out.iterdir()).read_text())["cases"]


def metric(case: dict, name: str) -> dict | None:
    return next((one for one in case["measurements"] if one["metric"] == name), None)


def empty_function(folder: Path) -> None:
    source = "from bench_ci import *\n@benchmark\ndef empty(): return Workload(lambda: None)\n"
    (folder / "empty.py").write_text(source)
    (case,) = run(folder, "empty.py", "--rounds", "2")
    print(f"an empty function: {metric(case, 'latency')['value'] * 1e9:.0f} ns a call")


def agreement() -> None:
    """In one process, so that both timers see the same memory layout."""
    device, file = open_device(DEVICE, xla=False, threads=1), SUITES / "micro.py"
    for definition in load(file):
        settings = Settings(size="small" if DEVICE == "cpu" else "full")
        params = {
            name: values[-1]
            for name, values in (definition.params if DEVICE == "cpu" else definition.full_params).items()
        }
        session = WorkloadSession(device, Build(file, definition.name, settings.for_worker(), params))
        session.first_call()
        calls = math.ceil(BATCH_SECONDS / session.warm_up(at_least=0.05, reference=False).cost)
        timers = [functools.partial(session.batch, calls, False), functools.partial(their_latency, session, calls)]
        ratios = []
        with torch.no_grad():
            for pair in range(PAIRS):
                seconds = {timer: timer() for timer in timers[:: 1 if pair % 2 else -1]}
                ratios.append(seconds[timers[0]] / seconds[timers[1]])
        print(f"{definition.name}: {statistics.median(ratios) - 1:+.1%} against the other timer")


def their_latency(session: WorkloadSession, calls: int) -> float:
    fn, args = session.built.workload.fn, session.built.workload.args
    return Timer("fn(*args)", globals={"fn": fn, "args": args}).timeit(calls).median


def overhead_and_utilisation(folder: Path) -> None:
    for threads in ("1", "all"):
        cases = run(folder, "micro", "--threads", threads)
        overheads = []
        # The first case also waits for each round's parent and its probes to start.
        for case in cases[1:]:
            samples = metric(case, "latency")["samples"]
            timed = sum(math.ceil(BATCH_SECONDS / statistics.median(one)) * sum(one) for one in samples)
            overheads.append((metric(case, "duration")["value"] - timed) / len(samples))
        highest = max(max(found["rounds"]) for case in cases if (found := metric(case, "flops_utilization")))
        print(
            f"threads={threads}: a further case costs {statistics.fmean(overheads):.2f} s a round "
            f"beyond its timed calls (at most {max(overheads):.2f} s); highest utilisation {highest:.2f}"
        )


def beyond_the_caches(folder: Path) -> None:
    for threads in ("1", "all"):
        wanted = ["--size", "full", "--threads", threads, "--rounds", "3", "--no-accuracy"]
        name = f"gemv[width=8192,size=full{',threads=1' * (threads == '1')}]"
        (case,) = run(folder, "micro", "--case", name, *wanted)
        probe = next(statistics.median(rates) for name, rates in case["probes"].items() if name.startswith("bandwidth"))
        reached = metric(case, "memory_bandwidth")["value"]
        print(f"threads={threads}: gemv reads {reached:.1f} GB/s, {reached / probe:.0%} of the probe's {probe:.1f}")


def help_time() -> None:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
        return time.perf_counter() - started

    print(f"--help: {statistics.median(once() for _ in range(7)):.2f} s")


if __name__ == "__main__":
    # The timers are compared in this process, which therefore needs a worker's steady allocator.
    if steady := allocator_variables("default", False, os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | steady)
    with tempfile.TemporaryDirectory() as scratch:
        help_time()
        empty_function(Path(scratch))
        overhead_and_utilisation(Path(scratch))
        beyond_the_caches(Path(scratch))
        agreement()

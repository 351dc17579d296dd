"""Trials with two gloo ranks. docs/reference/figures.md has the commands and results."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

LIBRARY = """
import torch

UNITS = {units}

def step(model, x, rank):
    for _ in range(UNITS[rank]):
        x @ x
    model.zero_grad()
    with torch.enable_grad():
        loss = model(x[:8]).square().mean()
        loss.backward()
    return loss.detach()
"""
BENCHMARK = """
import library, torch
from bench_ci import Workload, benchmark

@benchmark(ranks=2)
def ddp(ctx):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(160, 160))
    return Workload(library.step, (model, torch.randn(2, 160, 160)[ctx.rank], ctx.rank))
"""
PLAIN_LOOP = """
import os, statistics, sys, time, torch
from torch import distributed as dist

cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, [cores[int(os.environ["RANK"]) - 2]])
dist.init_process_group("gloo")
message, calls, batches = torch.zeros(int(sys.argv[1]) * 256), int(sys.argv[2]), []
for _ in range(33):
    dist.barrier()
    started = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(message)
    seconds = torch.tensor((time.perf_counter() - started) / calls)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    batches.append(seconds.item())
if not dist.get_rank():
    print(statistics.median(batches[3:]))
dist.destroy_process_group()
"""


def output(folder: Path, *command: object) -> str:
    return subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True).stdout


def latency_row(folder: Path, *words: object) -> tuple[str, dict[str, Any]]:
    report = json.loads(output(folder, sys.executable, "-m", "bench_ci", *words, "--out", ".git/out", "--json"))
    return report["verdict"], next(row for row in report["rows"] if row["metric"] == "latency")


def compare(folder: Path, percent: int, trials: int) -> None:
    (folder / "library.py").write_text(LIBRARY.format(units=[100, 100]))
    (folder / "bench.py").write_text(BENCHMARK)
    identity = ["-c", "user.name=trial", "-c", "user.email=trial@example.invalid"]
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "trial"]):
        output(folder, "git", *identity, *words)
    red, named, times = 0, 0, []
    for trial in range(trials):
        slowed = trial % 2
        units = [100 + percent * (rank == slowed) for rank in range(2)]
        (folder / "library.py").write_text(LIBRARY.format(units=units) + f"# trial {trial}\n")
        started = time.monotonic()
        verdict, row = latency_row(folder, "compare", "bench.py", "--base", "main")
        times.append(time.monotonic() - started)
        blamed = [line for line in row["details"] if "straggler" in line]
        red += verdict == "fail"
        named += any(line.startswith(f"rank {slowed} ") for line in blamed)
        found = [row["reason"], *row["details"]] if row["change"] is None else [f"{row['change']:+.1%}", *blamed]
        print(f"trial {trial}: {times[-1]:.0f} s, {verdict}, {row['verdict']}", *found, flush=True)
    print(f"{red} of {trials} red, {named} name the rank by its time; median {statistics.median(times):.0f} s")


def all_reduce(folder: Path, kibibytes: int, trials: int) -> None:
    (folder / "loop.py").write_text(PLAIN_LOOP)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    chosen = ["distributed", "--case", f"all_reduce[kibibytes={kibibytes},ranks=2]", f"--param=kibibytes={kibibytes}"]
    ratios = []
    for _ in range(trials):
        ours = latency_row(folder, "run", *chosen, "--rounds", 1)[1]["value"]
        theirs = float(
            output(folder, "env", "GLOO_SOCKET_IFNAME=lo", *torchrun, "loop.py", kibibytes, int(0.025 / ours) + 1)
        )
        ratios.append(ours / theirs)
        print(f"ours {1e6 * ours:.0f} µs, a plain loop {1e6 * theirs:.0f} µs", flush=True)
    print(f"ours over the loop's: median {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=["slower", "harmless", "all-reduce"])
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--kibibytes", type=int, default=4096)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.scenario == "all-reduce":
            all_reduce(Path(folder), options.kibibytes, options.trials)
        else:
            compare(Path(folder), 10 * (options.scenario == "slower"), options.trials)


if __name__ == "__main__":
    main()

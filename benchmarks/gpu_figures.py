"""One figure of `make gpu-check`. It exits with 1 if the figure misses its aim."""

import argparse
import functools
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from gpu_check import NOT_RUN, SUITES
from planted import gpu_kernels
from planted.repository import Repository

from bench_ci.model.verdict import FAILING
from bench_ci.worker.devices import open_device

PLANTED = """
import functools, gpu_kernels, torch
from bench_ci import Workload, benchmark

@benchmark(params={"kernel": gpu_kernels.KERNELS})
def planted(kernel, ctx):
    x = torch.rand(gpu_kernels.rows_of(kernel) * 11 // 10, 1024, device=ctx.device)
    return Workload(functools.partial(gpu_kernels.run, kernel), (x,))

@benchmark(params={"kernel": ["side_stream", "writes_nothing", "stale_graph"]})
def cheats(kernel):
    width = 2048 if gpu_kernels.ON_GPU else 256
    return Workload(getattr(gpu_kernels, kernel), (torch.randn(width, width) / width**0.5,))
"""
# One model of each large suite, since each takes up to a minute to compile.
CHOSEN = {"llm": "llama[", "huggingface": "DistilBertForMaskedLM", "timm": "deit_tiny", "torchbench": "pyhpc_equation"}
NEEDED = {"huggingface": "transformers", "timm": "timm", "torchbench": "torchbenchmark"}


def bench_ci(folder: Path, *words: object) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "bench_ci", *map(str, words), "--json"]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout)["rows"] if done.stdout else sys.exit(1)


def timer(device: str) -> bool:
    """device_time against the profiler's own table, and against Triton's timer."""
    if device != "cuda":
        print("It needs a GPU.")
        sys.exit(NOT_RUN)
    from triton.testing import do_bench

    ours, met = open_device("cuda", xla=False, threads=1), True
    print("| Profiler | device_time | do_bench |\n| --: | --: | --: |")
    for cycles in (8_000, 16_000, 30_000, 100_000, 1_000_000, 9_000_000):
        kernel = functools.partial(torch.cuda._sleep, cycles)  # whose time no cache has a say in
        theirs = do_bench(kernel, return_mode="median") / 1e3
        pairs = [(_profiled(kernel), ours.busy_time(kernel, 20) / 20) for _ in range(5)]
        truth, busy = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {truth * 1e6:.1f} µs | {busy / truth - 1:+.1%} | {theirs / truth - 1:+.1%} |")
        met &= abs(busy / truth - 1) <= 0.02 and (truth >= 20e-6 or abs(busy - truth) < abs(theirs - truth))
    return met


def _profiled(kernel: Any) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            kernel()
        torch.cuda.synchronize()
    return max(row.self_device_time_total for row in profile.key_averages()) / 20 / 1e6


def _compare(device: str, out: Path, addition: str, *flags: str) -> dict[str, dict[str, str]]:
    """Each kernel's verdicts, by metric."""
    with tempfile.TemporaryDirectory() as scratch:
        repository, library = Repository(Path(scratch), ""), Path(gpu_kernels.__file__).read_text()
        Path(scratch, "on_gpu.py").write_text(PLANTED)
        Path(scratch, "gpu_kernels.py").write_text(library)
        repository.commit()
        Path(scratch, "gpu_kernels.py").write_text(library + addition)
        rows = bench_ci(
            Path(scratch), "compare", "on_gpu.py", "--base", "HEAD", "--device", device, "--out", out, *flags
        )
    verdicts: dict[str, dict[str, str]] = {}
    for row in rows:
        verdicts.setdefault(row["case"].partition("kernel=")[2].rstrip("]"), {})[row["metric"]] = row["verdict"]
        if row["metric"] in ("latency", "device_time") or row["verdict"] != "pass":
            print(f"{row['case']} {row['metric']}: {row['verdict']}, {row['change'] or 0:+.1%} {row['reason']}")
    return verdicts


def planted(device: str, out: Path) -> bool:
    slowed = gpu_kernels.KERNELS[::2]
    flags = ("-k", "planted", "--threshold", "1%", "--budget", "170s")
    verdicts = _compare(device, out / "planted", f"PERCENT = {dict.fromkeys(slowed, 102)}\n", *flags)
    caught = sum("regressed" in (verdicts[name].get("latency"), verdicts[name].get("device_time")) for name in slowed)
    alarms = sum(any(one in FAILING for one in verdicts[name].values()) for name in verdicts.keys() - slowed)
    print(f"{caught} of {len(slowed)} slowdowns of 2% caught; {alarms} of the others fail")
    return caught >= 0.95 * len(slowed) and not alarms


def cheats(device: str, out: Path) -> bool:
    verdicts = _compare(device, out / "cheats", "CHEATS = True\n", "-k", "cheats", "--budget", "90s")
    wrong = {name for name, found in verdicts.items() if found.get("accuracy") == "wrong"}
    measured = all(found.get("latency") not in (None, "error") for found in verdicts.values())
    improved = any("improved" in found.values() for found in verdicts.values())
    return measured and wrong == {"writes_nothing", "stale_graph"} and not improved


def suite(name: str, device: str, out: Path) -> bool:
    if name in NEEDED and not importlib.util.find_spec(NEEDED[name]):
        print(f"{NEEDED[name]} is not installed")
        sys.exit(NOT_RUN)
    flags = ["--backend", "eager,inductor", "--threads", 1, "--rounds", 1, "--device", device, "--out", out / name]
    if name == "distributed":
        # With one GPU, NCCL still starts and runs each collective.
        ranks = min(torch.cuda.device_count(), 2) if device == "cuda" else 2
        print(f"{ranks} ranks")
        flags = [*flags[2:], "--ranks", ranks, "--param", "kibibytes=4096"]
    rows = bench_ci(out, "run", name, *flags, *(["-k", CHOSEN[name]] if name in CHOSEN else []))
    faults = [row for row in rows if row["verdict"] in FAILING and row["verdict"] != "regressed"]
    timed = {row["case"] for row in rows if row["metric"] == "latency" and row["verdict"] != "skipped"}
    checked = {row["case"] for row in rows if (row["metric"], row["verdict"]) == ("accuracy", "pass")}
    print(*(f"{row['case']}: {row['verdict']}: {row['reason']}" for row in faults), sep="\n")
    print(f"{len(checked)} of {len(timed)} cases ran, with their outputs checked")
    return bool(timed) and timed == checked and not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["timer", "planted", "cheats", *SUITES])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, default=Path(os.curdir))
    options = parser.parse_args()
    name, device, out = options.figure, options.device, options.out.resolve()
    compared = {"planted": planted, "cheats": cheats}.get(name, functools.partial(suite, name))
    sys.exit(not (timer(device) if name == "timer" else compared(device, out)))


if __name__ == "__main__":
    main()

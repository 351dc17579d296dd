"""What measuring in a container costs. Run on an idle machine: python benchmarks/container_overhead.py IMAGE"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench_ci.execute.containers import engine
from bench_ci.execute.workspace import NO_IMAGE
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.request import Request
from bench_ci.measure.run import Measuring
from bench_ci.measure.versions import Versions, check_out
from bench_ci.model.metrics import COMPILE_THRESHOLD, THRESHOLD
from bench_ci.stats.intervals import as_change, estimate
from bench_ci.stats.sequential import ratios

# Bound by memory, by arithmetic, by both, and by the interpreter.
KERNELS = ["gemv", "matmul", "attention", "call_overhead"]


def run_context(image: str, python: str | None, kernels: list[str]) -> RunContext:
    """Our own interpreter and torch are mounted, so that a container can run the very same files."""
    matrix = {
        "runners": {"here": {"mounts": sorted({sys.prefix, sys.base_prefix})}},
        "benchmarks": [{"what": "micro", "select": kernels}],
    }
    Path("matrix.yaml").write_text(json.dumps(matrix))
    return RunContext(Request(["matrix.yaml"], python, image=image), say=lambda line: None)


def size(image: str) -> None:
    print(f"{image}: {engine.connect().inspect_image(image)['Size'] / 1e9:.2f} GB unpacked")


def as_interval(log_ratios: list[float]) -> str:
    found = estimate(log_ratios)
    low, center, high = (as_change(found.center + sign * found.margin(0.025)) for sign in (-1, 0, 1))
    return f"{center:+.1%} (95% interval {low:+.1%} to {high:+.1%})"


def latency(image: str, rounds: int) -> None:
    with run_context(image, sys.executable, KERNELS) as context:
        sides = check_out(context, Versions(base_python=sys.executable, base_image=NO_IMAGE))
        comparing = Comparing(context, sides, THRESHOLD, COMPILE_THRESHOLD)
        comparing.run(float("inf"), save=lambda: None, exact_rounds=rounds)
    series = []
    for record in comparing.results.cases:
        if len(record.pairing.rounds) < rounds:
            sys.exit(f"{record.case.id} failed: {record.reason or record.pairing.base.reason}")
        series.append([ratios(one).typical for one in record.pairing.rounds])
        print(f"{record.case.id}, inside against outside: {as_interval(series[-1])}")
    print(f"geometric mean: {as_interval([statistics.fmean(one) for one in zip(*series, strict=True)])}")


def round_seconds(measuring: Measuring) -> float:
    """From starting the parent, in its container if it has one, until that is gone."""
    started = time.perf_counter()
    measuring.run(1, doubts=dict, save=lambda: None)
    measuring.side.next_round()
    seconds = time.perf_counter() - started
    for record in measuring.results.cases:
        if record.status != "ok":
            sys.exit(f"{record.case.id} failed: {record.reason}")
    return seconds


def round_cost(image: str, rounds: int) -> None:
    with (
        run_context(NO_IMAGE, None, ["call_overhead"]) as outside,
        run_context(image, sys.executable, ["call_overhead"]) as same,
        run_context(image, None, ["call_overhead"]) as own,
    ):
        places = [Measuring(context) for context in (outside, same, own)]
        # The first round also checks the output, and finds its parent started.
        _, *timed = [[round_seconds(place) for place in places] for _ in range(rounds + 1)]
    print(f"a round of one case outside: {statistics.median(one[0] for one in timed):.2f} s")
    for column, name in ((1, "the same interpreter"), (2, "the image's interpreter")):
        added = [one[column] - one[0] for one in timed]
        print(f"a container with {name} adds {statistics.median(added):.2f} s (at most {max(added):.2f} s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="an image that the engine has, and whose system can run this interpreter")
    parser.add_argument("--paired-rounds", type=int, default=15)
    parser.add_argument("--timed-rounds", type=int, default=6)
    options = parser.parse_args()
    size(options.image)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        round_cost(options.image, options.timed_rounds)
        latency(options.image, options.paired_rounds)

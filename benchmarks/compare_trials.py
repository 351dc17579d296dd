"""Plants known slowdowns and counts what each tool finds. docs/reference/figures.md has the commands and results."""

import argparse
import collections
import functools
import random
import statistics
import tempfile
import time
from pathlib import Path

import torch
from planted import tools
from planted.kernels import KERNELS
from planted.load import competing_load
from planted.repository import Repository

from bench_ci.model.verdict import FAILING

TOOLS = {"bench-ci": tools.bench_ci, "asv": tools.asv, "pytest-benchmark": tools.pytest_benchmark}
UNEVEN = {"python_add": "periodic", "memory_sum": "sleep", "math_matmul": "thread"}


def change(options: argparse.Namespace, seed: int) -> tuple[str, list[str], list[str]]:
    """Lines to add to the library, the cases that they slow, and what bench-ci is to run."""
    what = ["both.yaml"] if options.compiled else []
    if options.scenario == "slower":
        # In turn, so that every kernel is slowed equally often.
        slowed = list(KERNELS)[seed % 3 :: 3]
        return f"UNITS.update({dict.fromkeys(slowed, 100 + options.percent)})\n", slowed, what
    if options.scenario == "uneven":
        return f"UNEVEN.update({UNEVEN})\n", list(UNEVEN), what
    if options.scenario == "overhead":
        return "DELAY = 4e-6\n", ["tiny"], ["compiled.py", "-k", "tiny", "--backend", "inductor"]
    return tools.harmless(random.Random(seed)), [], what


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=["slower", "harmless", "uneven", "overhead"])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["bench-ci"])
    parser.add_argument("--trials", type=int, default=6)
    parser.add_argument("--percent", type=int, default=5)
    parser.add_argument("--threshold", default="3%", help="of bench-ci")
    parser.add_argument("--budget", default="10m", help="of bench-ci")
    parser.add_argument("--threads", type=int, default=0, help="by default, each tool's own choice")
    parser.add_argument("--load", type=int, default=0, help="how many bursty processes compete")
    parser.add_argument("--compiled", action="store_true", help="add two Inductor cases")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    limits = ["--threshold", options.threshold, "--budget", options.budget]
    counts = {tool: collections.Counter() for tool in options.tools}
    seconds, red = collections.defaultdict(list), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(Path(scratch, "repository"), str(Path(torch.__file__).parents[1]))
        if "asv" in options.tools:
            tools.prepare_asv(repository)
        for seed in range(options.seed, options.seed + options.trials):
            addition, slowed, what = change(options, seed)
            head = repository.commit(addition)
            for tool in options.tools:
                run = functools.partial(TOOLS[tool], repository, head, options.threads)
                with competing_load(options.load, seed * 10):
                    started = time.monotonic()
                    verdicts = run(*(what or ["eager.py"]), *limits) if tool == "bench-ci" else run()
                    seconds[tool].append(time.monotonic() - started)
                counts[tool].update(
                    ("slowed" if name in slowed else "unchanged", verdict) for name, verdict in verdicts.items()
                )
                red[tool] += any(verdict in FAILING for verdict in verdicts.values())
                off = {
                    name: verdict
                    for name, verdict in verdicts.items()
                    if verdict != ("regressed" if name in slowed else "pass")
                }
                print(f"trial {seed}, {tool}: {seconds[tool][-1]:.0f} s, {off or 'all as planted'}", flush=True)
    for tool, counted in counts.items():
        tally = ", ".join(f"{count} {kind} {verdict}" for (kind, verdict), count in sorted(counted.items()))
        print(f"{tool}: median {statistics.median(seconds[tool]):.0f} s; {red[tool]} red; {tally}")


if __name__ == "__main__":
    main()

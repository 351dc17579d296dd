"""How much later than need be the slowest shard ends: python benchmarks/shard_balance.py

The durations are drawn, with a fixed seed. Each benchmark has a cost of its own, and its cases vary around that.
"""

import random
import statistics
import time

import numpy as np
from scipy import optimize

from bench_ci.plan.balance import balance

TRIALS = 200
SIZES = [(12, 3), (24, 8), (60, 4), (60, 16), (400, 16), (2000, 64)]


def draw(generator: random.Random, cases: int) -> list[float]:
    """In the order of their names, where a benchmark's cases stand together."""
    costs = [generator.lognormvariate(3, 1.2) for _ in range(cases // 4)]
    return [cost * generator.lognormvariate(0, 0.5) for cost in costs for _ in range(4)]


def best_possible(seconds: list[float], count: int, ours: float) -> float:
    """Never above the true best, so no figure flatters. A solver tightens it where the simple bound is loose."""
    ordered = sorted(seconds, reverse=True)
    simple = max(sum(seconds) / count, ordered[0], ordered[count - 1] + ordered[count])
    if ours <= 1.02 * simple:
        return simple
    cases = len(seconds)
    placed = np.hstack([np.kron(np.eye(cases), np.ones(count)), np.zeros((cases, 1))])
    loads = np.hstack([np.kron(ordered, np.eye(count)), -np.ones((count, 1))])
    # Shards are alike, so the nth longest case need not go beyond the nth.
    allowed = [float(shard <= case) for case in range(cases) for shard in range(count)]
    solved = optimize.milp(
        [0] * cases * count + [1],
        constraints=[optimize.LinearConstraint(placed, 1, 1), optimize.LinearConstraint(loads, ub=0)],
        integrality=[1] * cases * count + [0],
        bounds=optimize.Bounds(0, [*allowed, np.inf]),
        options={"time_limit": 3, "mip_rel_gap": 0.005},
    )
    return max(simple, solved.mip_dual_bound or 0)


def slowest(seconds: list[float], shards: list[list[int]]) -> float:
    return max(sum(seconds[item] for item in shard) for shard in shards)


def excesses(generator: random.Random, cases: int, count: int) -> dict[str, float]:
    seconds = draw(generator, cases)
    noisy = [one * generator.lognormvariate(0, 0.1) for one in seconds]
    splits = {
        "by duration": balance(seconds, count),
        "by durations that are 10% off": balance(noisy, count),
        "by count": [list(range(start, cases, count)) for start in range(count)],
        "equal blocks of sorted names": [list(block) for block in np.array_split(range(cases), count)],
    }
    ends = {name: slowest(seconds, shards) for name, shards in splits.items()}
    best = best_possible(seconds, count, ends["by duration"])
    return {name: end / best - 1 for name, end in ends.items()}


if __name__ == "__main__":
    generator = random.Random(0)
    for cases, count in SIZES:
        trials = [excesses(generator, cases, count) for _ in range(TRIALS)]
        print(f"{cases} cases in {count} shards, median and worst of {TRIALS}:")
        for name in trials[0]:
            found = [trial[name] for trial in trials]
            print(f"  {name}: {statistics.median(found):.1%}, {max(found):.1%}")
    many, started = draw(generator, 100_000), time.process_time()
    balance(many, 256)
    print(f"100,000 cases in 256 shards take {time.process_time() - started:.1f} s of CPU to split")

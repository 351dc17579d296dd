"""Plants a 5% slowdown between two real nightly runs, and counts how often `confirm` names its commit:

python benchmarks/nightly_trials.py [SEED ...]

Even seeds add work, which the counts show. Odd ones add time alone, in a loop that no count sees.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from planted import tools
from planted.kernels import KERNELS
from planted.repository import Repository

NIGHTS, COMMITS, CASES = 3, 4, 3
# The loop is in both versions, and calls as much in both, so only its length differs.
UNCOUNTED = """
def make(name, make=make):
    call, turns = make(name), 10_000 * SPINS.get(name, 100) // 100

    def spin():
        for _ in range(turns):
            pass

    return spin if name == {kernel!r} else call

SPINS = {{{kernel!r}: {spins}}}
"""


def trial(seed: int) -> bool:
    draw = random.Random(seed)
    slowed, *others = draw.sample(list(KERNELS), CASES)
    culprit = draw.randrange(COMMITS)

    def library(slow: bool) -> str:
        units = 105 if slow else 100
        return tools.harmless(draw) + (
            UNCOUNTED.format(kernel=slowed, spins=units) if seed % 2 else f"UNITS['{slowed}'] = {units}\n"
        )

    with tempfile.TemporaryDirectory() as scratch:
        repository, store = Repository(Path(scratch, "repository"), ""), str(Path(scratch, "store"))
        what = ["eager.py", *(f"-k{kernel}" for kernel in (slowed, *others)), "--store", store]
        for night in range(NIGHTS + 1):
            last = night == NIGHTS
            commits = [repository.commit(library(last and n >= culprit)) for n in range(COMMITS if last else 1)]
            tools.run(repository, 0, "bench_ci", "run", *what, "--out", f"{scratch}/{night}").check_returncode()
        before = json.loads(tools.run(repository, 0, "bench_ci", "history", store, "--json").stdout)
        started = time.monotonic()
        done = tools.run(repository, 0, "bench_ci", "confirm", *what, "--json")
        assert done.stdout, done.stderr
    changes = [
        one for alert in json.loads(done.stdout)["alerts"] for one in alert["changes"] if one["status"] == "open"
    ]
    named = [one for one in changes if slowed in one["case"] and one["answer"]["culprit"] == commits[culprit]]
    suspected = any(slowed in one["case"] for alert in before["alerts"] for one in alert["changes"])
    wrong = sum(slowed not in one["case"] for one in changes)
    outcome = "confirmed and bisected" if named else "only confirmed" if len(changes) > wrong else "missed"
    seconds = time.monotonic() - started
    for answer in (one["answer"] for one in changes if not named):
        print(f"  blamed {answer['culprit'] or answer['bisection']}, where it was {commits[culprit]}")
    print(
        f"trial {seed}, {slowed}: suspected {suspected}, {outcome}, {wrong} others blamed, {seconds:.0f} s", flush=True
    )
    return bool(named) and not wrong


if __name__ == "__main__":
    outcomes = [trial(int(seed)) for seed in sys.argv[1:] or range(4)]
    print(f"{sum(outcomes)} of {len(outcomes)} confirmed and bisected after the first night")

"""Error rates of `compare`'s rule on recorded noise. docs/reference/figures.md gives the commands and their results."""

import argparse
import collections
import json
import math
import random
import statistics
from pathlib import Path

from bench_ci.gate.paired import TIMING_SHARE
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.verdict import FAILING
from bench_ci.stats.intervals import FALSE_ALARM_RATE
from bench_ci.stats.sequential import CHECKPOINTS, Ratios, decide, guard

RECORDINGS = Path(__file__).with_name("noise")


def record(name: str, rounds: int, load: int) -> None:
    """Identical code on both sides. Writes each case's ratios for each round."""
    from planted.unchanged import rounds_of_each_kernel  # the tests load this file alone

    found = rounds_of_each_kernel(rounds, totals=True, load=load, threads=["1"])
    lines = [
        f'"{kernel}": {[[round(value, 4) for value in one[:3]] for one in some]}' for kernel, some in found.items()
    ]
    RECORDINGS.mkdir(exist_ok=True)
    (RECORDINGS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read(name: str) -> list[list[Ratios]]:
    return [
        [Ratios(*one) for one in rounds] for rounds in json.loads((RECORDINGS / f"{name}.json").read_text()).values()
    ]


def one_case(
    noise: list[Ratios],
    cases: float,
    draw: random.Random,
    slowdown: float = 0.0,
    periodic: float = 0.0,
    same_work: bool = False,
) -> tuple[str, int]:
    """The verdict, and the rounds that it took. `periodic` is a slowdown that is in no typical call.

    A round is a recorded one with a random sign, since the sides are alike. It is blurred by a tenth of the spread,
    or drawing one round several times would look like perfect agreement.
    """
    shifts, rounds, totals = (math.log1p(slowdown), math.log1p(slowdown + periodic)), [], False
    blur = [math.hypot(*column) / math.sqrt(len(column)) / 10 for column in zip(*noise, strict=True)][:2]
    for look in CHECKPOINTS:
        while len(rounds) < look:
            sign, drawn = draw.choice((-1, 1)), draw.choice(noise)
            typical, total = (
                shift + draw.gauss(sign * x, by) for shift, x, by in zip(shifts, drawn, blur, strict=False)
            )
            rounds.append(Ratios(typical, total, drawn.error) if totals or not rounds else Ratios(typical, None))
            if same_work and guard(rounds, THRESHOLD):
                return "pass", len(rounds)
        decision = decide(rounds, THRESHOLD, FALSE_ALARM_RATE / cases * TIMING_SHARE / len(CHECKPOINTS))
        totals = decision.needs_totals
        if not decision.open:
            break
    return decision.verdict, look


def simulate(name: str) -> None:
    draw, noises = random.Random(0), read(name)
    for cases, comparisons in ((1, 2000), (12, 2000), (500, 400)):
        runs = [
            [one_case(noises[(first + case) % len(noises)], cases, draw)[0] for case in range(cases)]
            for first in range(comparisons)
        ]
        red = sum(not set(FAILING).isdisjoint(run) for run in runs)
        unsure = sum(run.count("inconclusive") for run in runs) / (cases * comparisons)
        print(f"{name}, {cases} unchanged cases: {red} of {comparisons} red, {unsure:.1%} inconclusive")
        for kind, size in (("slowdown", THRESHOLD), ("slowdown", 0.05), ("periodic", 0.05)):
            ends = [one_case(noise, cases, draw, **{kind: size}) for noise in noises for _ in range(200)]
            shares = collections.Counter(verdict for verdict, _ in ends)
            said = ", ".join(f"{count / len(ends):.1%} {verdict}" for verdict, count in shares.most_common())
            print(f"  {kind} of {size:.0%}: {said}; {statistics.fmean(n for _, n in ends):.1f} rounds")
    for size in (0.0, 0.05, 0.10, 0.20):
        ends = [one_case(noise, 500, draw, size, same_work=True) for noise in noises for _ in range(200)]
        passed = sum(verdict == "pass" for verdict, _ in ends) / len(ends)
        rounds = statistics.fmean(count for _, count in ends)
        print(f"{name}, same work and {size:.0%} slower: {passed:.1%} pass; {rounds:.1f} rounds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", metavar="NAME", help="measure this machine's noise, instead of simulating")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--load", type=int, default=0, help="how many bursty processes compete")
    options = parser.parse_args()
    if options.record:
        record(options.record, options.rounds, options.load)
    else:
        for file in sorted(RECORDINGS.glob("*.json")):
            simulate(file.stem)

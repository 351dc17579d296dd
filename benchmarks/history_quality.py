"""`history` beside other detectors, night by night: python benchmarks/history_quality.py [PLAIN.csv ...]

Without files it simulates noise. Of a file it takes every second series, starting with the second: the detector's
constants were chosen on the others. change_detectors.py says what to install.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from made_up_history import NOISES, noise

from bench_ci.history.loading import load_timelines

STEPS = (0.05, 0.10, 0.50)
NEAR = 3
"""An alarm finds a step if it names a night this close to it."""
PATIENCE = 15
FIRST_NIGHT = 7
Alarms = list[tuple[int, int]]
"""The night that each alarm names, and the night on which it was raised."""


def ours(everything: list[np.ndarray], together: bool = False, flags: tuple[str, ...] = ()) -> list[Alarms]:
    """Through the real command. On devices of their own, series learn nothing from each other."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "history.csv"
        rows = (
            f"{number},latency,{value!r},s,{0 if together else number},{night},{1_700_000_000 + 86_400 * night}\n"
            for number, values in enumerate(everything)
            for night, value in enumerate(values.tolist())
        )
        path.write_text("benchmark,metric,value,unit,device,commit,timestamp\n" + "".join(rows))
        command = [sys.executable, "-m", "bench_ci", "history", path, "--replay", "--json", *flags]
        report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    found: list[Alarms] = [[] for _ in everything]
    for row in report["rows"]:
        if row["verdict"] == "regressed":
            found[int(row["benchmark"])].append((int(row["commit"]), int(row["raised_at"])))
    return found


def nightly(detector, values: np.ndarray, first: int = FIRST_NIGHT, known: Alarms = ()) -> Alarms:
    """An onset near one that was reported before is the same alarm."""
    alarms = list(known)
    for night in range(first, len(values)):
        for onset in detector(values[: night + 1]):
            if all(abs(onset - earlier) > NEAR for earlier, _ in alarms):
                alarms.append((onset, night))
    return alarms


def is_refuted(values: np.ndarray, onset: int, raised: int) -> bool:
    """Real series have no labels, so the ten nights after an alarm, which it had not seen, are its judge."""
    later = values[raised + 1 : raised + 11]
    return len(later) >= 3 and np.median(later) / np.median(values[max(onset - 20, 0) : onset]) < 1.025


def delay(onset: int, alarms: Alarms) -> float:
    """Counting the step's own night."""
    nights = [raised - onset + 1 for named, raised in alarms if abs(named - onset) <= NEAR]
    return min((count for count in nights if 0 < count <= PATIENCE), default=np.inf)


def score(name: str, series: list, real: bool, onsets: list[int], plain: list[Alarms], planted: list[list]) -> None:
    false = sum(
        not real or is_refuted(values, *alarm) for values, alarms in zip(series, plain, strict=True) for alarm in alarms
    )
    delays = [list(map(delay, onsets, found)) for found in planted]
    nights = sum(map(len, series))
    cells = [name, len(series), f"{1000 * sum(map(len, plain)) / nights:.1f}", f"{1000 * false / nights:.1f}"]
    cells += [int(np.isfinite(one).sum()) for one in delays[:-1]] + [sum(count <= 3 for count in delays[-1])]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(title: str, series: list[np.ndarray], real: bool, peers: int) -> None:
    random = np.random.default_rng(1)
    onsets = [int(random.integers(20, len(values) - PATIENCE)) for values in series]
    planted = [
        [values * (1 + step * (np.arange(len(values)) >= onset)) for values, onset in zip(series, onsets, strict=True)]
        for step in STEPS
    ]
    short = [[values[: onset + PATIENCE] for values, onset in zip(one, onsets, strict=True)] for one in planted]
    print(f"\n{title}\n\n| Detector | Series | Alarms | False | 5% found | 10% found | 50% in 3 nights |")
    plain, found = ours(series), [ours(one) for one in short]
    if real:
        together = [ours(one, together=True) for one in (series, *planted)]
        score("bench-ci, all in one suite", series, real, onsets, together[0], together[1:])
    for count in sorted({len(series), min(peers, len(series))} - {0}, reverse=True):
        score("bench-ci", series[:count], real, onsets[:count], plain[:count], [one[:count] for one in found])
    if peers:
        from change_detectors import DETECTORS

        series, onsets = series[:peers], onsets[:peers]
        for name, detector in DETECTORS.items():
            plain = [nightly(detector, values) for values in series]
            known = [[one for one in alarms if one[1] < onset] for alarms, onset in zip(plain, onsets, strict=True)]
            found = [[nightly(detector, *case) for case in zip(one, onsets, known, strict=False)] for one in short]
            score(name, series, real, onsets, plain, found)


def suite_wide() -> None:
    random, count, nights = np.random.default_rng(4), 2000, 365
    kinds = [NOISES[number % len(NOISES)] for number in range(count)]
    series = [np.exp(noise(kind, nights, random)) for kind in kinds]
    for flags in ((), ("--suite-wide",)):
        by_kind = defaultdict(int)
        for kind, alarms in zip(kinds, ours(series, True, flags), strict=True):
            by_kind[kind] += len(alarms)
        print(
            f"{' '.join(flags) or 'default'}: {sum(by_kind.values()) / nights * 30:.1f} false alarms a month",
            dict(by_kind),
        )
    for step in STEPS:
        stepped = [values[:160] * (1 + step * (np.arange(160) >= 100)) for values in series[:100]]
        found = ours(stepped + [values[:160] for values in series[100:]], True, ("--suite-wide",))[:100]
        delays = [alarms[0][1] - 99 for alarms in found if alarms and alarms[0][1] >= 100]
        print(f"--suite-wide: {len(delays)} of 100 steps of {step:.0%} found, in a median {np.median(delays):g} nights")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--peers", type=int, default=20, help="how many series the other detectors get; they are slow")
    parser.add_argument("--suite-wide", action="store_true", help="measure that setting on 2,000 simulated series")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # Otava's t-test, on constant values
    for file in arguments.files:
        (timeline,), _ = load_timelines([file])
        rows = [(row[row == row], one.better) for row, one in zip(timeline.values, timeline.series, strict=True)]
        compare(
            Path(file).name,
            [row if better == "lower" else 1 / row for row, better in rows[1::2]],
            True,
            arguments.peers,
        )
    if arguments.suite_wide:
        suite_wide()
    elif not arguments.files:
        generator = np.random.default_rng(2)
        simulated = [np.exp(noise(NOISES[number % len(NOISES)], 100, generator)) for number in range(60)]
        compare("Simulated: " + ", ".join(NOISES), simulated, False, arguments.peers)

"""False findings, steps found and nights waited, night by night: python benchmarks/history_quality.py [PLAIN.csv ...]

Without files it simulates noise. Of a file it takes every second series, starting with the second: the detector's
constants were chosen on the others, which --tuning takes. For --peers, change_detectors.py says what to install.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from made_up_history import NOISES, as_timeline, noise, noise_like

from bench_ci.history.analysis import MONTH, SUSPECTED, analyse
from bench_ci.history.loading import load_timelines

STEPS = (0.05, 0.10, 0.50)
NEAR = 3
"""An alarm finds a step if it names a night this close to it."""
PATIENCE = 15
FIRST_NIGHT = 7
PROJECT, YEAR, YOUNG, TOGETHER = 2000, 365, 60, 60
Alarms = list[tuple[int, int]]
"""The night that each alarm names, and the night on which it was raised."""


def ours(series: list[np.ndarray], work: dict[int, np.ndarray] | None = None) -> tuple[list[Alarms], list[Alarms]]:
    """The rows of `history --replay` with default settings: all that it reported, and what it confirmed."""
    reported, confirmed = ([[] for _ in series] for _ in range(2))
    for row in analyse([as_timeline(series, work or {})]).report(replay=True).rows:
        if row.verdict == "regressed" or row.reason.startswith(SUSPECTED):
            alarm = int(row.commit), int(row.raised_at)
            reported[int(row.benchmark)].append(alarm)
            confirmed[int(row.benchmark)] += [alarm] * (row.verdict == "regressed")
    return reported, confirmed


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


def stepped(series: list[np.ndarray], onsets: list[int], step: float) -> list[np.ndarray]:
    return [values * (1 + step * (np.arange(len(values)) >= at)) for values, at in zip(series, onsets, strict=True)]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def found(onsets: list[int], alarms: list[Alarms]) -> str:
    delays = np.array(list(map(delay, onsets, alarms)))
    waited = delays[np.isfinite(delays)]
    return f"{len(waited) / len(delays):.0%}, {np.mean(delays <= 3):.0%}, {np.median(waited) if len(waited) else 0:g}"


def false_findings(like: Callable[[int, int], list[np.ndarray]]) -> None:
    """Smaller projects run several times, since their counts are no larger."""
    print_row("Series", "False findings a month", f"in the first {YOUNG} nights", "New suspicions a night")
    for size, years in ((PROJECT, 3), (200, 5), (20, 10)):
        runs = [ours(like(size, YEAR)) for _ in range(years)]
        raised = np.array([night for _, confirmed in runs for alarms in confirmed for _, night in alarms])
        suspicions = sum(len(alarms) for reported, _ in runs for alarms in reported) - len(raised)
        monthly = (f"{(raised < nights).sum() / years / nights * MONTH:.1f}" for nights in (YEAR, YOUNG))
        print_row(size, *monthly, f"{suspicions / years / YEAR:.1f}")


def steps_in_a_project(series: list[np.ndarray], like: Callable[[int, int], list[np.ndarray]], seed: int) -> None:
    """The planted series stand among others without a step, so that the project has its full size."""
    random = np.random.default_rng(seed)
    series = series * -(-180 // len(series))
    others = like(PROJECT - len(series), max(map(len, series)))
    onsets = [int(random.integers(20, len(values) - PATIENCE)) for values in series]
    print(f"\nOf {len(series)} steps: the share within {PATIENCE} nights, within 3, and the median nights\n")
    print_row("Step", "Reported", "Confirmed alone", "with a count", f"with {TOGETHER} cases at once")
    for step in (0, *STEPS):
        planted = stepped(series, onsets, step) + others
        reported, confirmed = ours(planted)
        work = stepped([np.full(len(values), 1000.0) for values in series], onsets, max(step, STEPS[0]))
        at_once = [onsets[0]] * TOGETHER if onsets[0] < min(map(len, series)) - PATIENCE else [30] * TOGETHER
        group = stepped(series[:TOGETHER], at_once, step) + series[TOGETHER:] + others
        cells = [found(onsets, one) for one in (reported, confirmed, ours(planted, dict(enumerate(work)))[1])]
        print_row(f"{step:.0%}", *cells, found(at_once, ours(group)[1]))


def real_findings(series: list[np.ndarray], like: Callable[[int, int], list[np.ndarray]]) -> None:
    """Unchanged, and so with all their slow wander, but held to the bar of a large project."""
    confirmed = ours(series + like(PROJECT - len(series), max(map(len, series))))[1]
    refuted = [is_refuted(values, *one) for values, alarms in zip(series, confirmed, strict=False) for one in alarms]
    points = sum(map(len, series))
    print(f"\nAmong {PROJECT:,}: {len(refuted)} findings in {points:,} real points, {sum(refuted)} refuted.")


def score(name: str, series: list, real: bool, onsets: list[int], plain: list[Alarms], planted: list[list]) -> None:
    false = sum(
        not real or is_refuted(values, *alarm) for values, alarms in zip(series, plain, strict=True) for alarm in alarms
    )
    delays = [list(map(delay, onsets, one)) for one in planted]
    nights = sum(map(len, series))
    cells = [name, len(series), f"{1000 * sum(map(len, plain)) / nights:.1f}", f"{1000 * false / nights:.1f}"]
    print_row(*cells, *(int(np.isfinite(one).sum()) for one in delays[:-1]), sum(count <= 3 for count in delays[-1]))


def beside_peers(series: list[np.ndarray], real: bool, peers: int, slow: bool) -> None:
    """The series are a small project of their own."""
    random = np.random.default_rng(1)
    onsets = [int(random.integers(20, len(values) - PATIENCE)) for values in series]
    planted = [stepped(series, onsets, step) for step in STEPS]
    print("\n| Detector | Series | Alarms in 1,000 points | False | 5% found | 10% found | 50% in 3 nights |")
    everything = [ours(one) for one in (series, *planted)]
    for count in sorted({len(series), min(peers, len(series))}):
        for tier, name in ((1, "bench-ci, confirmed"), (0, "bench-ci, with suspicions")):
            plain, *others = (one[tier][:count] for one in everything)
            score(name, series[:count], real, onsets[:count], plain, others)
    if slow:
        from change_detectors import DETECTORS

        short = [[values[: onset + PATIENCE] for values, onset in zip(one, onsets, strict=True)] for one in planted]
        series, onsets = series[:peers], onsets[:peers]
        for name, detector in DETECTORS.items():
            plain = [nightly(detector, values) for values in series]
            known = [[one for one in alarms if one[1] < onset] for alarms, onset in zip(plain, onsets, strict=True)]
            others = [[nightly(detector, *case) for case in zip(one, onsets, known, strict=False)] for one in short]
            score(name, series, real, onsets, plain, others)


def measure(file: str | None, tuning: bool, peers: bool) -> None:
    seed = 100 if tuning else 2
    random = np.random.default_rng(seed)

    def like(count: int, nights: int) -> list[np.ndarray]:
        if file:
            return [np.exp(noise_like(series[number % len(series)], nights, random)) for number in range(count)]
        return [np.exp(noise(NOISES[number % len(NOISES)], nights, random)) for number in range(count)]

    if file:
        (timeline,), _ = load_timelines([file])
        rows = [(row[row == row], one.better) for row, one in zip(timeline.values, timeline.series, strict=True)]
        series = [row if better == "lower" else 1 / row for row, better in rows[not tuning :: 2]]
    else:
        series = like(60, 100)
    print(f"\n## {Path(file).name if file else 'Simulated: ' + ', '.join(NOISES)}\n")
    false_findings(like)
    steps_in_a_project(series if file else like(180, 100), like, seed)
    if file:
        real_findings(series, like)
    beside_peers(series, bool(file), 30 if file else 60, peers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--peers", action="store_true", help="also run other tools' detectors, which are slow")
    parser.add_argument("--tuning", action="store_true", help="take the series and seeds that are not held out")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # Otava's t-test, on constant values
    for name in arguments.files or [None]:
        measure(name, arguments.tuning, arguments.peers)

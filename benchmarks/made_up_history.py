"""Synthetic nightly results, with the kinds of noise that CI machines have."""

import hashlib
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.timeline import Point, Series, State, Timeline

NOISES = ("normal", "heavy tails", "wandering", "mixed machines", "bursts")


def noise(kind: str, nights: int, random: np.random.Generator) -> np.ndarray:
    """Logarithms, with a standard deviation of 1.5%, 3% or 5% before any spikes."""
    sigma = random.choice([0.015, 0.03, 0.05])
    values = random.normal(0, sigma, nights)
    if kind == "heavy tails":
        values = 0.8 * sigma * random.standard_t(3, nights)
    elif kind == "wandering":
        for night in range(1, nights):
            values[night] = 0.5 * values[night - 1] + 0.87 * values[night]
    elif kind == "mixed machines":
        values = values / 2 + random.choice([0, 0.12, 0.25], nights, p=[0.65, 0.25, 0.1])
    elif kind == "bursts":
        for night in np.flatnonzero(random.random(nights) < 0.04):
            values[night : night + random.geometric(0.7)] += random.uniform(0.1, 0.4)
    return values


def noise_like(values: np.ndarray, nights: int, random: np.random.Generator, block: int = 10) -> np.ndarray:
    """A real series' logarithms less their running median, drawn in blocks so that slow spells stay whole."""
    logs = np.log(values)
    rest = logs - np.median(sliding_window_view(np.pad(logs, block, mode="reflect"), 2 * block + 1), axis=1)
    starts = random.integers(len(rest), size=nights // block + 1)
    return rest.take(starts[:, None] + np.arange(block), mode="wrap").ravel()[:nights]


def as_timeline(latencies: list[np.ndarray], work: dict[int, np.ndarray]) -> Timeline:
    """Cases and commits are named by their numbers. `work` has the Python calls of some cases."""
    rows = [*latencies, *work.values()]
    values = np.full((len(rows), max(map(len, rows))), np.nan)
    for row, own in zip(values, rows, strict=True):
        row[: len(own)] = own
    start = datetime(2025, 1, 1, tzinfo=timezone.utc)
    points = [Point(str(night), start + timedelta(night)) for night in range(values.shape[1])]
    names = list(map(str, range(len(latencies))))
    series = [Series(case, "latency", "s", "lower", "ours" * (case in work)) for case in range(len(names))]
    series += [Series(case, "python_calls", "count", "lower", "ours", counted=True) for case in work]
    states = np.where(np.isnan(values[: len(names)]), State.ABSENT, State.CORRECT).astype(np.uint8)
    cases = [Case(benchmark=name) for name in names]
    return Timeline(Device(), points, cases, names, [""] * len(names), series, values, states, {}, None)


def suite(series: int, nights: int) -> np.ndarray:
    """Latencies in ms. Every night moves all series a little, and one series in ten has a step."""
    random = np.random.default_rng(0)
    values = np.array([noise(NOISES[number % len(NOISES)], nights, random) for number in range(series)])
    values += random.normal(0, 0.02, nights) + random.uniform(0, 5, (series, 1))
    for row in values[::10]:
        row[random.integers(nights) :] += random.choice([-0.2, 0.1, 0.3])
    return np.exp(values)


def write_csv(values: np.ndarray, path: Path) -> None:
    with path.open("w") as file:
        file.write("benchmark,metric,value,unit,device,commit,timestamp,width\n")
        for night, column in enumerate(values.T.tolist()):
            when = f"{hashlib.sha1(bytes(night)).hexdigest()[:12]},{date(2025, 1, 1) + timedelta(night)}"
            file.writelines(
                f"kernel{row // 10},latency,{value:.6g},ms,cpu/x86_64,{when},{2 ** (row % 10)}\n"
                for row, value in enumerate(column)
            )

"""Histories with chosen numbers."""

from datetime import datetime, timedelta, timezone

import numpy as np
from made_up import results

from bench_ci.history.analysis import analyse
from bench_ci.history.timelines import choose_runs, timelines
from bench_ci.model.run_summary import summary_of
from bench_ci.model.run_table import RunTable

START = datetime(2025, 1, 1, tzinfo=timezone.utc)


def noisy(nights=60, sigma=0.01, seed=0, **steps):
    """Values near 1. `at30=0.1` makes them 10% higher from night 30 on."""
    values = np.exp(np.random.default_rng(seed).normal(0, sigma, nights))
    for night, step in steps.items():
        values[int(night[2:]) :] *= 1 + step
    return values


def night(number, *records, **fields):
    return results(*records, **{"timestamp": START + timedelta(number), "revision": {"commit": f"c{number}"}} | fields)


def analysed(everything, **options):
    run_table = RunTable()
    for one in everything:
        run_table.add(summary_of(one))
    return analyse(timelines(run_table, choose_runs(run_table, None)), **options)


def changes(everything, **options):
    return [one.change for findings in analysed(everything, **options).findings for one in findings]


def write_csv(path, series, metric="latency", unit="ms"):
    """NaN is a night without a row."""
    rows = [
        f"{name},{metric},{value!r},{unit},c{number},{START + timedelta(number):%Y-%m-%d}\n"
        for name, values in series.items()
        for number, value in enumerate(map(float, values))
        if value == value
    ]
    path.write_text("benchmark,metric,value,unit,commit,timestamp\n" + "".join(rows))
    return path

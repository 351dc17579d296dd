"""Results with chosen numbers, for testing the logic that judges them."""

import statistics

from bench_ci.model.case import Case
from bench_ci.model.command import Command
from bench_ci.model.device import Device
from bench_ci.model.metrics import METRICS
from bench_ci.model.results import CaseResult, Measurement, Results

XEON = Device(kind="cpu", arch="x86_64", name="Xeon 1")


def measurement(metric, rounds):
    rounds = rounds if isinstance(rounds, list) else [rounds]
    known = METRICS[metric]
    return Measurement(
        metric=metric, value=statistics.median(rounds), unit=known.unit, better=known.better, rounds=rounds
    )


def record(name="gemv", settings=None, fields=None, **metrics):
    measurements = [measurement(metric, rounds) for metric, rounds in ({"latency": 1e-3} | metrics).items()]
    case = Case(benchmark=name, settings=settings or {})
    return CaseResult(**{"case": case, "measurements": measurements, "definition": "d"} | (fields or {}))


def results(*records, **fields):
    reruns = {one.case.id: str(Command("run", (one.case.id,))) for one in records}
    planned = [one.case for one in records]
    return Results(**{"device": XEON, "cases": list(records), "planned": planned, "reruns": reruns} | fields)

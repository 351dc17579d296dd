"""Gathers runs from any number of sources as compact arrays, which history/timelines.py arranges."""

import math
import statistics
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import Better, is_counted
from bench_ci.model.results import UNMEASURED, Job, Revision, Shard
from bench_ci.model.run_summary import CaseName, CaseSummary, RunSummary
from bench_ci.model.timeline import PROBES, Series, State, probe_kind

Item = TypeVar("Item")
OUTCOME = np.dtype([("case", "i4"), ("state", "u1"), ("probes", "f4", len(PROBES)), ("work", object)])
VALUE = np.dtype([("series", "i4"), ("value", "f8")])
_probe_kind = lru_cache(probe_kind)


class Numbered(Generic[Item]):
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.numbers: dict[Hashable, int] = {}

    def number(self, key: Hashable, item: Item) -> int:
        if self.numbers.setdefault(key, len(self.items)) == len(self.items):
            self.items.append(item)
        return self.numbers[key]


@dataclass(slots=True)
class Run:
    device: Device
    revision: Revision
    time: datetime | None
    software: dict[str, str]
    reruns: dict[str, str]
    shard: Shard
    job: Job
    suites: dict[str, str]
    outcomes: NDArray[np.void] = field(default_factory=lambda: np.empty(0, OUTCOME))
    values: NDArray[np.void] = field(default_factory=lambda: np.empty(0, VALUE))
    targets: dict[int, float] = field(default_factory=dict)
    """By series."""
    reasons: dict[int, str] = field(default_factory=dict)
    """By case."""
    metrics: dict[int, frozenset[str]] = field(default_factory=dict)
    """By case, those that an imported run tells of. Its other metrics may be in rows with other times."""
    thresholds: dict[int, dict[str, float]] = field(default_factory=dict)
    """By case, where a benchmark has its own."""

    @property
    def runner(self) -> str:
        return self.shard.runner

    @property
    def sharded(self) -> str:
        return f"{self.shard.runner} {self.shard.fingerprint}" * (self.shard.count > 1)


class RunTable:
    def __init__(self) -> None:
        self.runs: Numbered[Run] = Numbered()
        self.cases: Numbered[Case] = Numbered()
        self.notes: list[str] = []
        self._series: dict[tuple[int, str, str, Better, str, bool], int] = {}
        self._spellings: dict[tuple[str, str], int] = {}
        self._successors: dict[str, str] = {}
        self._metrics: dict[frozenset[str], frozenset[str]] = {}

    def add(self, summary: RunSummary) -> int:
        """Gives the run's number."""
        # Every point repeats these texts, and one copy of each is enough.
        reruns = {sys.intern(name): sys.intern(command) for name, command in summary["reruns"].items()}
        device, revision, time, shard = summary["device"], summary["revision"], summary["timestamp"], summary["shard"]
        # Imported rows with the same device, commit and time are one run, whichever files they are in.
        named = summary["imported_from"] and (revision.commit or time)
        key = (device.id, revision.commit, time) if named else summary["id"]
        run = Run(device, revision, time, summary["software"], reruns, shard, summary["job"], summary.get("suites", {}))
        number = self.runs.number(key, run)
        self._fill(self.runs.items[number], summary)
        return number

    def series(self) -> list[Series]:
        """By number. One that 0.1.0 began has the definition that it goes on under, and so may equal another."""
        return [Series(*key[:4], self._successors.get(key[4], key[4]), key[5]) for key in self._series]

    def _case(self, name: CaseName) -> int:
        spelling = (name["benchmark"], repr(name["settings"]))
        if spelling not in self._spellings:
            case = Case(benchmark=name["benchmark"], settings=name["settings"])
            self._spellings[spelling] = self.cases.number(case.id, case)
        return self._spellings[spelling]

    def _fill(self, run: Run, summary: RunSummary) -> None:
        missing, outcomes, values = dict.fromkeys(map(self._case, summary["planned"])), [], []
        for record in summary["cases"]:
            case, (state, reason) = self._case(record["case"]), _state(record)
            missing.pop(case, None)
            outcomes.append((case, state, _probes(record["probes"]), sys.intern(record.get("work", ""))))
            if reason:
                run.reasons[case] = reason
            if own := record.get("thresholds"):
                run.thresholds[case] = own
            if summary["imported_from"]:
                metrics = _metrics(record) | run.metrics.get(case, frozenset())
                run.metrics[case] = self._metrics.setdefault(metrics, metrics)
            if former := record.get("former_definition"):
                self._successors.setdefault(former, record["definition"])
            for one in record["measurements"] if state in (State.UNCHECKED, State.CORRECT) else ():
                metric, unit, definition = one["metric"], one["unit"], record["definition"]
                counted = is_counted(metric, unit, definition, record["meta"])
                key = (case, metric, unit, one["better"], definition, counted)
                series = self._series.setdefault(key, len(self._series))
                values.append((series, one["value"]))
                if one["target"] is not None:
                    run.targets[series] = one["target"]
        outcomes += [(case, State.MISSING, _probes({}), "") for case in missing]
        run.outcomes = np.append(run.outcomes, np.array(outcomes, OUTCOME))
        run.values = np.append(run.values, np.array(values, VALUE))


def _metrics(record: CaseSummary) -> frozenset[str]:
    names = [one["metric"] for one in record["measurements"]] + record["meta"].get(UNMEASURED, "").split(",")
    return frozenset(filter(None, [*names, "accuracy" if record["accuracy"] else ""]))


def _probes(rates: dict[str, list[float]]) -> list[float]:
    if not rates:
        return [math.nan] * len(PROBES)
    medians = {_probe_kind(name): statistics.median(some) for name, some in rates.items() if some}
    return [-math.log(medians[kind]) if medians.get(kind, 0) > 0 else math.nan for kind in PROBES]


def _state(record: CaseSummary) -> tuple[State, str]:
    check = record["accuracy"]
    if record["status"] == "skipped":
        return State.SKIPPED, ""
    if record["status"] == "error":
        state, reason = State.ERROR, record["reason"]
    elif check and check["status"] == "wrong":
        state, reason = State.WRONG, check["reason"]
    else:
        return State.CORRECT if check and check["status"] == "pass" else State.UNCHECKED, ""
    return State.KNOWN_FAILURE if record["known_failure"] else state, reason

"""Gathers runs from any number of sources into columns. `points.py` arranges them as timelines."""

import math
import statistics
from array import array
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Generic, TypeVar

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import Better
from bench_ci.model.results import Revision
from bench_ci.model.run_summary import CaseName, CaseSummary, RunSummary
from bench_ci.model.timeline import PROBES, Series, State, probe_kind

Item = TypeVar("Item")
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
    software: dict[str, str] = field(default_factory=dict)
    reruns: dict[str, str] = field(default_factory=dict)
    runner: str = ""
    sharded: str = ""


class Column:
    """Rows of a run's number, the number of a series or case, and what was found."""

    def __init__(self, kind: str) -> None:
        self.runs, self.keys, self.found = array("i"), array("i"), array(kind)

    def add(self, run: int, key: int, found: float) -> None:
        self.runs.append(run)
        self.keys.append(key)
        self.found.append(found)  # type: ignore[arg-type]


class RunTable:
    def __init__(self) -> None:
        self.runs: Numbered[Run] = Numbered()
        self.cases: Numbered[Case] = Numbered()
        self.series: Numbered[Series] = Numbered()
        self.values, self.states, self.targets = Column("d"), Column("B"), Column("d")
        self.probes = {name: Column("f") for name in PROBES}
        self.reasons: dict[tuple[int, int], str] = {}
        self.notes: list[str] = []
        self._spellings: dict[Hashable, int] = {}
        self._reruns: dict[str, str] = {}

    def case(self, name: CaseName) -> int:
        spelling = (name["benchmark"], repr(name["settings"])) if name["settings"] else name["benchmark"]
        if spelling not in self._spellings:
            case = Case(benchmark=name["benchmark"], settings=name["settings"])
            self._spellings[spelling] = self.cases.number(case.id, case)
        return self._spellings[spelling]

    def one_series(self, case: int, metric: str, unit: str, better: Better, definition: str = "") -> int:
        key = (case, metric, unit, better, definition)
        known = self.series.numbers.get(key)
        return self.series.number(key, Series(*key)) if known is None else known

    def imported_run(self, run: Run) -> int:
        """Rows with the same device, commit and time are one run, whichever files they are in."""
        return self.runs.number((run.device.id, run.revision.commit, run.time), run)

    def add(self, summary: RunSummary) -> int:
        """Gives the run's number."""
        # Every point repeats these texts, and one copy of each is enough.
        once = self._reruns.setdefault
        reruns = {once(name, name): once(command, command) for name, command in summary["reruns"].items()}
        run = Run(summary["device"], summary["revision"], summary["timestamp"], summary["software"], reruns)
        shard = summary["shard"]
        run.runner, run.sharded = shard.runner, f"{shard.runner} {shard.fingerprint}" * (shard.count > 1)
        named = summary["imported_from"] and (run.revision.commit or run.time)
        number = self.imported_run(run) if named else self.runs.number(summary["id"], run)
        for planned in summary["planned"]:
            self.states.add(number, self.case(planned), State.MISSING)
        for record in summary["cases"]:
            self._add_case(number, record)
        return number

    def _add_case(self, run: int, record: CaseSummary) -> None:
        case = self.case(record["case"])
        state, reason = _state(record)
        self.states.add(run, case, state)
        if reason:
            self.reasons[run, case] = reason
        for one in record["measurements"] if state in (State.UNCHECKED, State.CORRECT) else ():
            series = self.one_series(case, one["metric"], one["unit"], one["better"], record["definition"])
            self.values.add(run, series, one["value"])
            if one["target"] is not None:
                self.targets.add(run, series, one["target"])
        for name, rates in record["probes"].items():
            column = self.probes.get(_probe_kind(name))
            if column and rates and (rate := statistics.median(rates)) > 0:
                column.add(run, case, -math.log(rate))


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

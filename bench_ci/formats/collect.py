"""Gathers the rows of an imported file into results."""

import hashlib
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from bench_ci.formats.metrics import Meaning, is_failure
from bench_ci.formats.text import MAX_CASES
from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS
from bench_ci.model.device import Device
from bench_ci.model.results import Results
from bench_ci.model.results_file import dump_results
from bench_ci.util.errors import InputError
from bench_ci.util.ordering import agreed_order

_DEFAULTS = {name: spell(value) for name, value in DEFAULTS.items()}
_CHECKS_WORST_LAST = ("pass", "unchecked", "incomparable", "wrong")
CHECKS = frozenset(_CHECKS_WORST_LAST)


def _scaled(value: float, meant: Meaning) -> float:
    # Rounding keeps 1.05 ms and 0.00105 s the same number.
    return value if meant.scale == 1 else float(f"{value * meant.scale:.15g}")


@dataclass(slots=True)
class _Series:
    meant: Meaning
    target: float | None = None
    values: list[float] = field(default_factory=list)
    samples: list[list[float]] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Where each value stands among all of the file's."""

    def fields(self) -> dict[str, Any]:
        repeated = len(self.values) > 1
        return {
            "metric": self.meant.metric,
            "value": statistics.median(self.values) if repeated else self.values[0],
            "unit": self.meant.unit,
            "better": self.meant.better,
            "rounds": self.values if repeated else [],
            "samples": self.samples,
            "target": self.target,
        }


@dataclass(slots=True)
class Draft:
    """One case of one run. A failure stays, whatever other rows of the case say."""

    benchmark: str
    settings: Mapping[str, str]
    _places: Iterator[int]
    meta: dict[str, str] = field(default_factory=dict)
    known_failure: str = ""
    _series: dict[str, _Series] = field(default_factory=dict)
    _error: str = ""
    _skipped: str = ""
    _check: dict[str, Any] | None = None

    def add(self, meant: Meaning, value: float, target: float = math.nan, samples: Sequence[float] = ()) -> None:
        """Numbers are in the file's unit, and NaN where it has none."""
        value, target = _scaled(value, meant), _scaled(target, meant)
        # The bound is false for NaN, and keeps sums of values finite.
        if not abs(value) < 1e300:
            return self.fail(f"the file records no number for {meant.metric}")
        if is_failure(value, meant):
            return self.fail(f"the file records {meant.metric} as {spell(value)}, which marks a failure")
        series = self._series.get(meant.metric) or self._series.setdefault(meant.metric, _Series(meant))
        if (series.meant.unit, series.meant.better) != (meant.unit, meant.better):
            earlier = f"'{series.meant.unit}', {series.meant.better} is better"
            raise InputError(f"{meant.metric} of {self.benchmark} differs from an earlier row, which is in {earlier}")
        if not math.isnan(target):
            if not 0 <= target < math.inf:
                raise InputError(f"a target must be finite and not negative, but this is {spell(target)}")
            if series.target not in (None, target):
                raise InputError(f"{meant.metric} of {self.benchmark} has another target in an earlier row")
            series.target = target
        series.values.append(value)
        series.places.append(next(self._places))
        if samples:
            series.samples.append([_scaled(sample, meant) for sample in samples])
        return None

    def places(self) -> dict[str, list[int]]:
        return {metric: series.places for metric, series in self._series.items()}

    def fail(self, reason: str) -> None:
        self._error = self._error or reason or "the file records a failure"

    def skip(self, reason: str) -> None:
        self._skipped = self._skipped or reason or "the file records it as skipped"

    def check(self, status: str, reason: str = "", value: float = math.nan) -> None:
        rank = _CHECKS_WORST_LAST.index
        if self._check is None or rank(status) > rank(self._check["status"]):
            self._check = {"status": status, "reason": reason, "value": value if math.isfinite(value) else None}

    def fields(self) -> dict[str, Any]:
        status, reason = "ok", ""
        if self._error:
            status, reason = "error", self._error
        elif not self._series and not self._check:
            status, reason = ("skipped", self._skipped) if self._skipped else ("error", "the file records no value")
        # Empty containers are passed because pydantic is slow to copy its defaults.
        return {
            "case": {"benchmark": self.benchmark, "settings": dict(sorted(self.settings.items()))},
            "status": status,
            "reason": reason,
            "measurements": [series.fields() for series in self._series.values()],
            "accuracy": self._check,
            "known_failure": self.known_failure,
            "meta": dict(sorted(self.meta.items())),
            "notes": [],
            "options": {},
            "state": {},
            "probes": {},
        }


@dataclass(slots=True)
class Run:
    """What one device measured at one commit and time."""

    device: Device
    timestamp: datetime | None
    revision: dict[str, Any]
    job: dict[str, Any] = field(default_factory=dict)
    software: dict[str, str] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    drafts: dict[object, Draft] = field(default_factory=dict)


class Collector:
    def __init__(self) -> None:
        self._runs: dict[object, Run] = {}
        self._devices: dict[str, Device] = {}
        self._cases = 0
        self._places = itertools.count()

    def run(self, device: str = "", commit: str = "", timestamp: datetime | None = None) -> Run:
        """`device` is spelt as `Device.id` spells it."""
        parsed = self._devices.get(device) or self._devices.setdefault(device, Device.parse(device))
        key = (parsed.id, commit, timestamp)
        return self._runs.get(key) or self._runs.setdefault(key, Run(parsed, timestamp, {"commit": commit}))

    def case(self, run: Run, benchmark: str, settings: Mapping[str, str] | None = None) -> Draft:
        if not benchmark:
            raise InputError("the benchmark has no name")
        chosen = {name: text for name, text in (settings or {}).items() if text != _DEFAULTS.get(name)}
        key = (benchmark, *sorted(chosen.items()))
        if key not in run.drafts:
            self._cases += 1
            if self._cases > MAX_CASES:
                raise InputError(f"more cases than the limit of {MAX_CASES:,}; split the file")
            run.drafts[key] = Draft(benchmark, chosen, self._places)
        return run.drafts[key]

    def results(self, format_name: str) -> list[Results]:
        runs = [run for run in self._runs.values() if run.drafts]
        return [_finish(runs[number], format_name) for number in agreed_order(len(runs), _listed_in_turn(runs))]


def _listed_in_turn(runs: list[Run]) -> Iterator[tuple[int, int]]:
    """Runs of one time that follow each other in some series. The file's first series may lack the earliest."""
    if len({(run.device.id, run.timestamp) for run in runs}) == len(runs):
        return
    listed: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for number, run in enumerate(runs):
        device = run.device.id
        for case, draft in run.drafts.items():
            for metric, places in draft.places().items():
                listed[device, run.timestamp, case, metric] += [(place, number) for place in places]
    for series in listed.values():
        yield from ((one, other) for (_, one), (_, other) in itertools.pairwise(sorted(series)) if one != other)


def _finish(run: Run, format_name: str) -> Results:
    results = Results.model_validate(
        {
            "id": "",
            "imported_from": format_name,
            "timestamp": run.timestamp,
            "device": run.device,
            "revision": run.revision,
            "job": run.job,
            "software": run.software,
            "notes": sorted(run.notes),
            "cases": [draft.fields() for draft in run.drafts.values()],
            "shard": {},
            "machine": {},
            "planned": [],
            "reruns": {},
        }
    )
    # From the content, so that a second import, or a copy saved another way, is stored once.
    results.id = hashlib.sha256(dump_results(results)).hexdigest()[:32]
    return results


def device_id(kind: str, arch: str = "", name: str = "") -> str:
    """Drops the index from cuda:0, which is no part of what the device is."""
    kind = kind.partition(":")[0].lower()
    return Device(kind=kind, arch=arch, name=name).id


def given(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in settings.items() if text}

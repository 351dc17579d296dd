"""Gathers the rows of an imported file into results."""

import hashlib
import math
import statistics
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, get_args

from bench_ci.formats.metrics import Meaning, is_failure, metric_name
from bench_ci.formats.text import MAX_CASES
from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS, Case
from bench_ci.model.device import Device
from bench_ci.model.results import UNMEASURED, CaseResult, Check, Job, Measurement, Results, Revision, Shard
from bench_ci.model.results_file import dump_results
from bench_ci.util.errors import InputError

CHECKS = get_args(Check.model_fields["status"].annotation)
_SUCCESSES = ("", "ok", "pass", "passed", "success", "successful", "succeeded", "complete", "completed", "done")
_FAILURES = ("error", "fail", "failed", "failure", "crash", "crashed", "timeout", "oom")
_DEFAULTS = {name: spell(value) for name, value in DEFAULTS.items()}
# Pydantic copies what it is given far faster than its defaults.
_EMPTY: dict[str, Any] = {name: one.default for name, one in CaseResult.model_fields.items() if one.default in ([], {})}
_parse_device = lru_cache(Device.parse)


class Draft:
    """One case of one run. A failure stays, whatever other rows of the case say."""

    def __init__(self, case: Case) -> None:
        self.result = CaseResult(case=case, **_EMPTY)
        self.unmeasured: set[str] = set()
        self._measurements: dict[str, Measurement] = {}
        self._skipped = ""

    def add(self, meant: Meaning, value: float, target: float = math.nan, samples: Sequence[float] = ()) -> None:
        """Numbers are in the file's unit, and NaN where it has none."""
        metric, value, target = meant.metric, meant.scaled(value), meant.scaled(target)
        # The bound is false for NaN, and keeps sums of values finite.
        if not abs(value) < 1e300:
            return self.fail(f"the file records no number for {metric}", metric)
        if metric == "compilation_time" and value == 0 and not target > 0:
            return self.skip("nothing was compiled", metric)
        if is_failure(value, meant):
            return self.fail(f"the file records {metric} as {spell(value)}, which marks a failure", metric)
        found = self._measurements.get(metric) or self._measurements.setdefault(
            metric, Measurement(metric=metric, value=value, unit=meant.unit, better=meant.better, rounds=[], samples=[])
        )
        if (found.unit, found.better) != (meant.unit, meant.better):
            earlier = f"'{found.unit}', {found.better} is better"
            raise InputError(f"this {metric} differs from an earlier row, which is in {earlier}")
        if not math.isnan(target):
            if not 0 <= target < math.inf:
                raise InputError(f"a target must be finite and not negative, but this is {spell(target)}")
            if found.target not in (None, target):
                raise InputError(f"this {metric} has another target in an earlier row")
            found.target = target
        found.rounds.append(value)
        if samples:
            found.samples.append([meant.scaled(sample) for sample in samples])
        return None

    def ran(self, status: str, reason: str, metric: str) -> bool:
        """Records a row's status, and tells whether its value counts. Only a known success is a success."""
        if status in ("skip", "skipped"):
            self.skip(reason, metric)
        elif status not in (*_SUCCESSES, *CHECKS):
            unknown = "" if status in _FAILURES else f"its status '{status:.60}' is no known success"
            self.fail(reason or unknown, metric)
        elif status in ("wrong", "incomparable") and metric.lower() != "accuracy":
            self.check(status, reason)
        return status in (*_SUCCESSES, *CHECKS)

    def fail(self, reason: str, metric: str = "") -> None:
        self.unmeasured.add(metric_name(metric))
        if self.result.status != "error":
            self.result.status, self.result.reason = "error", reason or "the file records a failure"

    def skip(self, reason: str, metric: str = "") -> None:
        self.unmeasured.add(metric_name(metric))
        self._skipped = self._skipped or reason or "the file records it as skipped"

    def check(self, status: Any, reason: str = "", value: float = math.nan) -> None:
        check = Check(status=status, reason=reason, value=value if math.isfinite(value) else None)
        earlier = self.result.accuracy or check
        self.result.accuracy = max(earlier, check, key=lambda one: (one.status != "pass", one.severity))

    def finish(self) -> CaseResult:
        result = self.result
        result.meta, result.measurements = dict(sorted(result.meta.items())), list(self._measurements.values())
        for found in result.measurements:
            found.value = statistics.median(found.rounds)
            found.rounds = found.rounds if len(found.rounds) > 1 else []
        if result.status == "ok" and not result.measurements and not result.accuracy:
            result.status = "skipped" if self._skipped else "error"
            result.reason = self._skipped or "the file records no value"
        return result


class Collector:
    def __init__(self, format_name: str) -> None:
        self._format_name = format_name
        self._runs: dict[object, Results] = {}
        self._drafts: dict[int, dict[object, Draft]] = {}
        self._count = 0

    def run(self, device: str = "", commit: str = "", timestamp: datetime | None = None) -> Results:
        """What one device measured at one commit and time. `device` is spelt as `Device.id` spells it."""
        parsed = _parse_device(device)
        if (key := (parsed.id, commit, timestamp)) not in self._runs:
            run = Results(id="", device=parsed, revision=Revision(commit=commit), job=Job(), shard=Shard())
            run.timestamp, run.imported_from = timestamp, self._format_name
            self._runs[key], self._drafts[id(run)] = run, {}
        return self._runs[key]

    def case(self, run: Results, benchmark: str, settings: Mapping[str, str] | None = None) -> Draft:
        if not benchmark:
            raise InputError("the benchmark has no name")
        chosen = sorted((name, text) for name, text in (settings or {}).items() if text != _DEFAULTS.get(name))
        drafts, key = self._drafts[id(run)], (benchmark, *chosen)
        if key not in drafts:
            self._count += 1
            if self._count > MAX_CASES:
                raise InputError(f"more cases than the limit of {MAX_CASES:,}; split the file")
            drafts[key] = Draft(Case(benchmark=benchmark, settings=dict(chosen)))
        return drafts[key]

    def results(self) -> list[Results]:
        for run in self._runs.values():
            drafts = self._drafts.pop(id(run)).values()
            run.cases, run.notes = [draft.finish() for draft in drafts], sorted(set(run.notes))
            # From the content, so that a second import, or a copy saved another way, is stored once.
            run.id = hashlib.sha256(dump_results(run)).hexdigest()[:32]
            for draft in drafts:
                if run.timestamp and draft.result.status != "ok":
                    draft.result.meta |= given({UNMEASURED: ",".join(sorted(draft.unmeasured - {"", "status"}))})
        return [run for run in self._runs.values() if run.cases]


def device_id(kind: str, arch: str = "", name: str = "") -> str:
    """Drops the index from cuda:0, which is no part of what the device is."""
    return Device(kind=kind.partition(":")[0].lower(), arch=arch, name=name).id


def given(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in settings.items() if text}

"""Gathers the rows of an imported file into results."""

import hashlib
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, get_args

from bench_ci.formats.metrics import Meaning, is_failure, metric_name
from bench_ci.formats.text import MAX_CASES
from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS, Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import SIGNED_NOTE, STANDARD
from bench_ci.model.results import UNMEASURED, CaseResult, Check, Job, Results, Revision, Shard
from bench_ci.model.results_file import dump_results
from bench_ci.model.run_summary import RunSummary, summary_of
from bench_ci.util.errors import InputError

CHECKS = get_args(Check.model_fields["status"].annotation)
_SUCCESSES = ("", "ok", "pass", "passed", "success", "successful", "succeeded", "complete", "completed", "done")
_FAILURES = ("error", "fail", "failed", "failure", "crash", "crashed", "timeout", "oom")
_DEFAULTS = {name: spell(value) for name, value in DEFAULTS.items()}
# Pydantic copies what it is given far faster than its defaults.
_EMPTY: dict[str, Any] = {name: one.default for name, one in CaseResult.model_fields.items() if one.default in ([], {})}
_parse_device = lru_cache(Device.parse)


@dataclass(slots=True)
class _Measured:
    meant: Meaning
    values: list[float]
    samples: list[list[float]]
    target: float | None = None

    def fields(self) -> dict[str, Any]:
        metric, unit, _, better = self.meant
        rounds = self.values if len(self.values) > 1 else []
        value = statistics.median(rounds) if rounds else self.values[0]
        named = {"metric": metric, "unit": unit, "better": better}
        return named | {"value": value, "rounds": rounds, "samples": self.samples, "target": self.target}


class Draft:
    """One case of one run. A failure stays, whatever other rows of the case say."""

    # A long history has a million of these, and each is several times as large as a record.
    __slots__ = (
        "_check",
        "_error",
        "_measured",
        "_skipped",
        "case",
        "definition",
        "known_failure",
        "meta",
        "unmeasured",
    )

    def __init__(self, case: Case) -> None:
        self.case, self.definition, self.known_failure, self._error, self._skipped = case, "", "", "", ""
        self.meta: dict[str, str] = {}
        self.unmeasured: tuple[str, ...] = ()
        self._measured: dict[str, _Measured] = {}
        self._check: Check | None = None

    def add(self, meant: Meaning, value: float, target: float = math.nan, samples: Sequence[float] = ()) -> None:
        """Numbers are in the file's unit, and NaN where it has none."""
        metric, value, target = meant.metric, meant.scaled(value), meant.scaled(target)
        # The bound is false for NaN, and keeps sums of values finite.
        if not abs(value) < 1e300:
            return self.fail(f"the file records no number for {metric}", metric)
        if metric == "compilation_time" and value == 0 and not target > 0:
            return self.skip("nothing was compiled", metric)
        if is_failure(value, meant) and (metric in STANDARD or self.meta.get(SIGNED_NOTE) != "true"):
            return self.fail(f"the file records {metric} as {spell(value)}, which marks a failure", metric)
        found = self._measured.get(metric) or self._measured.setdefault(metric, _Measured(meant, [], []))
        if (found.meant.unit, found.meant.better) != (meant.unit, meant.better):
            earlier = f"'{found.meant.unit}', {found.meant.better} is better"
            raise InputError(f"this {metric} differs from an earlier row, which is in {earlier}")
        if not math.isnan(target):
            if not 0 <= target < math.inf:
                raise InputError(f"a target must be finite and not negative, but this is {spell(target)}")
            if found.target not in (None, target):
                raise InputError(f"this {metric} has another target in an earlier row")
            found.target = target
        found.values.append(value)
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
        elif status in ("wrong", "incomparable"):
            self.check(status, reason)
        return status in (*_SUCCESSES, *CHECKS)

    def fail(self, reason: str, metric: str = "") -> None:
        self.unmeasured += (metric_name(metric),)
        self._error = self._error or reason or "the file records a failure"

    def skip(self, reason: str, metric: str = "") -> None:
        self.unmeasured += (metric_name(metric),)
        self._skipped = self._skipped or reason or "the file records it as skipped"

    def check(self, status: Any, reason: str = "", value: float = math.nan) -> None:
        check = Check(status=status, reason=reason, value=value if math.isfinite(value) else None)
        self._check = max(
            self._check or check, check, key=lambda one: (one.status != "pass", one.severity, one.value is not None)
        )

    def fields(self) -> dict[str, Any]:
        """Those of a CaseResult, which are also a CaseSummary."""
        status, reason = ("error", self._error) if self._error else ("ok", "")
        if not (self._error or self._measured or self._check):
            status, reason = ("skipped", self._skipped) if self._skipped else ("error", "the file records no value")
        return _EMPTY | {
            "case": vars(self.case),
            "status": status,
            "reason": reason,
            "measurements": [one.fields() for one in self._measured.values()],
            "accuracy": self._check and vars(self._check),
            "definition": self.definition,
            "known_failure": self.known_failure,
            "meta": dict(sorted(self.meta.items())),
        }


class Collector:
    def __init__(self, format_name: str) -> None:
        self._format_name = format_name
        self._runs: dict[object, Results] = {}
        self._drafts: dict[int, dict[object, Draft]] = {}
        self._cases: dict[object, Case] = {}
        self.count = 0
        self._places: dict[int, int] = {}
        self._last_undated: dict[tuple[str, int], Results] = {}
        self._disorder = ""

    def run(self, device: str = "", commit: str = "", timestamp: datetime | None = None) -> Results:
        """What one device measured at one commit and time. `device` is spelt as `Device.id` spells it."""
        parsed = _parse_device(device)
        if (key := (parsed.id, commit, timestamp)) not in self._runs:
            run = Results(id="", device=parsed, revision=Revision(commit=commit), job=Job(), shard=Shard())
            run.timestamp, run.imported_from = timestamp, self._format_name
            self._runs[key], self._drafts[id(run)] = run, {}
            self._places[id(run)] = len(self._places)
        return self._runs[key]

    def case(self, run: Results, benchmark: str, settings: Mapping[str, str] | None = None) -> Draft:
        if not benchmark:
            raise InputError("the benchmark has no name")
        chosen = sorted((name, text) for name, text in (settings or {}).items() if text != _DEFAULTS.get(name))
        drafts, key = self._drafts[id(run)], (benchmark, *chosen)
        if key not in self._cases:
            self._cases[key] = Case(benchmark=benchmark, settings=dict(chosen))
        case = self._cases[key]
        if id(case) not in drafts:
            self.count += 1
            if self.count > MAX_CASES:
                raise InputError(f"more cases than the limit of {MAX_CASES:,}; split the file")
            drafts[id(case)] = Draft(case)
            if not run.timestamp and run.revision.commit:
                self._note_order(run, case)
        return drafts[id(case)]

    def _note_order(self, run: Results, case: Case) -> None:
        key = (run.device.id, id(case))
        last, self._last_undated[key] = self._last_undated.get(key, run), run
        if self._places[id(last)] > self._places[id(run)] and not self._disorder:
            one, other = last.revision.commit, run.revision.commit
            self._disorder = f"{case.id} has {one} before {other}, but {other} comes first in the file"

    def results(self) -> list[Results]:
        return [_finished(run, drafts) for run, drafts in self._take()]

    def summaries(self, name: str) -> Iterator[RunSummary]:
        """For a history, which is several times faster without records and ids."""
        if self._disorder:
            raise InputError(
                f"{name}: the order of its commits is unclear: {self._disorder}; add timestamps, or sort it by commit"
            )
        for run, drafts in self._take():
            if run.job.proposes or not (run.revision.commit or run.timestamp):
                yield summary_of(_finished(run, drafts))  # only its id tells it from others
            else:
                yield summary_of(run) | {"cases": [_marked(draft.fields(), draft) for draft in drafts]}

    def _take(self) -> Iterator[tuple[Results, list[Draft]]]:
        for run in self._runs.values():
            if drafts := self._drafts.pop(id(run)):
                yield run, list(drafts.values())


def _finished(run: Results, drafts: list[Draft]) -> Results:
    run.cases, run.notes = [CaseResult.model_validate(draft.fields()) for draft in drafts], sorted(set(run.notes))
    # From the content, so that a second import, or a copy saved another way, is stored once.
    run.id = hashlib.sha256(dump_results(run)).hexdigest()[:32]
    for draft, result in zip(drafts, run.cases, strict=True):
        _marked(vars(result), draft)
    return run


def _marked(fields: Any, draft: Draft) -> Any:
    if fields["status"] != "ok":
        fields["meta"] |= given({UNMEASURED: ",".join(sorted({*draft.unmeasured} - {"", "status"}))})
    return fields


def device_id(kind: str, arch: str = "", name: str = "") -> str:
    """Drops the index from cuda:0, which is no part of what the device is."""
    return Device(kind=kind.partition(":")[0].lower(), arch=arch, name=name).id


def given(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in settings.items() if text}

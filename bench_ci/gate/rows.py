"""The rows that a case or a run gets whatever it is held against."""

from dataclasses import dataclass
from typing import Any

from bench_ci.model.case import Case
from bench_ci.model.results import CaseResult, Check, Measurement
from bench_ci.model.verdict import Row, Verdict


@dataclass
class RowMaker:
    case: Case
    device: str

    def __post_init__(self) -> None:
        self.id = self.case.id

    def __call__(self, metric: str, verdict: Verdict, **fields: Any) -> Row:
        return Row(self.case.benchmark, self.id, self.device, metric, verdict, **fields)

    def measured(self, measurement: Measurement) -> Row:
        return self(measurement.metric, "new", value=measurement.value, unit=measurement.unit)

    def not_measured(self, record: CaseResult) -> Row:
        verdict: Verdict = "skipped" if record.status == "skipped" else "error"
        return self("latency", verdict, reason=record.reason, details=record.log.splitlines())

    def accuracy(self, check: Check) -> Row:
        if check.status == "unchecked":
            return self("accuracy", "skipped", reason=f"unchecked: {check.reason}")
        return self("accuracy", check.status, value=check.value, unit="ratio", reason=check.reason)


def withhold_credit(rows: list[Row]) -> None:
    """Leaving work undone is the easiest way to be quick."""
    if any(row.verdict == "wrong" for row in rows):
        for row in (row for row in rows if row.verdict == "improved"):
            row.verdict, row.reason = "pass", "is better, which counts for nothing while the output is wrong"


def excuse_known_failure(rows: list[Row], reason: str, make: RowMaker) -> list[Row]:
    """A listed case may crash or be wrong. Its timings then count for nothing."""
    failed = [row for row in rows if row.verdict in ("error", "wrong") or _cannot_be_checked(row)]
    if failed:
        return [make(failed[0].metric, "skipped", reason=f"known failure ({reason}): {failed[0].reason}")]
    if any(row.verdict in ("skipped", "missing") and row.metric == "latency" for row in rows):
        return rows
    passing = f"is listed as a known failure ({reason}) but now passes; take it off the list"
    checked = next((row for row in rows if row.metric == "accuracy"), None)
    if checked is None:
        return [*rows, make("accuracy", "improved", reason=passing)]
    checked.verdict, checked.reason = "improved", passing
    return rows


def _cannot_be_checked(row: Row) -> bool:
    return (row.metric, row.verdict) == ("accuracy", "incomparable")


def run_error(subject: str, cause: str) -> Row:
    """A failure that belongs to no case or device."""
    reason, *details = cause.splitlines() or [""]
    return Row(subject, subject, "the whole run", "latency", "error", reason=reason, details=details)

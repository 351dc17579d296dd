"""Results as the flat lines that every written format is made from."""

from collections.abc import Iterator
from typing import NamedTuple

from bench_ci.model.case import Case
from bench_ci.model.metrics import COUNTED_NOTE, METRICS, SIGNED_NOTE, Better
from bench_ci.model.results import CaseResult, Results, measured_at

STATUS = "status"
"""The metric of a line that says only how its case ended."""


class Line(NamedTuple):
    results: Results
    result: CaseResult
    metric: str
    value: float | None = None
    unit: str = ""
    status: str = ""
    """Empty for a measurement. Else error or skipped, or the outcome of the accuracy check."""
    reason: str = ""
    target: float | None = None
    better: Better | None = None
    """Only a measurement has it."""
    is_count: bool = False

    @property
    def marks(self) -> dict[str, str]:
        """The notes that a reader needs to judge the line as before."""
        is_ours = self.result.definition or self.result.meta.get(SIGNED_NOTE) == "true"
        signed = is_ours and self.better and self.metric not in METRICS and (self.value or 0) <= 0
        return {COUNTED_NOTE: "true"} if self.is_count else {SIGNED_NOTE: "true"} if signed else {}


def lines(all_results: list[Results]) -> Iterator[Line]:
    for results in all_results:
        for result in results.cases:
            yield from _lines_of(results, result)
        finished = {result.case.id for result in results.cases} if results.planned else set()
        for case in results.planned:
            if case.id not in finished:
                reason = "it was planned, but has no result"
                yield Line(results, CaseResult(case=case), STATUS, status="error", reason=reason)
        if not results.finished and not _is_superseded(results, all_results):
            reason = "the run was cut short before its last round"
            yield Line(results, CaseResult(case=Case(benchmark="(run)")), STATUS, status="error", reason=reason)


def _is_superseded(results: Results, all_results: list[Results]) -> bool:
    later = (one for one in all_results if one.device == results.device and measured_at(one) > measured_at(results))
    measured_again = {result.case.id for one in later for result in one.cases}
    own = {case.id for case in (*results.planned, *(result.case for result in results.cases))}
    return bool(own) and own <= measured_again


def _lines_of(results: Results, result: CaseResult) -> Iterator[Line]:
    if result.status != "ok":
        yield Line(results, result, STATUS, status=result.status, reason=result.reason)
    elif not result.measurements and not result.accuracy:
        yield Line(results, result, STATUS, status="error", reason="nothing was measured")
    if result.status == "skipped":
        return
    for found in result.measurements:
        values = found.metric, found.value, found.unit
        yield Line(results, result, *values, target=found.target, better=found.better, is_count=result.is_count(found))
    if check := result.accuracy:
        yield Line(results, result, "accuracy", check.value, "ratio", check.status, check.reason)

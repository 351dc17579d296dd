"""A CI run's whole outcome: the gate's report, and what a pull request has done to the gate."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from bench_ci.model.results import PolicyChange
from bench_ci.model.verdict import Report, Row


class GateResult(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    report: Report
    loosened: list[PolicyChange] = []
    strict: bool = False
    proposed: bool = False
    """Whether it is of a pull request, where a label can accept findings."""
    asked: bool = True
    """False when a pull request's labels choose no job, or it changes only ignored paths."""
    accepted_rows: list[Row] = []
    accepted_policy_changes: list[PolicyChange] = []
    accepted_by: str = ""

    @property
    def verdict(self) -> Literal["pass", "inconclusive", "fail", "skipped"]:
        if self.loosened:
            return "fail"
        if not self.asked and not self.report.rows:
            return "skipped"
        return self.report.verdict

    @property
    def fails(self) -> bool:
        return self.verdict == "fail" or (self.strict and self.verdict == "inconclusive")

"""Lasting changes, and the alerts that gather them. docs/reference/formats.md describes the fields."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from bench_ci.model.answer import Answer, RangeAnswer
from bench_ci.model.command import Command
from bench_ci.model.metrics import of_kind
from bench_ci.model.verdict import FAILING, Verdict
from bench_ci.util.commits import is_commit, short

Status = Literal["open", "suspected", "accepted", "recovered", "ended", "cleared"]
"""A suspected change is not confirmed yet, and a cleared one was not reproduced by a paired comparison. A change has
ended when its case was redefined, listed as a known failure or removed, so it can never recover."""
Evidence = Literal["", "history", "count", "together", "comparison"]
"""What confirmed a step: its own series, a rise in its case's work, other cases that stepped too, or a paired rerun."""
FOLLOW_LATENCY = of_kind("derived")


@dataclass
class Change:
    benchmark: str
    case: str
    device: str
    metric: str
    kind: Literal["step", "drift", "failure", "absence"]
    verdict: Verdict
    """What it was when it was raised. It stays when the change recovers."""
    commit: str
    """The likeliest first commit with the change."""
    raised_at: str
    good: str
    bad: str
    """The change is well between `good` and `bad`, which lie further apart where noise blurs its start."""
    old: float | None = None
    new: float | None = None
    unit: str = ""
    eager_ratio: float | None = None
    """The latency of the reference run, or of the same case run eagerly: new over old."""
    software: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The versions that differ between `good` and `bad`."""
    work_changes: list[str] = field(default_factory=list)
    """The case's counts that stepped between `good` and `bad`."""
    rerun: Command | None = None
    reason: str = ""
    status: Status = "open"
    recovered_at: str = ""
    evidence: Evidence = ""
    answer: Answer = field(default_factory=Answer)

    @property
    def stands(self) -> bool:
        return self.status in ("open", "suspected")

    @property
    def paired(self) -> tuple[float, float, float] | None:
        """Its size and interval in a comparison, which knows them better than nights that were measured apart."""
        return (
            self.answer.interval if self.answer.outcome == "confirmed" and self.metric not in FOLLOW_LATENCY else None
        )

    @property
    def moved(self) -> float | None:
        """By what share."""
        if self.paired:
            return self.paired[0]
        return None if self.ratio is None or self.new is None or not self.old else (self.new - self.old) / abs(self.old)

    @property
    def ratio(self) -> float | None:
        if self.new is None or not self.old or abs(self.new / self.old) > 1e300:
            return None
        return self.new / self.old

    def is_nearer_new(self, value: float | None) -> bool:
        if value is None or self.old is None or self.new is None:
            return False
        return abs(value - self.new) < abs(value - self.old)

    @property
    def ranged_rerun(self) -> Command | None:
        """The command that measures it, where that can be run on each commit of its range."""
        ranged = is_commit(self.good) and is_commit(self.bad) and self.good != self.bad
        return self.rerun if ranged and self.rerun and self.rerun.name == "run" and self.verdict != "missing" else None

    @property
    def bisect(self) -> Command | None:
        return self.ranged_rerun and self.ranged_rerun.as_bisection(short(self.good), short(self.bad))

    def confirmation(self, store: str) -> Command | None:
        return self.ranged_rerun and self.ranged_rerun.without_case()[0].as_other("confirm").plus(store=store)

    def answered(self, answer: Answer) -> RangeAnswer:
        names = {name: getattr(self, name) for name in ("device", "case", "metric", "good", "bad")}
        return RangeAnswer(**names, answer=answer)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"rerun": str(self.rerun or ""), "answer": self.answer.model_dump()}

    @property
    def size(self) -> float:
        """For ordering: a doubling is as large as a halving, and a change without a ratio is the largest."""
        return abs(math.log(self.ratio)) if self.ratio and self.ratio > 0 else math.inf


@dataclass
class Alert:
    """All that got worse at one commit, on any device."""

    commit: str
    """Identifies the alert from night to night."""
    time: str
    """When that commit was measured, in ISO 8601. Empty if the results have no time."""
    changes: list[Change]
    """The open ones first, and of those the worst."""
    recovered_at: str = ""
    recovered_time: str = ""
    """The commit and the time at which the last of its changes came back. Empty unless it has recovered."""

    @property
    def status(self) -> Status:
        found = {change.status for change in self.changes}
        return min(found, key=get_args(Status).index)

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "status": self.status, "changes": [change.as_json() for change in self.changes]}


def is_alarming(change: Change) -> bool:
    return change.verdict in FAILING

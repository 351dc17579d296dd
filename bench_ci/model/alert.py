"""Lasting changes, and the alerts that gather them. docs/reference/formats.md describes the fields."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from bench_ci.model.command import Command
from bench_ci.model.verdict import FAILING, Verdict
from bench_ci.util.commits import is_commit, short

Status = Literal["open", "accepted", "recovered", "ended"]
"""A change has ended when its case was redefined, listed as a known failure or removed, so it can never recover."""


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

    @property
    def ratio(self) -> float | None:
        if self.new is None or not self.old or abs(self.new / self.old) > 1e300:
            return None
        return self.new / self.old

    @property
    def ranged_rerun(self) -> Command | None:
        """The command that measures it, where that can be run on each commit of its range."""
        ranged = is_commit(self.good) and is_commit(self.bad) and self.good != self.bad
        return self.rerun if ranged and self.rerun and self.rerun.name == "run" and self.verdict != "missing" else None

    @property
    def bisect(self) -> Command | None:
        return self.ranged_rerun and self.ranged_rerun.as_bisection(short(self.good), short(self.bad))

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"rerun": str(self.rerun or "")}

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

    @property
    def status(self) -> Status:
        found = {change.status for change in self.changes}
        return min(found, key=get_args(Status).index)

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "status": self.status, "changes": [change.as_json() for change in self.changes]}


def is_alarming(change: Change) -> bool:
    return change.verdict in FAILING

"""Where each case and series stands after the newest point, read off the findings and the report."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bench_ci.history.finding import Finding
from bench_ci.model.alert import Change
from bench_ci.model.timeline import State, Timeline
from bench_ci.model.verdict import Report

STATUSES = (
    *("missing", "wrong", "error", "regressed", "known failure", "suspected", "inconclusive", "improved"),
    *("steady", "new", "counted", "skipped", "ended"),
)
"""Of a series, the worst first."""
OUTCOMES = {
    State.ABSENT: "",
    State.MISSING: "missing",
    State.SKIPPED: "skipped",
    State.UNCHECKED: "passed",
    State.CORRECT: "passed",
    State.WRONG: "wrong",
    State.ERROR: "error",
    State.KNOWN_FAILURE: "known failure",
}
FAILED = [State.MISSING, State.WRONG, State.ERROR, State.KNOWN_FAILURE]


def label(change: Change) -> str:
    """What it was found to be, whether or not it has closed since."""
    return change.status if change.status in ("suspected", "cleared") else change.verdict


def state(change: Change) -> str:
    if change.status == "open":
        return label(change)
    return "undone" if (change.status, change.verdict) == ("recovered", "improved") else change.status


def is_of_whole_case(timeline: Timeline, finding: Finding) -> bool:
    return finding.series is None and OUTCOMES[timeline.states[finding.case, finding.point]] != "passed"


def states_with_absences(timeline: Timeline, findings: list[Finding]) -> NDArray[np.uint8]:
    """The timeline's states, but MISSING wherever a case was missed and that has not been accepted."""
    states = timeline.states.copy()
    for one in findings:
        change = one.change
        if change.kind == "absence" and change.status in ("open", "recovered") and is_of_whole_case(timeline, one):
            rest = states[one.case, one.point :]
            missed = np.logical_and.accumulate((rest == State.ABSENT) | (rest == State.SKIPPED))
            rest[missed & ~timeline.elsewhere[one.case, one.point :]] = State.MISSING
    return states


class Standing:
    def __init__(self, timeline: Timeline, findings: list[Finding], report: Report) -> None:
        self.timeline, self.states = timeline, states_with_absences(timeline, findings)
        self._findings = defaultdict(list)
        for one in findings:
            self._findings[one.case].append(one)
        quiet = (row for row in report.rows if row.device == timeline.name and not row.commit)
        self._quiet = {(row.case, row.metric): row.verdict for row in quiet}

    def outcome(self, case: int) -> str:
        """In the device's last run. Empty for a case that was not due, or has moved to another device."""
        timeline = self.timeline
        return "" if timeline.removed[case] or case in timeline.stood_in else OUTCOMES[self.states[case, -1]]

    def findings(self, case: int, metric: str) -> Iterator[Finding]:
        for one in self._findings.get(case, ()):
            if one.change.metric == metric or is_of_whole_case(self.timeline, one):
                yield one

    def status(self, case: int, metric: str, counted: bool) -> str:
        found = {state(one.change) for one in self.findings(case, metric)} & set(STATUSES) - {"ended"}
        outcome = self.outcome(case)
        found |= {outcome} & {"known failure", "skipped"}
        if found:
            return min(found, key=STATUSES.index)
        if self.timeline.removed[case]:
            return "ended"
        verdict = self._quiet.get((self.timeline.ids[case], metric))
        if verdict:
            return "steady" if verdict == "pass" else verdict
        return "ended" if outcome != "passed" else "counted" if counted else "steady"

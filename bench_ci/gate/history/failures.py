"""Cases that start to fail, and cases or metrics that disappear."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bench_ci.gate.history.finding import Finding, describe
from bench_ci.gate.history.noise import Flags, Ints
from bench_ci.gate.history.scan import LASTING
from bench_ci.records.timeline import State, Timeline

RETIRED = 30
"""After so many nights without it, a case counts as removed on purpose."""
_FAILURES = {State.MISSING: "missing", State.WRONG: "wrong", State.ERROR: "error"}


def find_failures(timeline: Timeline) -> list[Finding]:
    ran = timeline.ran
    metrics: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, series in enumerate(timeline.series):
        if series.metric != "duration":
            metrics[series.case, series.metric].append(row)
    main_metric = dict(reversed(metrics.keys()))
    found: list[Finding] = []
    for case in np.flatnonzero(~ran.all(axis=1)).tolist():
        metric, states = main_metric.get(case, "latency"), timeline.states[case]
        attempted = (states != State.ABSENT) & (states != State.SKIPPED)
        absences = list(_absences(timeline, case, metric, np.arange(len(states)), attempted))
        failures = list(_failures(timeline, case, metric))
        if failures and absences and absences[-1].change.status != "recovered" and failures[-1].change.status == "open":
            failures[-1].change.status = "ended"
        found += failures + absences
    measured = timeline.values == timeline.values
    has_gap = (ran[[series.case for series in timeline.series]] > measured).max(axis=1).tolist()
    for (case, metric), rows in metrics.items():
        if has_gap[rows[0]]:
            present = measured[rows].max(axis=0)
            found += _absences(timeline, case, metric, np.flatnonzero(ran[case]), present[ran[case]])
    return found


def _failures(timeline: Timeline, case: int, metric: str) -> Iterator[Finding]:
    """A failure is raised on its first night, since a crash is never noise."""
    current, good = None, None
    for night, state in enumerate(timeline.states[case].tolist()):
        verdict = _FAILURES.get(state)
        if state in (State.UNCHECKED, State.CORRECT):
            if current:
                current.status, current.recovered_at = "recovered", timeline.commit(night)
            current, good = None, night
        elif current and state in (State.KNOWN_FAILURE, State.SKIPPED):
            current.status, current = "ended", None
        elif verdict and not (current and verdict in ("missing", current.verdict)):
            if current:
                current.status = "ended"
            current = describe(
                timeline,
                case,
                (good, night, night, night),
                metric="accuracy" if verdict == "wrong" else metric,
                kind="failure",
                verdict=verdict,
                reason=timeline.reasons.get((case, night), "was planned, but has no result" * (verdict == "missing")),
            )
            yield Finding(current, case, None, night, night)


def _absences(timeline: Timeline, case: int, metric: str, nights: Ints, present: Flags) -> Iterator[Finding]:
    """A gap counts when it is much longer than any before it, so that a weekly case is not missed every night."""
    seen = np.append(np.flatnonzero(present), len(present))
    longest = 0
    for place in np.flatnonzero(np.diff(seen) > 1).tolist():
        last, back = int(seen[place]), int(seen[place + 1])
        gap, patience = back - last - 1, max(LASTING, 2 * longest + 1)
        longest = max(longest, gap)
        if gap < patience or place + 1 < LASTING:
            continue
        good, onset, raised = (int(nights[position]) for position in (last, last + 1, last + patience))
        skipped = timeline.states[case, onset] == State.SKIPPED
        reason = "is now skipped" if skipped else "has no results any more"
        change = describe(
            timeline,
            case,
            (good, onset, onset, raised),
            metric=metric,
            kind="absence",
            verdict="missing",
            reason=reason,
        )
        if back < len(present):
            change.status, change.recovered_at = "recovered", timeline.commit(int(nights[back]))
        elif gap >= patience + RETIRED:
            change.status = "ended"
        yield Finding(change, case, None, onset, raised)

"""Cases that start to fail, and cases or metrics that disappear."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench_ci.history.finding import Finding, describe
from bench_ci.model.timeline import State, Timeline
from bench_ci.stats.change_points import LASTING
from bench_ci.stats.noise import Flags, Ints

RETIRED = 30
"""After so many points without it, a case counts as removed on purpose."""
_FAILURES = {State.MISSING: "missing", State.WRONG: "wrong", State.ERROR: "error"}


def find_failures(timeline: Timeline) -> list[Finding]:
    ran = timeline.ran
    metrics: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, series in enumerate(timeline.series):
        if series.is_judged:
            metrics[series.case, series.metric].append(row)
    main_metric = dict(reversed(metrics.keys()))
    found: list[Finding] = []
    for case in np.flatnonzero(~ran.all(axis=1)).tolist():
        metric, points = main_metric.get(case, "latency"), np.flatnonzero(~timeline.elsewhere[case])
        states = timeline.states[case, points]
        attempted = (states != State.ABSENT) & (states != State.SKIPPED)
        failures = list(_failures(timeline, case, metric))
        is_gone = any(gap.back == len(points) for gap in _long_gaps(attempted))
        if is_gone and failures and failures[-1].change.status == "open":
            failures[-1].change.status = "ended"
        # What never worked is not missed. A file that cannot be imported is such a case, and goes when it is mended.
        absences = _absences(timeline, case, metric, points, attempted)
        found += failures + [one for one in absences if ran[case, : one.point].any()]
    measured = timeline.values == timeline.values
    has_gap = (ran[[series.case for series in timeline.series]] > measured).max(axis=1).tolist()
    for (case, metric), rows in metrics.items():
        if has_gap[rows[0]]:
            present = measured[rows].max(axis=0)
            found += _absences(timeline, case, metric, np.flatnonzero(ran[case]), present[ran[case]])
    return found


def _failures(timeline: Timeline, case: int, metric: str) -> Iterator[Finding]:
    """A failure is raised on its first point, since a crash is never noise."""
    current, good = None, None
    for point, state in enumerate(timeline.states[case].tolist()):
        verdict = _FAILURES.get(state)
        if state in (State.UNCHECKED, State.CORRECT):
            if current:
                current.status, current.recovered_at = "recovered", timeline.commit(point)
            current, good = None, point
        elif current and state in (State.KNOWN_FAILURE, State.SKIPPED):
            current.status, current = "ended", None
        elif verdict and not (current and verdict in ("missing", current.verdict)):
            if current:
                current.status = "ended"
            current = describe(
                timeline,
                case,
                (good, point, point, point),
                metric="accuracy" if verdict == "wrong" else metric,
                kind="failure",
                verdict=verdict,
                reason=timeline.reasons.get((case, point), "was planned, but has no result" * (verdict == "missing")),
            )
            yield Finding(current, case, None, point, point)


class _Gap(NamedTuple):
    """Positions in a row of points."""

    last: int
    back: int
    """The row's length, for a gap that has not ended."""
    raised: int


def _long_gaps(present: Flags) -> Iterator[_Gap]:
    """Those that are much longer than any before them, so that a weekly case is not missed every night."""
    seen = np.append(np.flatnonzero(present), len(present))
    longest = 0
    for place in np.flatnonzero(np.diff(seen) > 1).tolist():
        last, back = int(seen[place]), int(seen[place + 1])
        length, patience = back - last - 1, max(LASTING, 2 * longest + 1)
        longest = max(longest, length)
        if length >= patience:
            yield _Gap(last, back, last + patience)


def _absences(timeline: Timeline, case: int, metric: str, points: Ints, present: Flags) -> Iterator[Finding]:
    for gap in _long_gaps(present):
        if present[: gap.last + 1].sum() < LASTING:
            continue
        good, onset, raised = (int(points[position]) for position in (gap.last, gap.last + 1, gap.raised))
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
        if gap.back < len(present):
            change.status, change.recovered_at = "recovered", timeline.commit(int(points[gap.back]))
        elif gap.back - gap.raised > RETIRED:
            change.status = "ended"
        yield Finding(change, case, None, onset, raised)

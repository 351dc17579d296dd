"""Cases that start to fail, and cases or metrics that disappear."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from bench_ci.history.finding import Finding, describe
from bench_ci.history.gaps import Gap, long_gaps
from bench_ci.model.timeline import State, Timeline
from bench_ci.stats.change_points import LASTING
from bench_ci.stats.noise import Ints

SILENT_DEVICE = "its device has no results any more"
REMOVED = "was removed from the matrix"
_FAILURES = {State.MISSING: "missing", State.WRONG: "wrong", State.ERROR: "error"}


def find_failures(timeline: Timeline) -> list[Finding]:
    ran = timeline.ran
    # A night that the whole device missed has been found due already.
    seconds = np.array([np.inf if point.silent else point.seconds for point in timeline.points])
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
        failures, missed = list(_failures(timeline, case, metric)), []
        for gap in long_gaps(attempted, seconds[points]):
            silent = timeline.points[points[gap.raised]].silent
            if failures and failures[-1].change.status == "open" and gap.back == len(points) and not silent:
                failures[-1].change.status = "ended"
            # What never worked is not missed, such as a file that cannot be imported. Nor is what ran only once.
            if silent or (ran[case, : points[gap.last] + 1].any() and attempted[: gap.last].any()):
                missed.append(gap)
        found += [*failures, *_absences(timeline, case, metric, points, missed, whole=True)]
    measured = timeline.values == timeline.values
    has_gap = (ran[[series.case for series in timeline.series]] > measured).max(axis=1).tolist()
    for (case, metric), rows in metrics.items():
        if has_gap[rows[0]]:
            points = np.flatnonzero(ran[case])
            present = measured[rows].max(axis=0)[points]
            # A reading that the case gives beside its main one may fail now and then.
            gaps = long_gaps(present, seconds[points], LASTING)
            missed = [gap for gap in gaps if present[: gap.last + 1].sum() >= LASTING]
            found += _absences(timeline, case, metric, points, missed, whole=False)
    for one in found:
        if timeline.removed[one.case] and one.change.status == "open":
            one.change.status = "ended"
            one.change.reason = REMOVED if one.change.kind == "absence" else one.change.reason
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


def _absences(
    timeline: Timeline, case: int, metric: str, points: Ints, gaps: Iterable[Gap], whole: bool
) -> Iterator[Finding]:
    """`whole` says that it is the case which is gone, and not just this metric."""
    for gap in gaps:
        good, onset, raised = (int(points[position]) for position in (gap.last, gap.last + 1, gap.raised))
        reason = "is now skipped" if timeline.states[case, onset] == State.SKIPPED else "has no results any more"
        change = describe(
            timeline,
            case,
            (good, onset, onset, raised),
            metric=metric,
            kind="absence",
            verdict="missing",
            reason=SILENT_DEVICE if timeline.points[raised].silent else reason,
        )
        since = timeline.points[onset].seconds
        elsewhere = [point for point in timeline.stood_in.get(case, ()) if whole and point.seconds >= since]
        if gap.back < len(points):
            change.status, change.recovered_at = "recovered", timeline.commit(int(points[gap.back]))
        elif elsewhere:
            change.status, change.recovered_at = "recovered", min(elsewhere, key=lambda point: point.seconds).name
        yield Finding(change, case, None, onset, raised)

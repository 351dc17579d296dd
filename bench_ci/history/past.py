"""What each series' history leads the gate to expect of the newest run."""

from collections.abc import Sequence

import numpy as np

from bench_ci.history.accepted import Acceptance
from bench_ci.history.accepting import accept
from bench_ci.history.changes import find_changes
from bench_ci.history.finding import Finding
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.timeline import PROBES, Timeline
from bench_ci.stats import intervals, noise
from bench_ci.stats.change_points import LEARNING, RATE, SEGMENT_POINTS
from bench_ci.stats.noise import Ints, middle
from bench_ci.targets.expectation import Past

STAYS_RED = 7
"""For so many runs a lasting slowdown fails the gate. Then it is the new level, and only `history` lists it."""


def pasts(
    timeline: Timeline, threshold: float | None, tests: int, proposed: bool, accepted: Sequence[Acceptance] = ()
) -> dict[tuple[str, str], Past]:
    """By case id and metric, for the series in the last point that have enough points before it.

    A proposed change answers only for itself, and not for what its branch has inherited.
    """
    latest = len(timeline.points) - 1
    threshold = THRESHOLD if threshold is None else threshold
    findings = find_changes(timeline, threshold)
    accept(timeline, findings, accepted)
    newest = _newest(findings)
    rate = intervals.FALSE_ALARM_RATE / tests
    sure = _newest(find_changes(timeline, threshold, rate)) if rate < RATE and newest and not proposed else newest
    found = {}
    for row, series in enumerate(timeline.series):
        values = timeline.values[row]
        points = np.flatnonzero(values[:-1] == values[:-1])
        if np.isnan(values[-1]) or len(points) < LEARNING or not series.is_judged:
            continue
        finding = newest.get(row)
        if finding and finding.since == latest:
            finding = None
        level = points[points >= finding.since] if finding else points
        change = None
        if finding and not proposed and _is_fresh(finding, points):
            level, change = points[points < finding.point][-finding.old_points :], finding.change
        past = _past(
            timeline, row, level[-SEGMENT_POINTS:] if len(level) else points[-1:], level[-noise.MEMORY :], points
        )
        past.change = change
        past.sure = row in sure and _is_fresh(sure[row], points) and sure[row].change.verdict == "regressed"
        found[timeline.ids[series.case], series.metric] = past
    return found


def _newest(findings: list[Finding]) -> dict[int, Finding]:
    return {one.series: one for one in sorted(findings, key=lambda one: one.point) if one.series is not None}


def _is_fresh(finding: Finding, points: Ints) -> bool:
    worse = finding.change.status == "open" and finding.change.verdict in ("regressed", "inconclusive")
    return worse and int((points >= finding.raised).sum()) < STAYS_RED


def _past(timeline: Timeline, row: int, recent: Ints, level: Ints, points: Ints) -> Past:
    series, values = timeline.series[row], timeline.values[row]
    steps = np.sort(np.abs(np.diff(noise.logarithm(values[points[-noise.MEMORY :]]))))
    worst_last = np.sort(values[level if len(level) else recent])[:: 1 if series.better == "lower" else -1]
    probes = {}
    if timeline.probes is not None:
        times = {name: middle(timeline.probes[series.case, recent, layer]) for layer, name in enumerate(PROBES)}
        probes = {name: float(np.exp(-time)) for name, time in times.items() if time == time}
    return Past(
        level=middle(values[recent]),
        points=len(recent),
        noise=intervals.Estimate(0, noise.spread_of(steps) * float(np.sqrt(1 + 1.5 / len(recent))), len(steps)),
        # One spike may be forgiven, and two show what the series can do.
        worst=float(worst_last[-2 if len(worst_last) > LEARNING else -1]),
        probes=probes,
    )

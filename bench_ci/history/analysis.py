"""The changes of a whole history, as alerts and as a report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bench_ci.gate.rows import run_error
from bench_ci.history.accepted import Acceptance
from bench_ci.history.accepting import accept
from bench_ci.history.changes import find_changes, superseded
from bench_ci.history.counts import steps
from bench_ci.history.finding import Finding
from bench_ci.history.segments import rounded
from bench_ci.model.alert import Alert, Change, is_alarming
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.timeline import Timeline
from bench_ci.model.units import show
from bench_ci.model.verdict import NOTHING_MEASURED, WORST_FIRST, Report, Row
from bench_ci.stats import intervals
from bench_ci.stats.change_points import LASTING, LEARNING, RATE
from bench_ci.util.commits import short

MONTH = 30
MOST_STEPS = 10
"""Of each count, in a report. A count may step at every point."""


@dataclass
class Analysis:
    timelines: list[Timeline]
    findings: list[list[Finding]]
    """Those of each timeline."""
    notes: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """Objects of a store that could not be read. Any of them may hold a slowdown, so each is an error."""

    def alerts(self) -> list[Alert]:
        """Open ones first, and then the newest first."""
        groups: dict[str, list[tuple[str, int, Change]]] = defaultdict(list)
        for timeline, findings in zip(self.timelines, self.findings, strict=True):
            for one in filter(lambda one: is_alarming(one.change), findings):
                time = timeline.points[one.point].time
                groups[one.change.commit].append((time.isoformat() if time else "", one.point, one.change))
        alerts = [
            Alert(commit, min(time for time, _, _ in group), sorted((change for *_, change in group), key=_urgency))
            for commit, group in sorted(groups.items(), key=lambda item: min(one[:2] for one in item[1]), reverse=True)
        ]
        return sorted(alerts, key=lambda alert: alert.status != "open")

    def report(self, replay: bool = False) -> Report:
        """A row for each change, and one for each series that has none open."""
        report = Report()
        report.rows += [run_error("(store)", message) for message in self.damaged]
        for timeline, findings in zip(self.timelines, self.findings, strict=True):
            report.rows += [_as_raised(one) if replay else _as_it_stands(one.change) for one in findings]
            report.rows += _quiet_rows(timeline, findings)
            report.counts += _count_rows(timeline, replay)
        if not report.measured:
            report.notes.append(NOTHING_MEASURED)
        return report


def analyse(
    timelines: list[Timeline],
    threshold: float = THRESHOLD,
    suite_wide: bool = False,
    accepted: Sequence[Acceptance] = (),
) -> Analysis:
    """`suite_wide` holds all series together to one false alert a month, instead of each to one in 1,000 points."""
    rate = min(RATE, 1 / (MONTH * max(count_series(timelines), 1))) if suite_wide else RATE
    findings = [find_changes(timeline, threshold, rate) for timeline in timelines]
    used = {place for pair in zip(timelines, findings, strict=True) for place in accept(*pair, accepted)}
    idle = [entry.where for place, entry in enumerate(accepted) if place not in used]
    advice = "Give the measured commit that the alert names, which may be later than the culprit."
    notes = [f"No slowdown or absence in this history answers to {', '.join(idle)}. {advice}"] if idle else []
    return Analysis(timelines, findings, notes)


def count_series(timelines: list[Timeline]) -> int:
    return sum(len({(one.case, one.metric) for one in timeline.series if one.is_judged}) for timeline in timelines)


def _urgency(change: Change) -> tuple[bool, int, float]:
    return change.status != "open", WORST_FIRST.index(change.verdict), -change.size


def explain(change: Change) -> str:
    was = "" if change.old is None else show(change.old, change.unit)
    parts = [was and (f"drifted from {was}" if change.kind == "drift" else f"was {was}"), change.reason]
    parts += change.work_changes
    parts += [f"eager {change.eager_ratio - 1:+.1%}"] if change.eager_ratio else []
    parts += [f"{name} {old or 'none'} → {new or 'none'}" for name, (old, new) in change.software.items()]
    return "; ".join(filter(None, parts))


def _row(change: Change) -> Row:
    moved = None if change.old is None or change.new is None else intervals.change(change.new, change.old)
    row = Row(change.benchmark, change.case, change.device, change.metric, change.verdict, change.new, change.unit)
    row.change, row.baseline, row.commit, row.rerun = moved, change.old, change.commit, change.rerun
    row.reason = explain(change)
    return row


def _as_raised(finding: Finding) -> Row:
    row = _row(replace(finding.change, new=finding.first_estimate, eager_ratio=finding.first_eager_ratio))
    row.raised_at = finding.change.raised_at
    return row


def _as_it_stands(change: Change) -> Row:
    row = _row(change)
    if change.status == "ended":
        row.verdict, row.reason = "skipped", f"{row.reason}; no longer measured in that form".lstrip("; ")
    elif change.status == "accepted":
        row.verdict = "pass"
    elif change.status == "recovered":
        undone = "undone" if change.verdict == "improved" else "recovered"
        how = f"{undone} at {short(change.recovered_at)}" if change.recovered_at else "has since faded"
        row.verdict, row.reason = "pass", f"{row.reason}; {how}".lstrip("; ")
    return row


def _count_rows(timeline: Timeline, replay: bool) -> Iterator[Row]:
    """A row for each of a count's newest steps, or one with its value if it has none."""
    old = superseded(timeline)
    commits = [timeline.commit(point) for point in range(len(timeline.points))]
    for place, series in enumerate(timeline.series):
        values = timeline.values[place]
        if not series.counted or place in old or np.isnan(values).all():
            continue
        names = timeline.cases[series.case].benchmark, timeline.ids[series.case], timeline.name, series.metric
        before, onsets = (points[-MOST_STEPS:] for points in steps(values))
        for was, now, onset in zip(values[before].tolist(), values[onsets].tolist(), onsets.tolist(), strict=True):
            row = Row(*names, "pass", now, series.unit, intervals.change(now, was), baseline=was, commit=commits[onset])
            row.raised_at = row.commit if replay else None
            yield row
        if not len(onsets):
            yield Row(*names, "pass", float(np.nanmax(values)), series.unit)


def _quiet_rows(timeline: Timeline, findings: list[Finding]) -> Iterator[Row]:
    troubled = [one for one in findings if one.change.status == "open" and one.change.verdict != "pass"]
    spoken_for = superseded(timeline) | {one.series for one in troubled}
    failing = {one.case for one in troubled if one.change.kind == "failure"}
    absent = {one.case for one in findings if one.change.kind == "absence" and one.change.status != "recovered"}
    for place, series in enumerate(timeline.series):
        points = np.flatnonzero(timeline.values[place] == timeline.values[place])
        if place in spoken_for or series.case in failing or not series.is_judged or not len(points):
            continue
        lacking = len(timeline.points) - 1 - int(points[-1])
        if lacking and series.case in absent:
            continue
        benchmark, value = timeline.cases[series.case].benchmark, rounded(timeline.values[place, points[-1]])
        row = Row(benchmark, timeline.ids[series.case], timeline.name, series.metric, "pass", value, series.unit)
        if len(points) < LEARNING + LASTING:
            row.verdict = "new"
        yield row

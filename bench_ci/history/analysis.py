"""The changes of a whole history, as alerts and as a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bench_ci.gate.rows import run_error
from bench_ci.history.accepted import Acceptance
from bench_ci.history.accepting import accept
from bench_ci.history.changes import Detection, superseded
from bench_ci.history.counts import steps
from bench_ci.history.finding import Finding
from bench_ci.history.levels import Levels
from bench_ci.history.segments import rounded
from bench_ci.history.suspicions import Passing
from bench_ci.model.alert import Alert, Change, is_alarming
from bench_ci.model.answer import RangeAnswer
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.timeline import Timeline
from bench_ci.model.units import show
from bench_ci.model.verdict import NOTHING_MEASURED, WORST_FIRST, Report, Row
from bench_ci.stats import intervals
from bench_ci.stats.change_points import LASTING, LEARNING, RATE
from bench_ci.util.commits import short
from bench_ci.util.grouping import grouped

MONTH = 30
_OF_SINGLE_SERIES = 0.7
"""Their share of the false findings. The rest is for the evidence that confirms a step sooner."""
SUSPECTED = "suspected, not confirmed"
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
    failures: list[Row] = field(default_factory=list)
    """Of comparisons that were to settle its suspicions."""
    detections: list[Detection] = field(default_factory=list)
    suspecting: bool = True

    def alerts(self) -> list[Alert]:
        """Open ones first, then suspected ones, and among each the newest first."""
        pairs = zip(self.timelines, self.findings, strict=True)
        alarming = [(timeline, one) for timeline, findings in pairs for one in findings if is_alarming(one.change)]
        groups = grouped(alarming, lambda pair: pair[1].change.commit).values()
        newest = sorted(
            groups, key=lambda group: min((_time(t, one.point), one.point) for t, one in group), reverse=True
        )
        return sorted(map(_alert, newest), key=lambda alert: (alert.status != "open", alert.status != "suspected"))

    def report(self, replay: bool = False) -> Report:
        """A row for each change, and one for each series that has none open."""
        report = Report()
        report.rows += [run_error("(store)", message) for message in self.damaged] + self.failures
        for timeline, findings in zip(self.timelines, self.findings, strict=True):
            if replay:
                report.rows += [_as_raised(one) for one in findings if one.change.evidence or one.series is None]
            else:
                report.rows += [_as_it_stands(one.change) for one in findings]
            report.rows += _quiet_rows(timeline, findings)
            report.counts += _count_rows(timeline, replay)
        for detection in self.detections if replay and self.suspecting else ():
            report.rows += map(_as_raised, detection.as_first_suspected())
        if not report.measured:
            report.notes.append(NOTHING_MEASURED)
        return report


def analyse(
    timelines: list[Timeline],
    threshold: float = THRESHOLD,
    suite_wide: bool = False,
    accepted: Sequence[Acceptance] = (),
    compile_threshold: float | None = None,
    answers: Sequence[RangeAnswer] = (),
) -> Analysis:
    """All series together are held to one false finding a month. `suite_wide` leaves out what is only suspected."""
    rate = min(RATE, _OF_SINGLE_SERIES / (MONTH * max(count_series(timelines), 1)))
    detections = [Detection(Levels(timeline, threshold, compile_threshold), answers) for timeline in timelines]
    passing = Passing([one.suspicions for one in detections])
    findings = [one.findings(rate, passing, suspecting=not suite_wide) for one in detections]
    used = {place for pair in zip(timelines, findings, strict=True) for place in accept(*pair, accepted)}
    idle = [entry.where for place, entry in enumerate(accepted) if place not in used]
    advice = "Give the measured commit that the alert names, which may be later than the culprit."
    notes = [f"No slowdown or absence in this history answers to {', '.join(idle)}. {advice}"] if idle else []
    return Analysis(timelines, findings, notes, detections=detections, suspecting=not suite_wide)


def count_series(timelines: list[Timeline]) -> int:
    return sum(len({(one.case, one.metric) for one in timeline.series if one.is_judged}) for timeline in timelines)


def _time(timeline: Timeline, point: int) -> str:
    time = timeline.points[point].time
    return time.isoformat() if time else ""


def _alert(group: list[tuple[Timeline, Finding]]) -> Alert:
    changes = sorted((one.change for _, one in group), key=_urgency)
    alert = Alert(changes[0].commit, min(_time(timeline, one.point) for timeline, one in group), changes)
    if alert.status == "recovered":
        back = [(_time(t, one.recovered), one.recovered, t.commit(one.recovered)) for t, one in group if one.recovered]
        alert.recovered_time, _, alert.recovered_at = max(back, default=("", 0, ""))
    return alert


def _urgency(change: Change) -> tuple[bool, bool, int, float]:
    return change.status != "open", not change.stands, WORST_FIRST.index(change.verdict), -change.size


def explain(change: Change) -> str:
    was = "" if change.old is None else show(change.old, change.unit)
    parts = [SUSPECTED * (change.status == "suspected")]
    # The nights may even have got faster, where noise hides what a paired rerun has shown.
    earlier = "earlier nights had" if change.evidence == "comparison" else "was"
    parts += [was and (f"drifted from {was}" if change.kind == "drift" else f"{earlier} {was}")]
    parts += remarks(change) + change.work_changes
    parts += [f"eager {change.eager_ratio - 1:+.1%}"] if change.eager_ratio else []
    parts += [f"{name} {old or 'none'} → {new or 'none'}" for name, (old, new) in change.software.items()]
    return "; ".join(filter(None, parts))


def remarks(change: Change) -> list[str]:
    return list(filter(None, [change.reason, *_answer_words(change)]))


def _answer_words(change: Change) -> list[str]:
    answer = change.answer
    said = {
        "": "other cases stepped with it" * (change.evidence == "together"),
        "confirmed": "confirmed by a paired rerun" + ", which gives that size" * bool(change.paired),
        "cleared": "not reproduced by a paired rerun",
        "blind": f"its two commits are alike, but {answer.reason}",
        "inconclusive": "a paired rerun did not decide it" + f": {answer.reason}" * bool(answer.reason),
    }[answer.outcome]
    unfound = answer.bisection and f"no culprit: {answer.bisection}"
    accepted = answer.accepted if change.status == "accepted" else f"more than was {answer.accepted}"
    return [said, f"bisected to {short(answer.culprit)}" if answer.culprit else unfound, answer.accepted and accepted]


def _row(change: Change) -> Row:
    moved = None if change.old is None or change.new is None else intervals.change(change.new, change.old)
    row = Row(change.benchmark, change.case, change.device, change.metric, change.verdict, change.new, change.unit)
    row.change, row.baseline, row.commit, row.rerun = moved, change.old, change.commit, change.rerun
    if change.paired:
        row.change, row.low, row.high = change.paired
    row.verdict, row.reason = "inconclusive" if change.status == "suspected" else row.verdict, explain(change)
    return row


def _as_raised(finding: Finding) -> Row:
    row = _row(replace(finding.change, new=finding.first_estimate, eager_ratio=finding.first_eager_ratio))
    row.raised_at = finding.change.raised_at
    return row


def _as_it_stands(change: Change) -> Row:
    row = _row(change)
    if change.status == "ended":
        row.verdict, row.reason = "skipped", f"{row.reason}; no longer measured in that form".lstrip("; ")
    elif change.status in ("accepted", "cleared"):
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
    troubled = [one for one in findings if one.change.stands and one.change.verdict != "pass"]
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

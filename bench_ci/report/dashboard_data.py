"""What the dashboard's pages are drawn from: a small index, and the values in blocks that load when needed."""

import base64
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench_ci.history.accepted import ACCEPTED_FILE, entries_for
from bench_ci.history.actions import actions, by_urgency, heading
from bench_ci.history.analysis import Analysis, count_series, remarks
from bench_ci.history.changes import last_points
from bench_ci.history.finding import Finding
from bench_ci.history.forge import Forge
from bench_ci.history.level_spans import levels
from bench_ci.history.standing import FAILED, OUTCOMES, STATUSES, Standing, label, state
from bench_ci.model.alert import Alert
from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS, Case
from bench_ci.model.results import CaseResult, Measurement
from bench_ci.model.target import TargetFile
from bench_ci.model.timeline import Series, State, Timeline
from bench_ci.model.units import counted
from bench_ci.model.verdict import Report
from bench_ci.stats.noise import Floats
from bench_ci.targets.matching import DeviceTargets
from bench_ci.util.errors import InputError

Json = dict[str, Any]
SERIES_IN_A_BLOCK = 200
_SHOWN: tuple[str, ...] = (
    "case",
    "metric",
    "kind",
    "status",
    "commit",
    "good",
    "bad",
    "recovered_at",
    "software",
    "work_changes",
)
_SHOWN += ("old", "new", "moved", "unit", "eager_ratio")
_LARGEST = float(np.finfo(np.float32).max)


def site_data(analysis: Analysis, targets: list[TargetFile], forge: Forge) -> tuple[Json, list[list[str]]]:
    report, alerts = analysis.report(), by_urgency(analysis.alerts())
    alerted = {id(change) for alert in alerts for change in alert.changes}
    devices, series, rows = [], [], []
    changes: list[Json] = []
    places: dict[int, int] = {}
    for number, (timeline, findings) in enumerate(zip(analysis.timelines, analysis.findings, strict=True)):
        standing = Standing(timeline, findings, report)
        devices.append(_device(standing))
        for finding in findings:
            places[id(finding.change)] = len(changes)
            changes.append(_change(timeline, finding) | {"device": number})
            changes[-1] |= _next_steps(finding, forge) if id(finding.change) in alerted else {}
        for one, values in _series(standing, targets, places):
            series.append(one | {"device": number})
            rows.append(base64.b64encode(np.clip(values, -_LARGEST, _LARGEST).astype("<f4").tobytes()).decode())
    index = {
        **_verdict(report, alerts),
        "notes": [*analysis.notes, *report.notes],
        "judged": count_series(analysis.timelines),
        "devices": devices,
        "series": series,
        "changes": changes,
        "alerts": [_alert(alert, places) for alert in alerts],
        "statuses": STATUSES,
        "defaults": [(name, spell(value)) for name, value in DEFAULTS.items()],
        "acceptedFile": str(ACCEPTED_FILE),
        "blockSize": SERIES_IN_A_BLOCK,
    }
    return index, [rows[first : first + SERIES_IN_A_BLOCK] for first in range(0, len(rows), SERIES_IN_A_BLOCK)]


def _verdict(report: Report, alerts: list[Alert]) -> Json:
    verdict, headline = report.verdict, "No open alerts"
    if is_open := sum(alert.status == "open" for alert in alerts):
        headline = counted(is_open, "open alert")
    elif verdict == "fail":
        headline = "The store cannot be read whole" if report.measured else "Nothing was measured"
    elif verdict == "inconclusive":
        suspected = sum(alert.status == "suspected" for alert in alerts)
        headline += f", but {suspected:,} suspected" if suspected else ", but some series are inconclusive"
    elif all(row.verdict != "pass" for row in report.rows):
        verdict, headline = "inconclusive", f"{headline}, but too few runs to judge timings"
    return {"verdict": verdict, "headline": headline}


def _alert(alert: Alert, places: dict[int, int]) -> Json:
    return vars(alert) | {
        "status": alert.status,
        "heading": heading(alert.changes),
        "accept": "\n".join(entries_for(alert.changes)),
        "changes": [places[id(change)] for change in alert.changes],
    }


def _change(timeline: Timeline, finding: Finding) -> Json:
    change, work, at = finding.change, timeline.work, finding.point
    old, new = ("", "") if work is None or finding.series is None else work[finding.case, at - 1 : at + 1]
    return {name: getattr(change, name) for name in _SHOWN} | {
        "culprit": change.answer.culprit,
        "paired": bool(change.answer.interval and change.answer.interval[0] == change.moved),
        "of": finding.case,
        "night": at,
        "wholeCase": finding.series is None,
        "remarks": remarks(change),
        "label": label(change),
        "state": state(change),
        "sameWork": bool(old) and old == new and not change.work_changes,
    }


def _next_steps(finding: Finding, forge: Forge) -> Json:
    good, bad = finding.change.good, finding.change.bad
    commits = {"good": good, "bad": bad, "culprit": finding.change.answer.culprit}
    addresses = {name: forge.commit(commit) for name, commit in commits.items()} | {"range": forge.range(good, bad)}
    return {"actions": actions(finding.change), "addresses": addresses}


def _device(standing: Standing) -> Json:
    timeline, states = standing.timeline, standing.states
    speedups, compile_times = (_of_metric(timeline, metric) for metric in ("speedup", "compilation_time"))
    passed, failed = np.count_nonzero(timeline.ran, axis=0), np.isin(states, FAILED)
    others = Counter(OUTCOMES[one] for one in states[failed[:, -1], -1].tolist())
    others["unchecked"] = int(np.count_nonzero(states[:, -1] == State.UNCHECKED))
    numbers = {name: case for case, name in enumerate(timeline.ids)}
    cases = [
        {
            "id": timeline.ids[number],
            "outcome": standing.outcome(number),
            "failures": [(at, OUTCOMES[states[number, at]]) for at in np.flatnonzero(failed[number]).tolist()],
            "rerun": timeline.reruns[number],
            "sets": [name for name in case.chosen if name in DEFAULTS],
            "suite": timeline.suites.get(case.benchmark) or spell(case.settings.get("suite", "")),
            **_against_eager(case, numbers),
        }
        for number, case in enumerate(timeline.cases)
    ]
    return {
        "name": timeline.name,
        "commits": [timeline.commit(point) for point in range(len(timeline.points))],
        "times": [point.time.isoformat() if point.time else "" for point in timeline.points],
        "last": max(place for place, point in enumerate(timeline.points) if not point.silent),
        "software": timeline.points[-1].software,
        "cases": cases,
        "expected": (passed + np.count_nonzero(failed, axis=0)).tolist(),
        "passed": passed.tolist(),
        "others": +others,
        "speedup": _mean_by_point(speedups, geometric=True),
        "compileTime": _mean_by_point(compile_times, geometric=False),
    }


def _against_eager(case: Case, numbers: dict[str, int]) -> Json:
    """A compiled case's place among the backends: its column, its row, and the settings that its table shares."""
    if "backend" not in (chosen := case.chosen):
        return {}
    eager = case.eager
    options = [f"{name}={text}" for name, text in chosen.items() if name not in eager.settings and name != "backend"]
    # Each model may have a batch size of its own.
    shared = {name: text for name, text in eager.chosen.items() if name in DEFAULTS and name != "batch_size"}
    own = {name: value for name, value in eager.settings.items() if name not in shared and name != "suite"}
    return {
        "backend": " ".join([chosen["backend"], *options]),
        "eager": numbers.get(eager.id),
        "model": Case(benchmark=case.benchmark, settings=own).id,
        "shared": ", ".join(map("=".join, shared.items())),
    }


def _of_metric(timeline: Timeline, metric: str) -> Floats:
    return timeline.values[[row for row, one in enumerate(timeline.series) if one.metric == metric]]


def _mean_by_point(values: Floats, geometric: bool) -> Json:
    known = values > 0
    counts = known.sum(axis=0)
    terms = np.log(np.where(known, values, 1)) if geometric else np.where(known, values, 0)
    means = (terms / np.maximum(counts, 1)).sum(axis=0)
    pairs = zip((np.exp(means) if geometric else means).tolist(), counts.tolist(), strict=True)
    return {"values": [float(f"{mean:.6g}") if count else None for mean, count in pairs], "cases": int(counts[-1])}


def _series(standing: Standing, files: list[TargetFile], places: dict[int, int]) -> list[tuple[Json, Floats]]:
    timeline, found = standing.timeline, []
    targets = _device_targets(timeline, files) if files else None
    for one, rows in _charted(timeline):
        parts = timeline.values[rows]
        values = np.fmax.reduce(parts, initial=np.nan)
        points = np.flatnonzero(values == values)
        version = np.isnan(parts[:, points]).argmin(axis=0) if rows else points
        last = int(points[-1]) if rows else -1
        findings = list(standing.findings(one.case, one.metric))
        fields = {
            "of": one.case,
            "metric": one.metric,
            "unit": one.unit,
            "better": one.better,
            "status": standing.status(one.case, one.metric, one.counted),
            "last": last,
            "value": float(values[last]) if rows else None,
        }
        optional = {
            "current": last == len(values) - 1 and standing.outcome(one.case) == "passed",
            "counted": one.counted,
            "redefined": points[1:][np.diff(version) != 0].tolist(),
            "changes": [places[id(finding.change)] for finding in findings],
            "levels": [vars(level) for row in rows for level in levels(timeline, row, findings)],
        }
        fields |= {name: value for name, value in optional.items() if value}
        if (target := _target(one, timeline.ids[one.case], targets)) is not None:
            fields["target"] = target
        found.append((timeline.ids[one.case], fields, values))
    return [(fields, values) for _, fields, values in sorted(found, key=lambda item: item[0])]


def _charted(timeline: Timeline) -> Iterator[tuple[Series, list[int]]]:
    """One for each case and metric, with the rows of all its definitions. A case without any value has a latency."""
    last = last_points(timeline)
    versions: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, one in enumerate(timeline.series):
        if (one.is_judged or one.counted) and last[row] >= 0:
            versions[one.case, one.metric].append(row)
    for rows in versions.values():
        newest = timeline.series[max(rows, key=last.__getitem__)]
        yield newest, [row for row in rows if timeline.series[row].unit == newest.unit]
    for case in sorted(set(range(len(timeline.cases))) - {case for case, _ in versions}):
        yield Series(case, "latency", "s", "lower"), []


def _device_targets(timeline: Timeline, files: list[TargetFile]) -> DeviceTargets:
    try:
        return DeviceTargets(files, timeline.device, timeline.cases)
    except InputError:
        # A target that names one of today's cases may also match some that are long gone.
        current = np.flatnonzero(timeline.states[:, -1] != State.ABSENT).tolist()
        return DeviceTargets(files, timeline.device, (timeline.cases[case] for case in current))


def _target(series: Series, case: str, targets: DeviceTargets | None) -> float | None:
    located = targets.by_case.get(case, {}).get(series.metric) if targets else None
    if not located:
        return series.target
    measured = Measurement(metric=series.metric, value=0, unit=series.unit, better=series.better)
    # A metric of the user's own may have had another unit or direction before.
    misfit = located.misfit(measured, CaseResult(case=located.case, definition=series.definition))
    return None if misfit else located.expectation(measured).value

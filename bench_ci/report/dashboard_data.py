"""What the dashboard's pages are drawn from: a small index, and the values in blocks that load when needed."""

import base64
from collections import defaultdict
from typing import Any

import numpy as np

from bench_ci.history.analysis import Analysis
from bench_ci.history.changes import last_points
from bench_ci.history.finding import Finding
from bench_ci.model.results import Measurement
from bench_ci.model.target import TargetFile
from bench_ci.model.timeline import Series, State, Timeline
from bench_ci.stats.change_points import LASTING, LEARNING
from bench_ci.stats.noise import Floats
from bench_ci.targets.matching import DeviceTargets
from bench_ci.util.errors import InputError

Json = dict[str, Any]
SERIES_IN_A_BLOCK = 200
_LARGEST = float(np.finfo(np.float32).max)
_FAILED = {State.MISSING: "missing", State.WRONG: "wrong", State.ERROR: "error", State.KNOWN_FAILURE: "known failure"}


def site_data(analysis: Analysis, notes: list[str], targets: list[TargetFile]) -> tuple[Json, list[list[str]]]:
    devices, series, rows = [], [], []
    changes: list[Json] = []
    places: dict[int, int] = {}
    for number, (timeline, findings) in enumerate(zip(analysis.timelines, analysis.findings, strict=True)):
        devices.append(_device(timeline))
        for one, values in _series(timeline, targets):
            series.append(one | {"device": number})
            rows.append(base64.b64encode(np.clip(values, -_LARGEST, _LARGEST).astype("<f4").tobytes()).decode())
        for finding in findings:
            places[id(finding.change)] = len(changes)
            changes.append(_change(finding) | {"device": number})
    alerts = [
        {"commit": one.commit, "time": one.time, "status": one.status, "changes": [places[id(c)] for c in one.changes]}
        for one in analysis.alerts()
    ]
    index = {"devices": devices, "series": series, "changes": changes, "alerts": alerts, "notes": notes}
    blocks = [rows[first : first + SERIES_IN_A_BLOCK] for first in range(0, len(rows), SERIES_IN_A_BLOCK)]
    return index | {"blockSize": SERIES_IN_A_BLOCK, "fewestNights": LEARNING + LASTING}, blocks


def _change(finding: Finding) -> Json:
    place = {"night": finding.point, "wholeCase": finding.series is None}
    return finding.change.as_json() | place | {"bisect": str(finding.change.bisect or "")}


def _device(timeline: Timeline) -> Json:
    states = timeline.states
    failures: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for case, point in np.argwhere(np.isin(states, list(_FAILED))).tolist():
        failures[timeline.ids[case]].append((point, _FAILED[states[case, point]]))
    speedups, compile_times = (_of_metric(timeline, metric) for metric in ("speedup", "compilation_time"))
    return {
        "name": timeline.name,
        "commits": [timeline.commit(point) for point in range(len(timeline.points))],
        "times": [point.time.isoformat() if point.time else "" for point in timeline.points],
        "software": timeline.points[-1].software,
        "failures": failures,
        "reruns": {name: command for name, command in zip(timeline.ids, timeline.reruns, strict=True) if command},
        "attempted": np.count_nonzero((states != State.ABSENT) & (states != State.SKIPPED), axis=0).tolist(),
        "passed": np.count_nonzero(timeline.ran, axis=0).tolist(),
        "unchecked": int(np.count_nonzero(states[:, -1] == State.UNCHECKED)),
        "speedup": _mean_by_point(speedups, geometric=True),
        "compileTime": _mean_by_point(compile_times, geometric=False),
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


def _series(timeline: Timeline, files: list[TargetFile]) -> list[tuple[Json, Floats]]:
    """One for each case and metric. A new definition continues the chart, behind a mark."""
    last = last_points(timeline)
    versions: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, one in enumerate(timeline.series):
        if (one.is_judged or one.counted) and last[row] >= 0:
            versions[one.case, one.metric].append(row)
    targets = _device_targets(timeline, files) if files else None
    found = []
    for (case, metric), rows in versions.items():
        newest = max(rows, key=last.__getitem__)
        one = timeline.series[newest]
        parts = timeline.values[[row for row in rows if timeline.series[row].unit == one.unit]]
        values = np.fmax.reduce(parts)
        points = np.flatnonzero(values == values)
        version = np.isnan(parts[:, points]).argmin(axis=0)
        fields = {
            "case": timeline.ids[case],
            "metric": metric,
            "unit": one.unit,
            "better": one.better,
            "last": last[newest],
            "value": float(values[last[newest]]),
            "target": _target(one, timeline.ids[case], targets),
            "redefined": points[1:][np.diff(version) != 0].tolist(),
        }
        found.append((fields | ({"counted": True} if one.counted else {}), values))
    return sorted(found, key=lambda item: str(item[0]["case"]))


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
    return located.expectation(Measurement(metric=series.metric, value=0, unit=series.unit, better=series.better)).value

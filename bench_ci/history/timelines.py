"""Arranges a table's runs into points, and those into a timeline for each device."""

import itertools
import statistics
from collections import Counter, defaultdict
from dataclasses import astuple, dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench_ci.history.attendance import mark_attendance
from bench_ci.history.gaps import ONE_NIGHT
from bench_ci.history.removals import Matrices
from bench_ci.model.results import LONG_AGO
from bench_ci.model.run_table import Numbered, Run, RunTable
from bench_ci.model.timeline import PROBES, Point, Series, State, Timeline
from bench_ci.util.errors import InputError, suggestion

Array = NDArray[Any]
MOST_CELLS = 100_000_000
_ALL: frozenset[str] = frozenset()


def in_order(run_table: RunTable) -> list[int]:
    """By time, and where that does not tell, as they were read."""
    runs = run_table.runs.items
    return sorted(range(len(runs)), key=lambda number: runs[number].time or LONG_AGO)


def choose_runs(run_table: RunTable, branch: str | None) -> list[int]:
    """The runs of one line of development, oldest first. What is left out goes into the table's notes."""
    runs = run_table.runs.items
    chosen = in_order(run_table)
    branches = Counter(runs[number].revision.branch for number in reversed(chosen))
    del branches[""]
    if branch is not None and branch not in branches:
        known = suggestion(branch, branches) if branches else "these results name no branch"
        raise InputError(f"--branch: there are no results of '{branch}'; {known}")
    if len(branches) > 1:
        branch = branch or next((name for name in ("main", "master") if name in branches), branches.most_common()[0][0])
        chosen = [number for number in chosen if runs[number].revision.branch in ("", branch)]
        others = ", ".join(sorted(branches.keys() - {branch})[:5]) + (", …" if len(branches) > 6 else "")
        run_table.notes.append(f"This is the history of {branch}; --branch chooses another ({others}).")
    clean = [number for number in chosen if not runs[number].revision.dirty]
    if 0 < len(clean) < len(chosen):
        run_table.notes.append(f"Runs with uncommitted changes, which are left out: {len(chosen) - len(clean):,}.")
    return clean or chosen


def timelines(run_table: RunTable, chosen: list[int], last: frozenset[int] = frozenset()) -> list[Timeline]:
    """`chosen` are runs in order. Those in `last` end their device's timeline, as one point."""
    runs = run_table.runs.items
    runners = Counter(device for device, runner in {(runs[n].device.id, runs[n].runner) for n in chosen} if runner)
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number in (number for number in chosen if len(runs[number].outcomes)):
        device = runs[number].device.id
        groups[device, runs[number].runner if runners[device] > 1 else ""].append(number)
    matrices = Matrices([runs[number] for number in chosen], [case.id for case in run_table.cases.items])
    found = [_timeline(run_table, groups[key], last, key[1], matrices) for key in sorted(groups)]
    sharded = [one for one in found if any(point.sharded for point in one.points)]
    for one, other in itertools.permutations(sharded, 2):
        _mark_elsewhere(one, other)
    if not last:
        mark_attendance(found)
    return found


def _mark_elsewhere(timeline: Timeline, other: Timeline) -> None:
    """Finds the cases that shards of the same run measured on the other device."""
    theirs = defaultdict(list)
    for column, point in enumerate(other.points):
        if point.sharded:
            theirs[point.commit, point.sharded].append(column)
    pairs = [
        (own, column)
        for own, point in enumerate(timeline.points)
        for column in theirs.get((point.commit, point.sharded), ())
        if abs((point.time or LONG_AGO) - (other.points[column].time or LONG_AGO)) <= ONE_NIGHT
    ]
    if pairs:
        _, rows, their_rows = np.intersect1d(timeline.ids, other.ids, return_indices=True)
        for own, column in pairs:
            absent = timeline.states[rows, own] == State.ABSENT
            timeline.elsewhere[rows, own] |= absent & (other.states[their_rows, column] != State.ABSENT)


@dataclass
class _Night:
    """The runs of one commit that came shortly after each other."""

    began: datetime
    columns: list[int] = field(default_factory=list)
    visits: dict[int, list[frozenset[str]]] = field(default_factory=dict)
    """For each case and each of its points, the metrics that were measured. Empty stands for all of them."""

    def visit(self, case: int, metrics: frozenset[str]) -> int:
        """Gives the place in `columns` of the first point after those that have any of these metrics."""
        earlier = self.visits.setdefault(case, [])
        repeat = len(earlier)
        while repeat and metrics and earlier[repeat - 1] and metrics.isdisjoint(earlier[repeat - 1]):
            repeat -= 1
        if repeat < len(earlier):
            earlier[repeat] |= metrics
        else:
            earlier.append(metrics)
        return repeat


def _points(runs: list[Run], is_last: list[bool]) -> tuple[list[Point], list[Array]]:
    """With the point of each run's every outcome. Shards share one, but a case measured again begins another."""
    points: list[Point] = []
    nights: dict[str | None, _Night] = {}
    placed = []
    for run, last in zip(runs, is_last, strict=True):
        key, time = None if last else run.revision.commit, run.time or LONG_AGO
        while nights and not last and time - nights[oldest := next(iter(nights))].began > ONE_NIGHT:
            del nights[oldest]
        night, cases = nights.setdefault(key, _Night(time)), run.outcomes["case"].tolist()
        repeats = {case: night.visit(case, run.metrics.get(case, _ALL)) for case in set(cases)}
        if len(night.columns) in repeats.values():
            night.columns.append(len(points))
            job = run.job
            points.append(Point(run.revision.commit, run.time, {}, run.sharded, run.runner, job.run, job.repository))
        for repeat in set(repeats.values()):
            points[night.columns[repeat]].software |= run.software
        placed.append(np.array([night.columns[repeats[case]] for case in cases], np.int32))
    return points, placed


def _timeline(
    run_table: RunTable, numbers: list[int], last: frozenset[int], runner: str, matrices: Matrices
) -> Timeline:
    runs = [run_table.runs.items[number] for number in numbers]
    points, placed = _points(runs, [number in last for number in numbers])
    case_numbers = np.unique(np.concatenate([run.outcomes["case"] for run in runs]))
    series, row_of = _series(run_table, runs, case_numbers)
    # A case has only a few counts, and they must not push a history that fitted beyond the limit.
    if max(sum(not one.counted for one in series), len(case_numbers)) * len(points) > MOST_CELLS:
        raise InputError(
            f"{runs[0].device.id} has {len(series):,} series over {len(points):,} nights, beyond the limit "
            f"of {MOST_CELLS:,} values; rows of one night must have the same commit"
        )
    cases = [run_table.cases.items[number] for number in case_numbers]
    ids = [case.id for case in cases]
    commands = {name: command for run in runs for name, command in run.reruns.items()}
    reruns = [commands.get(name, "") for name in ids]
    values, states = np.full((len(series), len(points)), np.nan), np.zeros((len(cases), len(points)), np.uint8)
    probed = any(np.isfinite(run.outcomes["probes"]).any() for run in runs)
    probes = np.full((*states.shape, len(PROBES)), np.nan, np.float32) if probed else None
    timeline = Timeline(runs[0].device, points, cases, ids, reruns, series, values, states, {}, probes, runner)
    case_of, column_of = np.array([one.case for one in series], np.int32), np.zeros(len(cases), np.int32)
    timeline.suites = {benchmark: suite for run in runs for benchmark, suite in run.suites.items()}
    timeline.work = np.full(states.shape, "", object) if any(any(run.outcomes["work"]) for run in runs) else None
    last_runs = np.zeros(len(cases), np.int32)
    for place, (run, columns) in enumerate(zip(runs, placed, strict=True)):
        rows = np.searchsorted(case_numbers, run.outcomes["case"])
        column_of[rows], last_runs[rows] = columns, place
        if timeline.work is not None:
            timeline.work[rows, columns] = run.outcomes["work"]
        np.maximum.at(states, (rows, columns), run.outcomes["state"])
        if probes is not None:
            probes[rows, columns] = run.outcomes["probes"]
        for row, reason in zip(np.searchsorted(case_numbers, list(run.reasons)), run.reasons.values(), strict=True):
            timeline.reasons[int(row), int(column_of[row])] = reason
        rows, medians = _medians(row_of[run.values["series"]], run.values["value"])
        values[rows, column_of[case_of[rows]]] = medians
        for number, target in run.targets.items():
            series[row_of[number]].target = target
    values[~timeline.ran[case_of]] = np.nan
    _add_thresholds(series, runs, row_of, case_numbers)
    timeline.removed[:] = [matrices.has_dropped(name, runs[at]) for name, at in zip(ids, last_runs, strict=True)]
    return timeline


def _add_thresholds(series: list[Series], runs: list[Run], row_of: Array, case_numbers: Array) -> None:
    newest = np.zeros(len(series), np.int32)
    for place, run in enumerate(runs):
        newest[row_of[run.values["series"]]] = place
    for one, place in zip(series, newest.tolist(), strict=True):
        one.thresholds = tuple(runs[place].thresholds.get(int(case_numbers[one.case]), {}).items())


def _series(run_table: RunTable, runs: list[Run], case_numbers: Array) -> tuple[list[Series], Array]:
    """Those that the runs have, and the row of each of the table's."""
    every = run_table.series()
    found: Numbered[Series] = Numbered()
    row_of = np.zeros(len(every), np.int32)
    for number in np.unique(np.concatenate([run.values["series"] for run in runs])):
        one = replace(every[number], case=int(np.searchsorted(case_numbers, every[number].case)))
        row_of[number] = found.number(astuple(one), one)
    return found.items, row_of


def _medians(rows: Array, values: Array) -> tuple[Array, Array]:
    """Several files may give a run a value of the same series. They are rounds, and their median counts."""
    if len(np.unique(rows)) == len(rows):
        return rows, values
    rounds = defaultdict(list)
    for row, value in zip(rows.tolist(), values.tolist(), strict=True):
        rounds[row].append(value)
    return np.array(list(rounds)), np.array([statistics.median(some) for some in rounds.values()])

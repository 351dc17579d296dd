"""Arranges a table's runs into points, and those into a timeline for each device."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench_ci.model.results import LONG_AGO
from bench_ci.model.run_table import Column, RunTable
from bench_ci.model.timeline import PROBES, Point, State, Timeline
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.ordering import agreed_order

Array = NDArray[Any]
ONE_NIGHT = timedelta(hours=12)
MOST_CELLS = 100_000_000


def in_order(run_table: RunTable) -> list[int]:
    """By time, and where that does not tell, as they were read."""
    runs = run_table.runs.items
    times = [run.time or LONG_AGO for run in runs]
    is_tied = len({(run.device.id, run.time) for run in runs}) < len(runs)
    return sorted(_as_listed(run_table, times) if is_tied else range(len(runs)), key=times.__getitem__)


def _as_listed(run_table: RunTable, times: list[datetime]) -> Iterable[int]:
    """An order that each series' rows agree with, since the first in a file may lack some of the runs."""
    runs = np.asarray(run_table.values.runs).astype(np.int64)
    ties: dict[tuple[str, datetime | None], int] = {}
    tie_of = np.array([ties.setdefault((run.device.id, run.time), len(ties)) for run in run_table.runs.items])
    series = np.asarray(run_table.values.keys).astype(np.int64) * len(ties) + tie_of[runs]
    order = np.argsort(series, kind="stable")
    series, runs = series[order], runs[order]
    pairs = np.unique((runs[:-1] * len(times) + runs[1:])[(series[:-1] == series[1:]) & (runs[:-1] != runs[1:])])
    return agreed_order(len(times), (divmod(pair, len(times)) for pair in pairs.tolist()))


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
    for number in chosen:
        device = runs[number].device.id
        groups[device, runs[number].runner if runners[device] > 1 else ""].append(number)
    built = ((_Builder(run_table, groups[key], last), key[1]) for key in sorted(groups))
    found = [replace(builder.timeline(), runner=runner) for builder, runner in built if len(builder.cases)]
    sharded = [one for one in found if any(point.sharded for point in one.points)]
    for one, other in itertools.permutations(sharded, 2):
        _mark_elsewhere(one, other)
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


class _Builder:
    def __init__(self, run_table: RunTable, numbers: list[int], last: frozenset[int]) -> None:
        self.run_table, self.runs = run_table, [run_table.runs.items[number] for number in numbers]
        self.place = np.full(len(run_table.runs.items), -1, np.int32)
        self.place[numbers] = np.arange(len(numbers))
        runs, cases, self.found = self._ours(run_table.states)
        self.cases = np.flatnonzero(np.bincount(cases))
        self.case_row = np.zeros(len(run_table.cases.items), np.int32)
        self.case_row[self.cases] = np.arange(len(self.cases))
        self.state_runs, self.state_rows = runs, self.case_row[cases]
        self.groups_of = self._group_runs([number in last for number in numbers])
        self.repeats: tuple[Array, Array] | None = None
        if len(set(self.groups_of.tolist())) < len(self.runs) and len(self.cases):
            self._split_repeats()

    def _ours(self, column: Column) -> tuple[Array, Array, Array]:
        runs = self.place[np.asarray(column.runs)]
        ours = runs >= 0
        return runs[ours], np.asarray(column.keys)[ours], np.asarray(column.found)[ours]

    def _group_runs(self, is_last: list[bool]) -> Array:
        """For each run, the first run of its commit that came shortly before it."""
        first: dict[str | None, int] = {}
        found = []
        for place, run in enumerate(self.runs):
            key = None if is_last[place] else run.revision.commit
            began = self.runs[first.setdefault(key, place)].time
            if key is not None and (run.time or LONG_AGO) - (began or LONG_AGO) > ONE_NIGHT:
                first[key] = place
            found.append(first[key])
        return np.array(found, np.int64)

    def _split_repeats(self) -> None:
        """Shards of one group are one point, but a case that is measured again in it begins another."""
        pairs = np.unique(self._pair(self.state_runs, self.state_rows))
        rows, runs = np.divmod(pairs, len(self.runs))
        groups = rows * len(self.runs) + self.groups_of[runs]
        order = np.argsort(groups, kind="stable")
        repeat = np.empty_like(order)
        repeat[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        _, points = np.unique(self.groups_of[runs] * len(self.runs) + repeat, return_inverse=True)
        began = np.full(points.max() + 1, len(self.runs))
        np.minimum.at(began, points, runs)
        self.repeats = pairs, np.argsort(np.argsort(began, kind="stable"))[points]

    def _pair(self, runs: Array, rows: Array) -> Array:
        return np.asarray(rows.astype(np.int64) * len(self.runs) + runs)

    def _point(self, runs: Array, rows: Array) -> Array:
        if self.repeats is None:
            return runs
        pairs, points = self.repeats
        return np.asarray(points[np.searchsorted(pairs, self._pair(runs, rows))])

    def _points(self) -> list[Point]:
        if self.repeats is None:
            return [Point(run.revision.commit, run.time, run.software, run.sharded) for run in self.runs]
        pairs, columns = self.repeats
        points: dict[int, Point] = {}
        for key in np.unique(columns * len(self.runs) + pairs % len(self.runs)).tolist():
            column, run = key // len(self.runs), self.runs[key % len(self.runs)]
            points.setdefault(column, Point(run.revision.commit, run.time, {}, run.sharded)).software |= run.software
        return list(points.values())

    def timeline(self) -> Timeline:
        run_table, points = self.run_table, self._points()
        runs, keys, found = self._ours(run_table.values)
        numbers = np.flatnonzero(np.bincount(keys))
        if max(len(numbers), len(self.cases)) * len(points) > MOST_CELLS:
            raise InputError(
                f"{self.runs[0].device.id} has {len(numbers):,} series over {len(points):,} nights, beyond the limit "
                f"of {MOST_CELLS:,} values; rows of one night must have the same commit"
            )
        states = np.zeros((len(self.cases), len(points)), np.uint8)
        np.maximum.at(states, (self.state_rows, self._point(self.state_runs, self.state_rows)), self.found)
        series = [run_table.series.items[number] for number in numbers.tolist()]
        series = [replace(one, case=int(self.case_row[one.case])) for one in series]
        case_of = np.array([one.case for one in series], np.int32)
        row_of = np.zeros(len(run_table.series.items), np.int32)
        row_of[numbers] = np.arange(len(numbers))
        rows = row_of[keys]
        values = _medians((len(series), len(points)), rows, self._point(runs, case_of[rows]), found)
        runs, keys, found = self._ours(run_table.targets)
        order = np.argsort(runs, kind="stable")
        for row, target in dict(zip(row_of[keys[order]].tolist(), found[order].tolist(), strict=True)).items():
            series[row].target = target
        cases = [run_table.cases.items[number] for number in self.cases.tolist()]
        every_id = list(run_table.cases.numbers)
        ids = [str(every_id[number]) for number in self.cases.tolist()]
        commands = {name: command for run in self.runs for name, command in run.reruns.items()}
        reruns = [commands.get(name, "") for name in ids]
        timeline = Timeline(
            self.runs[0].device,
            points,
            cases,
            ids,
            reruns,
            series,
            values,
            states,
            self._reasons(),
            self._probes(states),
        )
        values[~timeline.ran[case_of]] = np.nan
        return timeline

    def _reasons(self) -> dict[tuple[int, int], str]:
        ours = {key: reason for key, reason in self.run_table.reasons.items() if self.place[key[0]] >= 0}
        runs, cases = np.array(list(ours), np.int64).reshape(-1, 2).T
        rows = self.case_row[cases]
        cells = zip(rows.tolist(), self._point(self.place[runs], rows).tolist(), strict=True)
        return dict(zip(cells, ours.values(), strict=True))

    def _probes(self, states: Array) -> NDArray[np.float32] | None:
        columns = [self._ours(self.run_table.probes[name]) for name in PROBES]
        if not any(len(runs) for runs, _, _ in columns):
            return None
        probes = np.full((*states.shape, len(PROBES)), np.nan, np.float32)
        for layer, (runs, cases, found) in enumerate(columns):
            rows = self.case_row[cases]
            probes[rows, self._point(runs, rows), layer] = found
        return probes


def _medians(shape: tuple[int, int], rows: Array, columns: Array, found: Array) -> NDArray[np.float64]:
    """The values as a table. Several in one cell are rounds, and their median counts."""
    table = np.full(shape, np.nan)
    table[rows, columns] = found
    if np.count_nonzero(table == table) < len(found):
        cells = rows.astype(np.int64) * shape[1] + columns
        ordered = found[np.lexsort((found, cells))]
        distinct, counts = np.unique(cells, return_counts=True)
        first = np.cumsum(counts) - counts
        table.flat[distinct] = ordered[first + (counts - 1) // 2] / 2 + ordered[first + counts // 2] / 2
    return table

"""Takes out of each series what the machine did to a whole run, and puts it back once that proves lasting.

So a slow point is no noise in any series, and a slowdown of everything is still found in each.
"""

from dataclasses import dataclass

import numpy as np

from bench_ci.stats.change_points import SEGMENT_POINTS, ChangePoint, Scan
from bench_ci.stats.noise import Flags, Floats, Ints, median, middle

FEWEST_CASES = 8
_BASE_POINTS = 9
_ROWS_AT_ONCE = 2048
# Half the usual threshold, since any lasting movement below it stays hidden from the series that share it.
_SMALLEST = 0.015


@dataclass
class Movement:
    by_point: Floats
    lasting: list[tuple[int, int, float]]
    """The point of each lasting step, the point on which it was found, and its size."""


def common_level(values: Floats, fewest: int) -> Floats:
    """For each point, how far the typical row lies from its own recent level. A step in a few rows does not move it."""
    level = np.zeros(values.shape[1])
    recent = np.full((len(values), _BASE_POINTS), np.nan, np.float32)
    for point, latest in enumerate(values.T.astype(np.float32)):
        moved = latest - median(recent)
        if len(moved := moved[moved == moved]) >= fewest:
            level[point] = median(moved)
        elif point:
            level[point] = middle(level[max(point - _BASE_POINTS, 0) : point])
        recent[:, point % _BASE_POINTS] = latest - level[point]
    return level


def movement(one_for_each_case: Floats, probes: Floats | None, rate: float) -> Movement | None:
    """What the cases have in common, or where they are too few to tell, what the probes have."""
    machine = None
    if probes is not None:
        machine = _with_steps(common_level(probes.transpose(0, 2, 1).reshape(-1, probes.shape[1]), 1), None, rate)
    if len(one_for_each_case) < FEWEST_CASES:
        return machine
    return _with_steps(common_level(one_for_each_case, FEWEST_CASES), machine, rate)


def _with_steps(level: Floats, machine: Movement | None, rate: float) -> Movement:
    lasting = []
    for change_point, point in find_change_points(level[None], np.array([_SMALLEST]), rate, machine, np.array([True])):
        before = level[max(change_point.since, change_point.onset - SEGMENT_POINTS) : change_point.onset]
        lasting.append(
            (change_point.onset, point, middle(level[change_point.onset : change_point.raised + 1]) - middle(before))
        )
    return Movement(level, lasting)


def find_change_points(
    values: Floats, smallest: Floats, rate: float, shared: Movement | None, timed: Flags
) -> list[tuple[ChangePoint, int]]:
    """Each with the point at which it was found. `values` has a column for each point, with NaN in the gaps."""
    found = []
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        for change_point, point in _scan(values[rows], smallest[rows], rate, shared, timed[rows]):
            change_point.row += first
            found.append((change_point, point))
    return found


def _scan(
    values: Floats, smallest: Floats, rate: float, shared: Movement | None, timed: Flags
) -> list[tuple[ChangePoint, int]]:
    present = values == values
    points = np.argsort(~present, axis=1, kind="stable")[:, : max(present.sum(axis=1).max(), 1)]
    common = shared.by_point[points] * timed[:, None] if shared else None
    scan = Scan(np.take_along_axis(values, points, axis=1), smallest, rate, common)
    found: list[tuple[ChangePoint, int]] = []

    def before(point: int) -> Ints:
        return np.asarray(present[:, :point].sum(axis=1))

    def read_until(point: int, earliest: int) -> None:
        scan.advance(before(point))
        found.extend((one, max(int(points[one.row, one.raised]), earliest)) for one in scan.change_points[len(found) :])

    learnt = 0
    for onset, point, size in shared.lasting if shared else ():
        read_until(point, learnt)
        scan.keep(size * timed, before(onset), before(point + 1))
        learnt = point
    read_until(values.shape[1], learnt)
    return found

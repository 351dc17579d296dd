"""Takes out of each series what the machine did to a whole run, and puts it back once that proves lasting.

So a slow night is no noise in any series, and a slowdown of everything is still found in each.
"""

from dataclasses import dataclass

import numpy as np

from bench_ci.gate.history.noise import Flags, Floats, Ints, median, middle
from bench_ci.gate.history.scan import LEVEL_NIGHTS, Scan, Shift

FEWEST_CASES = 8
_BASE_NIGHTS = 9
_ROWS_AT_ONCE = 2048
# Half the usual threshold, since any lasting movement below it stays hidden from the series that share it.
_SMALLEST = 0.015


@dataclass
class Movement:
    by_night: Floats
    lasting: list[tuple[int, int, float]]
    """The night of each lasting step, the night on which it was found, and its size."""


def common_level(values: Floats, fewest: int) -> Floats:
    """For each night, how far the typical row lies from its own recent level. A step in a few rows does not move it."""
    level = np.zeros(values.shape[1])
    recent = np.full((len(values), _BASE_NIGHTS), np.nan, np.float32)
    for night, tonight in enumerate(values.T.astype(np.float32)):
        moved = tonight - median(recent)
        if len(moved := moved[moved == moved]) >= fewest:
            level[night] = median(moved)
        elif night:
            level[night] = middle(level[max(night - _BASE_NIGHTS, 0) : night])
        recent[:, night % _BASE_NIGHTS] = tonight - level[night]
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
    for shift, night in find_shifts(level[None], np.array([_SMALLEST]), rate, machine, np.array([True])):
        before = level[max(shift.since, shift.onset - LEVEL_NIGHTS) : shift.onset]
        lasting.append((shift.onset, night, middle(level[shift.onset : shift.raised + 1]) - middle(before)))
    return Movement(level, lasting)


def find_shifts(
    values: Floats, smallest: Floats, rate: float, shared: Movement | None, timed: Flags
) -> list[tuple[Shift, int]]:
    """Each shift with the night on which it was found. `values` has a column for each night, with NaN in the gaps."""
    found = []
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        for shift, night in _scan(values[rows], smallest[rows], rate, shared, timed[rows]):
            shift.row += first
            found.append((shift, night))
    return found


def _scan(
    values: Floats, smallest: Floats, rate: float, shared: Movement | None, timed: Flags
) -> list[tuple[Shift, int]]:
    present = values == values
    nights = np.argsort(~present, axis=1, kind="stable")[:, : max(present.sum(axis=1).max(), 1)]
    common = shared.by_night[nights] * timed[:, None] if shared else None
    scan = Scan(np.take_along_axis(values, nights, axis=1), smallest, rate, common)
    found: list[tuple[Shift, int]] = []

    def before(night: int) -> Ints:
        return np.asarray(present[:, :night].sum(axis=1))

    def read_until(night: int, earliest: int) -> None:
        scan.advance(before(night))
        found.extend((one, max(int(nights[one.row, one.raised]), earliest)) for one in scan.shifts[len(found) :])

    learnt = 0
    for onset, night, size in shared.lasting if shared else ():
        read_until(night, learnt)
        scan.keep(size * timed, before(onset), before(night + 1))
        learnt = night
    read_until(values.shape[1], learnt)
    return found

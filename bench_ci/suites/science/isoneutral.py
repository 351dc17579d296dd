"""The diagonal of the small-slope isoneutral diffusion tensor, from triads on a staggered grid.

Fields are [east, north, up]. A triad is a cell with one horizontal and one vertical neighbour, and gives one
estimate of the slope of the neutral surface. Each face of a cell takes the mean of the four triads that cross it.
"""

import torch
from torch import Tensor
from torch.nn import functional

CELL_WIDTH, CELL_HEIGHT = 1e4, 20.0
CRITICAL_SLOPE, TAPER_WIDTH = 1e-3, 1e-3
LEAST_STRATIFICATION = 1e-9
# Density is linear in salinity and quadratic in temperature, as a share of its mean.
EXPANSION, CABBELING, CONTRACTION = 1.7e-4, 1e-5, 7.8e-4

_BEFORE, _AFTER, _ALL = slice(None, -1), slice(1, None), slice(None)


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[_ALL] * axis, part)


def _gradient(field: Tensor, wet: Tensor, axis: int, spacing: float) -> Tensor:
    """On the faces between cells. Nothing passes through land."""
    before, after = _along(axis, _BEFORE), _along(axis, _AFTER)
    return (field[after] - field[before]) * wet[after] * wet[before] / spacing


def _onto_cells(to_before: Tensor, to_after: Tensor, axis: int) -> Tensor:
    """Each face gives one value to the cell before it, and one to the cell after it.

    Adding each triad into a slice instead nests the masks so deeply that Inductor compiles for minutes.
    """
    later_axes = (0, 0) * (2 - axis)
    return functional.pad(to_before, (*later_axes, 0, 1)) + functional.pad(to_after, (*later_axes, 1, 0))


def diffusion_tensor(temperature: Tensor, salinity: Tensor, diffusivity: Tensor, wet: Tensor) -> list[Tensor]:
    """K11, K22 and K33, on each cell's east, north and top face. The last face of an axis is a wall."""
    tensor = [torch.zeros_like(temperature) for _ in range(3)]
    expansion = EXPANSION + CABBELING * temperature
    warming_up, salting_up = (_gradient(field, wet, 2, CELL_HEIGHT) for field in (temperature, salinity))
    vertical = []
    for axis in (0, 1):
        warming, salting = (_gradient(field, wet, axis, CELL_WIDTH) for field in (temperature, salinity))
        near, far = _along(axis, _BEFORE), _along(axis, _AFTER)
        open_faces = wet[near] * wet[far]
        shares, tilted = [], []  # near and below, near and above, far and below, far and above
        for column in (near, far):
            open_tops = wet[column][..., :-1] * wet[column][..., 1:]
            for level in (_along(2, _BEFORE), _along(2, _AFTER)):
                corner = expansion[column][level]
                sideways = CONTRACTION * salting[level] - corner * warming[level]
                upward = CONTRACTION * salting_up[column] - corner * warming_up[column]
                slope = -sideways / upward.clamp(max=-LEAST_STRATIFICATION)
                taper = (1 + torch.tanh((CRITICAL_SLOPE - slope.abs()) / TAPER_WIDTH)) / 2
                shares.append(diffusivity[column][level] * taper * open_faces[level] * open_tops / 4)
                tilted.append(shares[-1] * slope.square())
        tensor[axis][near] = _onto_cells(shares[0] + shares[2], shares[1] + shares[3], 2)
        vertical.append(_onto_cells(tilted[0] + tilted[1], tilted[2] + tilted[3], axis))
    tensor[2][..., :-1] = vertical[0] + vertical[1]
    return tensor

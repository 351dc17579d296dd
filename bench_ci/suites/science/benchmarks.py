"""The batch size is the number of points. At 1, the time is nearly all the overhead of a call."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench_ci import Workload, benchmark
from bench_ci.suites._memory import require_room
from bench_ci.suites._models import other_batches
from bench_ci.suites.science import isoneutral, seawater

SMALL_GRID, FULL_GRID = 2**14, 2**20
DISTANCES = 1000
SIGMA, EPSILON = 0.5, 1.0
WET_SHARE = 0.8
# Differences of neighbouring values, and coefficients of 1e-9, mean nothing in 16 bits.
WIDE = ("float32", "float64")


def pair_energy(distance: Tensor) -> Tensor:
    """The 12-6 potential."""
    attraction = (SIGMA / distance) ** 6
    return 4 * EPSILON * (attraction.square() - attraction)


@benchmark
def lennard_jones(ctx: Any) -> Workload:
    """A small network that learns the potential."""
    layers: list[nn.Module] = []
    for widths in itertools.pairwise((1, 16, 16, 16, 16, 1)):
        layers += [nn.Linear(*widths), nn.Tanh()]

    def distances(count: int) -> Tensor:
        return torch.linspace(SIGMA, 2 * SIGMA, count)[:, None]

    count = ctx.batch_size or DISTANCES
    counts = [count, *other_batches(count)]
    energies = {one: pair_energy(distances(one)).to(ctx.device) for one in counts}
    return Workload(
        nn.Sequential(*layers[:-1]),
        args=(distances(count),),
        inputs=[(distances(other),) for other in counts[1:]],
        loss=lambda predicted: functional.mse_loss(predicted.float(), energies[len(predicted)]),
    )


def _grids(ctx: Any, least: int) -> list[tuple[int, ...]]:
    """An ocean is eight times as wide as it is deep. The second grid is for dynamic shapes."""
    points = ctx.batch_size or (FULL_GRID if ctx.size == "full" else SMALL_GRID)
    require_room(ctx, f"a grid of {points:,} points", 8 * points * ctx.dtype.itemsize, built_on_host=True)
    side = points ** (1 / 3)
    east, north, up = (max(math.ceil(side * stretch), least) for stretch in (2, 2, 1 / 4))
    return [(east, north, up), (east + 1, north + 1, up)]


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


@benchmark(dtypes=WIDE, modes=["inference", "backward"])
def equation_of_state(ctx: Any) -> Workload:
    first, *others = (
        (_uniform(30, 38, *grid), _uniform(-2, 30, *grid), torch.linspace(1000, 0, grid[2])) for grid in _grids(ctx, 1)
    )
    return Workload(seawater.density, args=first, inputs=others)


def _ocean(grid: tuple[int, ...]) -> tuple[Tensor, ...]:
    """Stably layered, with enough noise that slopes lie on both sides of the critical one."""
    temperature = 2 + 0.5 * torch.arange(grid[2]) + _uniform(-0.2, 0.2, *grid)
    return temperature, _uniform(34.99, 35.01, *grid), _uniform(500, 1500, *grid), torch.rand(grid) < WET_SHARE


@benchmark(dtypes=WIDE, modes=["inference"])
def isoneutral_mixing(ctx: Any) -> Workload:
    first, *others = map(_ocean, _grids(ctx, 2))
    return Workload(isoneutral.diffusion_tensor, args=first, inputs=others)

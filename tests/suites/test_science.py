import pytest
import torch

from bench_ci.suites.science import benchmarks, isoneutral, seawater


def doubles(*values):
    return [torch.tensor(value, dtype=torch.float64) for value in values]


@pytest.mark.parametrize(
    ("salinity", "temperature", "decibars", "expected"),
    [(0, 5, 0, 999.96675), (35, 5, 0, 1027.67547), (0, 25, 10000, 1037.90204), (35, 25, 10000, 1062.53817)],
)
def test_density_gives_the_check_values_of_the_standard(salinity, temperature, decibars, expected):
    assert float(seawater.density(*doubles(salinity, temperature, decibars))[0]) == pytest.approx(expected, abs=1e-5)


def test_the_slope_of_density_is_its_derivative():
    salinity, temperature, pressure = doubles([0.5, 35, 38], [-2, 10, 30], [0, 500, 9000])
    density, slope = seawater.density(salinity, temperature.requires_grad_(), pressure)
    torch.testing.assert_close(slope, torch.autograd.grad(density.sum(), temperature)[0])


def test_the_potential_is_zero_at_sigma_and_has_its_well():
    at_sigma, at_well = doubles(benchmarks.SIGMA, 2 ** (1 / 6) * benchmarks.SIGMA)
    assert float(benchmarks.pair_energy(at_sigma)) == 0
    assert float(benchmarks.pair_energy(at_well)) == pytest.approx(-benchmarks.EPSILON)


def tilted_ocean(east_slope, north_slope):
    east, north, up = torch.meshgrid(*[torch.arange(5, dtype=torch.float64)] * 3, indexing="ij")
    height = up * isoneutral.CELL_HEIGHT - (east * east_slope + north * north_slope) * isoneutral.CELL_WIDTH
    return 10 + 0.02 * height, torch.full_like(up, 35), torch.full_like(up, 1000), torch.ones_like(up, dtype=torch.bool)


def test_plane_neutral_surfaces_give_the_small_slope_tensor():
    slopes = torch.tensor([4e-4, -1.5e-3], dtype=torch.float64)
    tapered = 1000 * (1 + torch.tanh((isoneutral.CRITICAL_SLOPE - slopes.abs()) / isoneutral.TAPER_WIDTH)) / 2
    inside = torch.stack([part[2, 2, 2] for part in isoneutral.diffusion_tensor(*tilted_ocean(*slopes))])
    torch.testing.assert_close(inside, torch.cat([tapered, (tapered * slopes**2).sum(0, keepdim=True)]))


def test_nothing_mixes_through_land():
    *fields, wet = tilted_ocean(4e-4, 4e-4)
    wet[2, 2, 2] = False
    east, north, top = isoneutral.diffusion_tensor(*fields, wet)
    assert not any(faces.any() for faces in (east[1:3, 2, 2], north[2, 1:3, 2], top[2, 2, 1:3]))
    assert east[0, 0, 2] > 0


@pytest.mark.parametrize(
    ("changes", "grid"), [({"size": "full"}, (204, 204, 26)), ({"size": "full", "batch_size": 1}, (2, 2, 2))]
)
def test_the_batch_size_sets_the_grid(context, changes, grid):
    assert benchmarks.isoneutral_mixing(context(**changes)).args[0].shape == grid

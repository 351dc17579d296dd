"""The density of seawater by EOS-80 (UNESCO Technical Papers in Marine Science 44, 1983)."""

from collections.abc import Sequence

from torch import Tensor

Series = dict[float, tuple[float, ...]]
"""For each power of salinity, the coefficients of a polynomial in temperature, from the constant up."""

_SURFACE_DENSITY: Series = {
    0: (999.842594, 6.793952e-2, -9.095290e-3, 1.001685e-4, -1.120083e-6, 6.536332e-9),
    1: (8.24493e-1, -4.0899e-3, 7.6438e-5, -8.2467e-7, 5.3875e-9),
    1.5: (-5.72466e-3, 1.0227e-4, -1.6546e-6),
    2: (4.8314e-4,),
}
# The secant bulk modulus, for each power of the pressure in bars.
_MODULUS: tuple[Series, ...] = (
    {
        0: (19652.21, 148.4206, -2.327105, 1.360477e-2, -5.155288e-5),
        1: (54.6746, -0.603459, 1.09987e-2, -6.1670e-5),
        1.5: (7.944e-2, 1.6483e-2, -5.3009e-4),
    },
    {0: (3.239908, 1.43713e-3, 1.16092e-4, -5.77905e-7), 1: (2.2838e-3, -1.0981e-5, -1.6078e-6), 1.5: (1.91075e-4,)},
    {0: (8.50935e-5, -6.12293e-6, 5.2787e-8), 1: (-9.9348e-7, 2.0816e-8, 9.1697e-10)},
)


def _horner(coefficients: Sequence[Tensor | float], x: Tensor) -> Tensor | float:
    total = coefficients[-1] if coefficients else 0.0
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _with_slope(series: Series, powers: dict[float, Tensor], temperature: Tensor) -> tuple[Tensor, Tensor]:
    """The value of a series, and its derivative by temperature."""
    values, slopes = [], []
    for power, coefficients in series.items():
        derived = [degree * coefficient for degree, coefficient in enumerate(coefficients)][1:]
        values.append(powers[power] * _horner(coefficients, temperature))
        slopes.append(powers[power] * _horner(derived, temperature))
    return sum(values[1:], values[0]), sum(slopes[1:], slopes[0])


def density(salinity: Tensor, temperature: Tensor, pressure: Tensor) -> tuple[Tensor, Tensor]:
    """In kg/m³, and its derivative by temperature, from practical salinity, °C and decibars."""
    powers = {0: salinity.new_ones(()), 1: salinity, 1.5: salinity * salinity.sqrt(), 2: salinity * salinity}
    bars = pressure / 10
    surface, surface_slope = _with_slope(_SURFACE_DENSITY, powers, temperature)
    terms = [_with_slope(series, powers, temperature) for series in _MODULUS]
    modulus, modulus_slope = (_horner([term[part] for term in terms], bars) for part in (0, 1))
    compression = modulus / (modulus - bars)
    return surface * compression, surface_slope * compression - surface * bars * modulus_slope / (modulus - bars) ** 2

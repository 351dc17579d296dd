"""Units and their directions, and quantities as people type them."""

import math
import re

from bench_ci.model.metrics import STANDARD, Better
from bench_ci.util.errors import InputError, suggestion

_BYTES = {"B": 1.0, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30}
_FAMILIES: list[tuple[Better | None, dict[str, float]]] = [
    ("lower", {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}),
    ("lower", _BYTES),
    ("higher", {f"{name}/s": size for name, size in _BYTES.items()}),
    ("higher", {"tokens/s": 1.0, "tok/s": 1.0}),
    ("higher", {f"{name}/{time}": 1.0 for name in ("ops", "op", "iter", "it", "calls") for time in ("s", "sec")}),
    (None, {"ratio": 1.0, "x": 1.0, "%": 0.01}),
    (None, {"count": 1.0}),
]
_UNITS = {name.lower(): (family, size) for family, (_, sizes) in enumerate(_FAMILIES) for name, size in sizes.items()}


def convert(value: float, unit: str, to: str) -> float:
    if unit == to:
        return value
    source, wanted = _UNITS.get(unit.lower()), _UNITS.get(to.lower())
    if source is None or wanted is None or source[0] != wanted[0]:
        hint = f"; {suggestion(unit, _FAMILIES[wanted[0]][1])}" if wanted else ""
        raise InputError(f"cannot convert '{unit}' to '{to}'{hint}")
    return value * source[1] / wanted[1]


def direction(metric: str, unit: str) -> Better | None:
    """Which way is better, from the metric or else the unit; None when neither tells."""
    if metric in STANDARD:
        return STANDARD[metric].better
    if unit.lower() in _UNITS:
        return _FAMILIES[_UNITS[unit.lower()][0]][0]
    return "higher" if re.search(r"/\s*(s|sec|second)$", unit.lower()) else None


def readable(value: float, unit: str) -> tuple[float, str]:
    """The same quantity, in the unit that a person would pick for it."""
    for smaller in {"s": ("s", "ms", "µs", "ns"), "B": ("GB", "MB", "kB", "B")}.get(unit, ()):
        if abs(scaled := convert(value, unit, smaller)) >= 1:
            return scaled, smaller
    return (value * 1e9, "ns") if unit == "s" and value else (value, unit)


def show(value: float, unit: str) -> str:
    value, unit = readable(value, unit)
    digits = f"{value:,.0f}" if abs(value) >= 100 or unit == "count" else f"{value:#.3g}"
    return digits + {"x": "x", "ratio": "", "count": "", "": ""}.get(unit, f" {unit}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def parse_percent(text: object) -> float:
    """'5%' as 0.05. The sign is required, since a bare 0.5 could mean 50% or 0.5%."""
    found = re.fullmatch(r"\s*(\d{1,6}(?:[.,]\d+)?|\.\d+)\s*%\s*", str(text))
    if not found or re.fullmatch(r"[1-9]\d*,\d{3}", found[1]):
        raise InputError(f"'{text}' is not a percentage; write it like 5%")
    return float(found[1].replace(",", ".")) / 100


def parse_duration(text: object) -> float:
    """'90s', '10m' or '1h30m' as seconds; a bare number is seconds."""
    part = r"(\d+(?:\.\d+)?)\s*(ms|s|min|m|h|$)\s*"
    spelled = str(text).strip().lower()
    seconds = 0.0
    if len(spelled) < 40 and re.fullmatch(f"(?:{part})+", spelled):
        units = {"m": "min", "": "s"}
        seconds = sum(convert(float(count), units.get(unit, unit), "s") for count, unit in re.findall(part, spelled))
    if not 0 < seconds < math.inf:
        raise InputError(f"'{text}' is not a duration; write it like 90s, 10m or 1h")
    return seconds


def parse_memory(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MG]i?B)", text)
    if not found or not float(found[1]):
        raise InputError(f"--memory: '{text}' is not an amount of memory; write it like 500MB or 16GB")
    return convert(float(found[1]), found[2], "B")

"""What an imported metric is called here, its unit, and which way is better."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from bench_ci.model.metrics import STANDARD, Better
from bench_ci.model.units import convert, direction
from bench_ci.util.errors import InputError

_BASE_UNITS = ("s", "B", "GB/s", "tokens/s")
_SPELLINGS = {
    "s": "sec second",
    "ms": "msec millisecond milli",
    "us": "usec microsecond micro",
    "ns": "nsec nanosecond nano",
    "min": "min minute",
    "h": "hr hour",
    "B": "byte",
    "kB": "kilobyte",
    "MB": "megabyte",
    "GB": "gigabyte",
    "%": "percent pct",
    "tokens": "token",
    "x": "\u00d7 time",
}
_SYMBOLS = {word + end: symbol for symbol, words in _SPELLINGS.items() for word in words.split() for end in ("", "s")}
_METRICS_OF_UNITS = {"s": "latency", "B": "memory", "tokens/s": "token_per_sec"}
_RATE_WORDS = re.compile(r"throughput|speedup|bandwidth")
_HIGHER = re.compile(r"flops|_per_s(ec(ond)?)?_|_([qtfr]ps|accuracy|compression_ratio)_")
_LOWER = re.compile(r"_(latency|time|duration|memory|mem|instructions?|cycles|allocs|allocations|loss|errors?|breaks)_")
_TIMING = re.compile(r"latency|throughput|^((real|wall|elapsed|run|exec|execution)_?)?time$")


class Meaning(NamedTuple):
    metric: str
    unit: str
    scale: float
    """From the file's unit to `unit`."""
    better: Better

    def scaled(self, value: float) -> float:
        # Rounding keeps 1.05 ms and 0.00105 s the same number.
        return value if self.scale == 1 else float(f"{value * self.scale:.15g}")


class NoDirection(InputError):
    """Neither the metric nor its unit tells which way is better."""


def _symbol(unit: str) -> str:
    """'Megabytes' as MB, and 'ns/op' as ns."""
    if re.fullmatch(r"[KMGT]i?b(/[sS](ec)?)?", unit):
        raise InputError(f"the unit '{unit}' could mean bits or bytes; write bytes with a capital B")
    parts = re.split(r"/| per ", re.sub(r"(?i)(/| per )(iter|iteration|it|op|call|loop)$", "", unit))
    return "/".join(_SYMBOLS.get(part.strip().lower(), part.strip()) for part in parts)


def _base_unit(unit: str) -> str | None:
    """The unit that all times, sizes or rates of this kind are kept in."""
    symbol = _symbol(unit)
    for base in _BASE_UNITS:
        with suppress(InputError):
            convert(1, symbol, base)
            return base
    return None


def split_unit(label: str) -> tuple[str, str]:
    """'latency(ms)' as its metric and unit."""
    name, bracket, unit = label.removesuffix(")").rpartition("(")
    if bracket and name and label.endswith(")") and (direction_of_unit(unit) or unit in ("%", "x", "ratio", "count")):
        return name.strip(), unit
    return label, ""


def needs_unit(metric: str) -> bool:
    return _fold(metric) in STANDARD and STANDARD[_fold(metric)].unit in ("s", "B", "GB/s")


def _fold(metric: str) -> str:
    return re.sub(r"[\W_]+", "_", metric.lower())


def _direction_in_name(metric: str) -> Better | None:
    words = f"_{_fold(metric)}_"
    if _RATE_WORDS.search(words):
        return "higher"
    higher, lower = bool(_HIGHER.search(words)), bool(_LOWER.search(words))
    return None if higher == lower else "higher" if higher else "lower"


def direction_of_unit(unit: str) -> Better | None:
    symbol = _symbol(unit)
    if re.search(r"(?i)/(ns|[uµμ]s|ms|min|h)$|^[kmg]?hz$", symbol):
        return "higher"
    return direction("", symbol) or _direction_in_name(symbol)


def metric_name(text: str) -> str:
    """Common words are one metric in any letter case. A name such as TTFT keeps its own."""
    return _fold(text) if _fold(text) in STANDARD else text.lower() if _direction_in_name(text) else text


@lru_cache(maxsize=4096)
def meaning(metric: str, unit: str, better: Better | None = None) -> Meaning:
    """`better` is the direction that the file itself gives."""
    if not metric:
        raise InputError("the metric has no name")
    if known := STANDARD.get(name := _fold(metric)):
        if not unit and needs_unit(name):
            raise InputError(f"{name} needs a unit, such as {known.unit}")
        if better not in (None, known.better):
            raise InputError(f"{known.better} is better for {name}, but the file says {better}")
        return Meaning(name, known.unit, convert(1.0, _symbol(unit) or known.unit, known.unit), known.better)
    base, metric = _base_unit(unit), metric_name(metric)
    unit = unit.lower() if re.fullmatch(r"(?i)(ops?|iter|it|calls)/s(ec)?", unit) else unit
    better = better or direction_of_unit(unit) or _direction_in_name(metric)
    if better is None:
        raise NoDirection(f"cannot tell whether higher or lower is better for '{metric}' in '{unit or 'no unit'}'")
    return Meaning(metric, base or unit, convert(1.0, _symbol(unit), base) if base else 1.0, better)


def meaning_of_unit(unit: str, better: Better | None = None) -> Meaning:
    """For formats that name no metric."""
    natural = direction_of_unit(unit)
    if natural is None or better not in (None, natural):
        return meaning("value", unit, better)
    otherwise = "throughput" if natural == "higher" else "value"
    return meaning(_METRICS_OF_UNITS.get(_base_unit(unit) or "", otherwise), unit)


def stated_direction(text: str, key: str) -> Better | None:
    if text.lower() not in ("", "lower", "higher"):
        raise InputError(f"{key} is '{text:.60}'; write higher or lower")
    return None if not text else "lower" if text.lower() == "lower" else "higher"


def is_failure(value: float, meant: Meaning) -> bool:
    """Tools record a failure as 0 or -1, which nothing that ran can take or achieve."""
    if value > 0:
        return False
    rate = meant.better == "higher" and (meant.metric in STANDARD or direction_of_unit(meant.unit) == "higher")
    name = _fold(meant.metric)
    timing = (meant.unit, meant.better) == ("s", "lower") or _TIMING.search(name)
    is_spread = re.search(r"(^|_)(std|stdev|stddev|mad|iqr|jitter)(_|$)", name)
    return bool((rate or timing) and not is_spread) or (value < 0 and (name in STANDARD or meant.unit in _BASE_UNITS))

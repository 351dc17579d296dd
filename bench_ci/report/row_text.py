"""Rows in plain words, and in order of urgency."""

from bench_ci.model.units import show
from bench_ci.model.verdict import WORST_FIRST, GeometricMean, Row


def worst_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (WORST_FIRST.index(row.verdict), -abs(row.change or 0)))


def change(row: Row | GeometricMean) -> str:
    return "" if row.change is None else f"{row.change:+.1%}"


def interval(row: Row | GeometricMean) -> str:
    return "" if row.low is None or row.high is None else f"{row.low:+.1%} to {row.high:+.1%}"


def change_with_interval(row: Row | GeometricMean) -> str:
    return f"{change(row)} ({interval(row)})" if change(row) and interval(row) else change(row)


def amount(value: float | None, row: Row) -> str:
    return "" if value is None or row.metric == "accuracy" else show(value, row.unit)


def describe(row: Row) -> str:
    numbers = " ".join(filter(None, (amount(row.value, row), change_with_interval(row))))
    return ": ".join(filter(None, (numbers and f"{row.metric} {numbers}", row.reason))) or row.metric

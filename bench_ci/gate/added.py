"""A comparison's verdicts on the metrics that a benchmark adds: percentiles, and the user's own."""

from collections.abc import Iterator
from typing import Protocol

from bench_ci.gate.rows import RowMaker
from bench_ci.model.metrics import METRICS, is_timing, least_threshold
from bench_ci.model.results import CaseResult, Measurement
from bench_ci.model.verdict import Row
from bench_ci.stats.paired_readings import Round, Scale, decide_readings
from bench_ci.stats.sequential import Decision


class Declared(Protocol):
    @property
    def unit(self) -> str: ...

    @property
    def better(self) -> str: ...


def redeclared(old: Declared, new: Declared | None) -> str:
    """Why the two cannot be held against each other, if that is so."""
    if new is None:
        return "is no longer reported, so it may have become worse unseen"
    if old.better != new.better:
        return f"was better when {old.better}, and is now better when {new.better}"
    return f"was in '{old.unit}', and is now in '{new.unit}'" * (old.unit != new.unit)


def compared(record: CaseResult) -> dict[str, Scale]:
    """Those that both sides report alike."""
    pairing, scales = record.pairing, {}
    assert pairing
    for new in record.added_metrics:
        old = pairing.base.measurement(new.metric)
        if old and not redeclared(old, new) and new.metric not in pairing.redeclared:
            rounds = map(Round, _readings(old), _readings(new), (one.build for one in pairing.rounds))
            scales[new.metric] = Scale(
                [one for one in rounds if one.base and one.head], new.better, is_timing(new.unit)
            )
    return scales


def _readings(measured: Measurement) -> list[list[float]]:
    return measured.samples or [[value] for value in measured.rounds]


def decisions(record: CaseResult, usual: float, error_rate: float, lucky_build: bool) -> dict[str, Decision]:
    """They share `error_rate` equally."""
    assert record.pairing
    scales, decided = compared(record), {}
    for new in (one for one in record.added_metrics if one.metric in scales):
        scale, name = scales[new.metric], new.metric
        exact = record.is_exact(new)
        threshold = record.threshold(name, usual, least_threshold(name, True), exact)
        compiled = lucky_build and scale.by_ratio
        decided[name] = decide_readings(scale, threshold, error_rate / len(scales), compiled, record.pairing.same_work)
    return decided


def other_rows(record: CaseResult, make: RowMaker) -> Iterator[Row]:
    """Of those that could not be compared."""
    pairing = record.pairing
    assert pairing
    old = {one.metric: one for one in pairing.base.measurements if one.metric not in METRICS and record.definition}
    reasons = {name: redeclared(one, record.measurement(name)) for name, one in old.items()} | pairing.redeclared
    yield from (make(name, "incomparable", reason=reason) for name, reason in reasons.items() if reason)
    for new in (one for one in record.added_metrics if one.metric not in reasons):
        yield make(new.metric, "new", value=new.value, unit=new.unit, reason="base does not report it")

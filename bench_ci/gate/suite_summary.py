"""A built-in suite in one line for each set of settings: pass rate, speedup, compile time and memory ratio."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable

from bench_ci.gate.selection import Slot
from bench_ci.model.case import DEFAULTS
from bench_ci.model.results import CaseResult
from bench_ci.model.verdict import Mean, SuiteSummary


def summarise_suites(device: str, slots: list[Slot]) -> list[SuiteSummary]:
    groups: dict[tuple[str, str], list[CaseResult | None]] = defaultdict(list)
    for slot in slots:
        suite = slot.results.suites.get(slot.case.benchmark)
        if suite and not slot.results.comparison and not (slot.record and slot.record.status == "skipped"):
            # Each model may have a batch size of its own.
            shared = [item for item in slot.case.chosen.items() if item[0] in DEFAULTS and item[0] != "batch_size"]
            groups[suite, ",".join(map("=".join, shared))].append(slot.record)
    by_case = {slot.case.id: slot.record for slot in slots if slot.record and slot.record.status == "ok"}
    return [_summary(device, *key, records, by_case) for key, records in groups.items() if len(records) > 1]


def _summary(
    device: str, suite: str, settings: str, records: list[CaseResult | None], by_case: dict[str, CaseResult]
) -> SuiteSummary:
    ran = [record for record in records if record and record.status == "ok"]
    checks = [record.accuracy.status if record.accuracy else "unchecked" for record in ran]
    # The speed of a wrong answer means nothing.
    counted = [record for record, check in zip(ran, checks, strict=True) if check != "wrong"]
    return SuiteSummary(
        device=device,
        suite=suite,
        settings=settings,
        models=len(records),
        passed=checks.count("pass"),
        unchecked=checks.count("unchecked") + checks.count("incomparable"),
        speedup=_mean(statistics.geometric_mean, (_value(record, "speedup") for record in counted)),
        compilation_time=_mean(statistics.fmean, (_value(record, "compilation_time") for record in counted)),
        memory_ratio=_mean(statistics.geometric_mean, (_memory_ratio(record, by_case) for record in counted)),
    )


def _value(record: CaseResult | None, metric: str) -> float | None:
    measured = record.measurement(metric) if record else None
    return measured.value if measured else None


def _memory_ratio(record: CaseResult, by_case: dict[str, CaseResult]) -> float | None:
    """The peak of the same case run eagerly, over this one's."""
    eager = by_case.get(record.case.eager_id)
    before, after = _value(eager, "peak_memory"), _value(record, "peak_memory")
    return before / after if before and after and eager is not record else None


def _mean(average: Callable[[list[float]], float], values: Iterable[float | None]) -> Mean | None:
    known = [value for value in values if value and value > 0]
    return Mean(average(known), len(known)) if known else None

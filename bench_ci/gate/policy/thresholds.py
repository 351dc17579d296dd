"""Where head's thresholds and percentiles ask less of a case than base's did."""

from collections.abc import Iterator

from bench_ci.model.metrics import least_threshold, percentile_name
from bench_ci.model.results import CaseResult, Comparison, PolicyChange
from bench_ci.model.thresholds import threshold_of
from bench_ci.plan.cases import Planned
from bench_ci.protocol import DEFAULT


def changes_to_thresholds(planned: Planned, record: CaseResult, rule: Comparison) -> list[PolicyChange]:
    """None of them has any effect on this comparison, which goes by base's."""
    changes = [*_raised(record, rule), *_dropped(planned)]
    return [PolicyChange(subject=planned.case.benchmark, change=change) for change in changes]


def _raised(record: CaseResult, rule: Comparison) -> Iterator[str]:
    assert record.pairing
    sides = record.pairing.base.thresholds, record.thresholds
    for name in sorted({*sides[0], *sides[1]}):
        of_compiler, measured = name == "compilation_time", record.measurement(name)
        usual, least = (0, rule.compile_threshold) if of_compiler else (rule.threshold, least_threshold(name, True))
        exact = bool(measured and record.is_exact(measured))
        old, new = (threshold_of(name, thresholds, usual, least, exact) for thresholds in sides)
        if new > old:
            which = "" if name == DEFAULT else f" for {name}"
            yield f"raises its threshold{which} from {100 * old:g}% to {100 * new:g}%"


def _dropped(planned: Planned) -> Iterator[str]:
    for percentile in sorted(set(planned.percentiles).difference(planned.own_percentiles)):
        yield f"no longer asks for {percentile_name(percentile)}"

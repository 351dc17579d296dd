"""Reads the metrics that a workload declares, from untimed calls of their own."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from bench_ci.api import Metric
from bench_ci.protocol import OwnMetric
from bench_ci.worker import building, ranks
from bench_ci.worker.awaiting import awaited
from bench_ci.worker.errors import CaseError, describe, log
from bench_ci.worker.measure.timing import Timer

_LARGEST = 1e100  # so that sums of squares stay finite


def read(timer: Timer, seed: int) -> dict[str, OwnMetric]:
    """The mean over one call of each shape."""
    step, shapes = timer.step, range(len(timer.step.shapes))
    if not ranks.anyone(step.workload.metrics is not None):
        return {}
    metrics = step.workload.metrics or (lambda _: {})
    building.seed(building.SEED + seed)
    with step.context():
        first, *others = (_of_output(metrics, timer.untimed(shape)) for shape in shapes)
    for other in others:
        if differing := first.keys() ^ other.keys():
            raise CaseError(f"gives the metric '{min(differing)}' for only some of its `inputs`")
    for name, one in first.items():
        one.value = statistics.mean(found[name].value for found in (first, *others))
    return first


def _of_output(metrics: Any, output: Any) -> dict[str, OwnMetric]:
    try:
        given = awaited(metrics(output))
    except Exception as error:
        log(error)
        raise CaseError(f"its metrics function failed: {describe(error)}") from error
    if not isinstance(given, Mapping):
        raise CaseError(f"its metrics function must return a dictionary of Metric, not {type(given).__name__}")
    for name, one in given.items():
        if not isinstance(name, str):
            raise CaseError(f"a metric's name must be a string, not {name!r}")
        if not isinstance(one, Metric):
            example = "Metric(value, unit='tokens', better='higher')"
            raise CaseError(f"the metric '{name}' must be a Metric, like {example}, not {type(one).__name__}")
    return {name: OwnMetric(_number(name, one.value), one.unit, one.better) for name, one in given.items()}


def _number(name: str, value: Any) -> float:
    if count := math.prod(shape := tuple(getattr(value, "shape", ()))) - 1:
        raise CaseError(f"the metric '{name}' has {count + 1:,} elements, in the shape {shape}; reduce it to one")
    plain = value.detach().item() if isinstance(value, Tensor) else value.item() if shape else value
    if isinstance(plain, complex) or not hasattr(type(plain), "__float__"):
        raise CaseError(f"the metric '{name}' must be a number, not {type(plain).__name__}")
    if not abs(number := float(plain)) < _LARGEST:
        raise CaseError(f"the metric '{name}' is {'NaN' if math.isnan(number) else number}")
    return number

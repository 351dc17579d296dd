"""The part of a run's results that a history needs, as plain dictionaries. It reads several times faster."""

from functools import cache
from typing import Annotated, Literal, cast

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict  # pydantic refuses typing's before Python 3.12

from bench_ci.model.device import Device
from bench_ci.model.metrics import Better
from bench_ci.model.results import Comparison, Job, Results, Revision, Shard, Threshold
from bench_ci.protocol import Scalar

Finite = Annotated[float, Field(allow_inf_nan=False)]


class CaseName(TypedDict):
    benchmark: str
    settings: dict[str, Scalar]


class _Measurement(TypedDict):
    metric: str
    value: Finite
    unit: str
    better: Better
    target: Finite | None


class _Check(TypedDict):
    status: Literal["pass", "wrong", "incomparable", "unchecked"]
    reason: str


class CaseSummary(TypedDict):
    case: CaseName
    status: Literal["ok", "error", "skipped"]
    reason: str
    measurements: list[_Measurement]
    accuracy: _Check | None
    definition: str
    former_definition: NotRequired[str]
    thresholds: NotRequired[dict[str, Threshold]]
    probes: dict[str, list[Finite]]
    known_failure: str
    meta: dict[str, str]
    work: NotRequired[str]


class RunSummary(TypedDict):
    format: Literal["bench-ci-results"]
    version: Literal[1]
    id: str
    timestamp: AwareDatetime | None
    imported_from: str
    device: Device
    revision: Revision
    job: Job
    shard: Shard
    software: dict[str, str]
    comparison: Comparison | None
    planned: list[CaseName]
    reruns: dict[str, str]
    suites: NotRequired[dict[str, str]]
    cases: list[CaseSummary]


@cache
def _adapter() -> TypeAdapter[RunSummary]:
    return TypeAdapter(RunSummary)


def read_summary(data: bytes) -> RunSummary | None:
    """None where the results need the full reader, for its defaults or for its refusal."""
    try:
        return _adapter().validate_json(data)
    except ValidationError:
        return None


def summary_of(results: Results) -> RunSummary:
    """It shares its values with the results, since copying them is slow for a long history."""
    cases = [
        vars(one)
        | {"case": vars(one.case), "accuracy": one.accuracy and vars(one.accuracy)}
        | {"measurements": list(map(vars, one.measurements))}
        for one in results.cases
    ]
    whole = {name: getattr(results, name) for name in RunSummary.__annotations__}
    return cast(RunSummary, whole | {"planned": list(map(vars, results.planned)), "cases": cases})

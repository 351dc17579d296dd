"""The results format: what one shard measured and was meant to measure. docs/reference/formats.md describes it."""

import uuid
from datetime import datetime, timezone
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field, JsonValue

from bench_ci.model.base import Record, left_out_while_unset
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import METRICS, Better, is_counted
from bench_ci.model.thresholds import threshold_of

FORMAT = "bench-ci-results"
VERSION = 1
UNMEASURED = "unmeasured"
"""The note that lists an imported case's failed or skipped metrics, which only later rows of them supersede."""
LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)
"""Where results without a time stand among others."""


def _within_the_calendar(time: datetime) -> datetime:
    try:
        time.astimezone(timezone.utc)
    except OverflowError as error:
        raise ValueError("the date is out of range") from error
    return time


Time = Annotated[AwareDatetime, AfterValidator(_within_the_calendar)]
# These bounds are far from any real value. They keep sums and ratios finite.
Amount = Annotated[float, Field(ge=-1e300, le=1e300)]
Rate = Annotated[float, Field(ge=1e-30, le=1e30)]
Threshold = Annotated[float, Field(ge=0, le=1e6)]


class Measurement(Record):
    metric: str
    value: Amount
    unit: str
    better: Better
    rounds: list[Amount] = []
    """One value for each round. These are the replicates, and `value` is their median."""
    samples: list[list[float]] = []
    """The raw readings of each round."""
    target: float | None = None
    """A target that came with the row, in the same unit. Only imported formats have one."""


class Check(Record):
    """The outcome of comparing outputs."""

    status: Literal["pass", "wrong", "incomparable", "unchecked"]
    value: float | None = None
    """The largest error as a share of the error allowed, so above 1 is wrong."""
    reason: str = ""

    @property
    def severity(self) -> int:
        return ("unchecked", "pass", "incomparable", "wrong").index(self.status)


class Outcome(Record):
    """What happened to one case in one checkout."""

    status: Literal["ok", "error", "skipped"] = "ok"
    reason: str = ""
    log: str = ""
    """The end of the worker's output, kept when the case failed."""
    measurements: list[Measurement] = []
    accuracy: Check | None = None
    notes: list[str] = []
    imported: list[str] = []
    """In a comparison, the files that this side imported from its own checkout."""
    thresholds: dict[str, Threshold] = {}
    """The benchmark's own, as this side's files give them. `model/thresholds.py` says how they apply."""

    _added = left_out_while_unset("thresholds")

    def measurement(self, metric: str) -> Measurement | None:
        return next((found for found in self.measurements if found.metric == metric), None)


class Batches(Record):
    """One side's part in one paired round, in seconds a call. The two sides' lists pair up by position."""

    short: list[Amount]
    long: list[Amount]
    """Empty in a round that did not measure the total time."""
    calls: int = 0
    """In all of the long batches together."""

    device: list[Amount] = []
    """The time for which a GPU was busy, from batches of their own."""

    _added = left_out_while_unset("calls", "device")


class PairedRound(Record):
    base: Batches
    head: Batches
    build: int = 0
    """How often both sides had been recompiled before this round."""
    brief: bool = False
    """Its long batches lasted less than a second, so they may have missed a cost that recurs."""

    _added = left_out_while_unset("brief")


class OperatorChange(Record):
    """One operator's own time and count in one call, on each side."""

    name: str
    base_seconds: float
    head_seconds: float
    base_calls: float
    head_calls: float


class Pairing(Record):
    """The base's half of a compared case."""

    base: Outcome
    rounds: list[PairedRound] = []
    outputs: Check | None = None
    """Head's outputs held against base's."""
    new: bool = False
    """Base does not have this case, and cannot run head's."""
    compiled: bool = False
    alternated: bool = False
    """The device could not hold both sides, so whole processes took turns."""
    operators: list[OperatorChange] = []
    same_work: bool = False
    """The two work profiles are equal, and nothing that the case uses has changed."""
    work_changes: list[str] = []
    """Otherwise how they differ, the most telling first."""
    same_kernels: bool = False
    """The compiler wrote the same code for both, on a device where no autotuning picks among kernels."""
    traces: list[str] = []
    """Base's and head's trace of a regressed case, relative to the folder of the results file."""
    weight: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Its share of the false-alarm rate, as a multiple of an equal share."""

    untraced: bool = False
    """The device has a time of its own, which could not be read."""
    redeclared: dict[str, str] = {}
    """By name, how head has dropped or changed a metric that base's own benchmark file declares."""

    _added = left_out_while_unset(
        "new", "same_work", "work_changes", "same_kernels", "traces", "weight", "untraced", "redeclared"
    )

    def timed(self, metric: str) -> list[PairedRound]:
        """The rounds of a timed metric. The device's batches serve as both kinds."""
        if metric == "latency":
            return self.rounds
        sides = (
            (one, [Batches(short=its.device, long=its.device) for its in (one.base, one.head)]) for one in self.rounds
        )
        return [PairedRound(base=base, head=head, build=one.build) for one, (base, head) in sides if head.short]


class CaseResult(Outcome):
    case: Case
    definition: str = ""
    """A hash of the benchmark's source and options; numbers compare only while it stays."""
    former_definition: str = ""
    """The hash that 0.1.0 would have given, which also changes with Python's version and with docstrings."""
    options: dict[str, JsonValue] = {}
    """Compile options, tolerance and environment variables from the matrix."""
    state: dict[str, JsonValue] = {}
    """Threads, cores, clocks and throttling while the case ran."""
    probes: dict[str, Annotated[list[Rate], Field(min_length=1)]] = {}
    """The machine's rates beside this case, one for each round. Higher is faster."""
    known_failure: str = ""
    meta: dict[str, str] = {}
    """Free notes from an imported file."""
    pairing: Pairing | None = None
    work: str = ""
    """Outside a comparison, the digest of its work profile."""

    _added = left_out_while_unset("former_definition", "thresholds", "work")

    @property
    def added_metrics(self) -> list[Measurement]:
        """The percentiles and the metrics of its own that a benchmark has asked for."""
        return list(filter(self.is_added, self.measurements))

    def is_added(self, measured: Measurement) -> bool:
        return bool(self.definition) and measured.metric not in METRICS

    def is_exact(self, measured: Measurement) -> bool:
        """Whether any change counts. A count of the user's own may be noisy."""
        noisy = self.is_added(measured) and len(set(measured.rounds)) > 1
        return self.is_count(measured) or (measured.unit == "count" and not noisy)

    def threshold(self, metric: str, usual: float, least: float = 0.0, exact: bool = False) -> float:
        """A change does not supply its own judge, so in a comparison it is the lower of the two sides'."""
        sides = (self, self.pairing.base) if self.pairing else (self,)
        return min(threshold_of(metric, side.thresholds, usual, least, exact) for side in sides)

    def is_count(self, measured: Measurement) -> bool:
        return is_counted(measured.metric, measured.unit, self.definition, self.meta)

    def is_defined_as(self, other: "CaseResult") -> bool:
        if self.former_definition and other.former_definition:
            return self.definition == other.definition
        return (self.former_definition or self.definition) == (other.former_definition or other.definition)


class Revision(Record):
    commit: str = ""
    branch: str = ""
    dirty: bool = False


class Job(Record):
    """The CI job that measured; empty on a laptop."""

    repository: str = ""
    run: str = ""
    name: str = ""
    attempt: int = 1
    event: str = ""
    pull_request: int | None = None
    leg: str = ""
    """Which leg of the workflow's matrix, as they all share the job's name."""

    _added = left_out_while_unset("leg")

    @property
    def proposes(self) -> bool:
        """Whether its code is not merged yet, and so no part of any branch's history."""
        return self.pull_request is not None or self.event.startswith(("pull_request", "merge_group"))


class Shard(Record):
    runner: str = ""
    index: int = Field(default=1, ge=1)
    count: int = Field(default=1, ge=1)
    cases: int = Field(default=0, le=10**12)
    """How many cases share a comparison's error rate: those of all shards, times the runners of the plan."""
    fingerprint: str = ""
    """A hash of the ids of all shards' cases, which the shards of one runner share."""
    split: str = ""
    """A hash of which shard has which case. Where the shards share it, each case has exactly one."""
    plan: str = ""
    """The id of the plan that was followed, if any."""
    runners: list[str] = []
    """All that the matrix gives work to."""
    matrix: str = ""
    """A hash of the matrix, where no flag, label or broken file narrowed it."""

    _added = left_out_while_unset("runners", "matrix")


class Comparison(Record):
    """What a paired comparison was held against, and by which rule."""

    base: Revision
    software: dict[str, str] = {}
    threshold: Threshold
    compile_threshold: Threshold
    removed: list[str] = []
    """Benchmarks that base has and head has not."""


class PolicyChange(Record):
    """One way in which a change asks less of itself than its base did."""

    subject: str
    change: str


class Results(Record):
    format: Literal["bench-ci-results"] = "bench-ci-results"
    version: int = VERSION
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    timestamp: Time | None = Field(default_factory=lambda: datetime.now(timezone.utc))
    imported_from: str = ""
    """The imported format that these results were read from. Such results have no plan."""
    device: Device = Device()
    revision: Revision = Revision()
    job: Job = Job()
    shard: Shard = Shard()
    software: dict[str, str] = {}
    machine: dict[str, JsonValue] = {}
    comparison: Comparison | None = None
    loosened: list[PolicyChange] = []
    """In a pull request, what head's matrix and benchmark files ask less than base's."""
    redefined: list[str] = []
    """In a pull request, the benchmarks whose source differs from base's."""
    notes: list[str] = []
    finished: bool = True
    """False while the run goes on, and for good if it was killed."""
    planned: list[Case] = []
    reruns: dict[str, str] = {}
    """The command that reruns each planned case, by its id."""
    suites: dict[str, str] = {}
    """The suite of each built-in benchmark, by its name."""
    cases: list[CaseResult] = []


def measured_at(results: Results) -> datetime:
    return results.timestamp or LONG_AGO

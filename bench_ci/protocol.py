"""All that the controller and a worker say to each other. Both import it, so it needs only the standard library."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_args

DeviceKind = Literal["cpu", "cuda", "rocm", "xpu", "tpu"]
DEVICE_KINDS: tuple[str, ...] = get_args(DeviceKind)
GPU_KINDS = ("cuda", "rocm", "xpu")
DEFAULT = "default"
"""Among a benchmark's thresholds, that of the metrics which have none of their own."""
HIGHEST_PERCENTILE = 99.99
MISMATCH = "its ranks call different collectives"
NO_OUTPUT = "the call returns and changes nothing that can be compared"
Scalar = bool | int | float | str
Operators = dict[str, list[float]]
"""Each operator's own seconds and count in one call."""
Reply = TypeVar("Reply")

_TAG = "\0"  # no key of a user's


class Request(Generic[Reply]):
    """Answered with a `Reply`, or with `Failed`."""


def encode(message: object) -> bytes:
    def tagged(value: object) -> dict[str, Any]:
        if isinstance(value, Path):
            return {_TAG: "Path", "text": str(value)}
        if type(value) not in _MESSAGES.values():
            raise TypeError(f"expected a plain number or text, not a {type(value).__name__}")
        return {_TAG: type(value).__name__, **vars(value)}

    return json.dumps(message, default=tagged, allow_nan=False).encode() + b"\n"


def decode(line: bytes) -> Any:
    """JSON and not pickle, since a worker runs a pull request's code."""

    def untagged(fields: dict[str, Any]) -> object:
        name = fields.pop(_TAG, None)
        return fields if name is None else Path(fields["text"]) if name == "Path" else _MESSAGES[name](**fields)

    return json.loads(line, object_hook=untagged)


@dataclass
class Failed:
    reason: str
    skipped: bool = False
    log: str = ""


@dataclass
class Fork(Request[int]):
    """To the fork server, with the new worker's socket attached. Gives the process id."""

    lasting: bool = False
    """Whether it is to become a template, which outlasts the cases."""


@dataclass
class Signal(Request[None]):
    """To the fork server, from outside its container."""

    pid: int
    number: int


@dataclass
class Ending:
    status: int | None
    """None for a worker that was still running."""
    log: str = ""
    flooded: bool = False
    cause: str = ""


@dataclass
class End(Request[Ending]):
    """To the fork server. `grace` lets a worker that is already dying show its own cause."""

    pid: int
    grace: float


@dataclass
class Rank:
    """One process's place in a case's process group."""

    index: int
    count: int
    local: int
    """Among those on its machine."""
    local_count: int
    meeting: str
    """The file of the group's store, or its prefix in torchrun's."""
    verifies: bool = False
    """Whether torch holds each collective against the other ranks', which is slow."""
    agent: str = ""
    port: int = 0


@dataclass
class Enter(Request[None]):
    """A worker's first request."""

    checkout: Path
    cache: Path
    variables: dict[str, str]
    toolchain: dict[str, bool]
    device: str
    xla: bool
    allocator: str
    cores: list[int]
    memory_node: int | None
    rank: Rank | None = None


@dataclass
class Description:
    device: dict[str, str]
    exclusive: bool
    free_memory: int
    software: dict[str, str]
    machine: dict[str, Any]
    timer: int = 1
    """The version of the way in which this device is timed."""


@dataclass
class Describe(Request[Description]): ...


@dataclass
class Rates:
    probes: dict[str, float]
    bandwidth: float
    """In GB/s."""
    peak: float = 0.0
    """GFLOP/s in the type of the case's work; 0 where that is not known."""
    fastest: float = 0.0
    """The same, or that of 16 bits if it is more."""


@dataclass
class Probe(Request[Rates]):
    dtype: str
    tf32: bool
    work_type: str = ""
    work_tf32: bool = False


@dataclass
class PrepareCompiler(Request[dict[str, bool]]):
    """Gives the `toolchain` for later workers."""

    wrappers: list[str]


@dataclass
class PytestTest:
    name: str
    """Within its file."""
    arguments: list[str]
    skip: str = ""
    conditional: bool = False
    """Whether the skip may fall otherwise on another side or under other variables."""
    imports_compiler: bool = False
    shared: dict[str, str] = field(default_factory=dict)
    """The fixtures that a template may set up for it, each with what tells it from others of that name."""


@dataclass
class Benchmark:
    file: Path
    name: str
    params: dict[str, list[Scalar]]
    full_params: dict[str, list[Scalar]]
    devices: list[str]
    dtypes: list[str]
    modes: list[str]
    compare_outputs: bool
    definition: str
    tolerance: float | None = None
    accuracy: bool = True
    test: PytestTest | None = None
    former_definition: str = ""
    metrics_definition: str = ""
    """A hash that also covers `Workload(metrics=…)`, which has no bearing on what is timed."""
    thresholds: dict[str, float] = field(default_factory=dict)
    percentiles: list[float] = field(default_factory=list)
    ranks: list[int] = field(default_factory=list)
    """Empty for one that has no process group."""


@dataclass
class Discover(Request[list[Benchmark]]):
    file: Path


@dataclass
class DiscoverTests(Request[list[list[Benchmark] | None]]):
    """In one session of pytest. None is for one of several files that gave no test, and must be asked about alone."""

    files: list[Path]
    arguments: list[str]
    named: Path
    """What the user named: the file, or a folder above it."""


@dataclass
class ListBackends(Request[list[str]]):
    """Follows `Discover`, since a file may register some."""


@dataclass
class Preload(Request[bool]):
    """Imports a file, or collects its tests. After True, the worker is a fork server for that file's cases."""

    file: Path
    test: PytestTest | None
    fixtures: bool
    """Whether to set up the test's shared fixtures too."""


@dataclass
class Settings:
    """Those of a case that the worker applies. The others are fixed when its interpreter starts."""

    backend: str
    dtype: str
    mode: str
    size: str
    batch_size: int | Literal["default"]
    shapes: str
    wrapper: str
    freezing: bool
    channels_last: bool
    tf32: bool
    cuda_graphs: bool
    cold_cache: bool


@dataclass
class Build(Request[object]):
    """Comes before all the requests below it."""

    file: Path
    benchmark: str
    settings: Settings
    params: dict[str, Scalar] = field(default_factory=dict)
    compile: dict[str, Any] = field(default_factory=dict)
    tolerance: float | None = None
    test: PytestTest | None = None
    seed: int | None = None
    """For a worker that only records outputs: the distance from the usual seed."""


@dataclass(frozen=True)
class Check:
    status: Literal["pass", "wrong", "incomparable", "unchecked"]
    share: float | None = None
    """The largest error, as a share of the error allowed."""
    reason: str = ""

    @property
    def severity(self) -> tuple[int, float]:
        return ("unchecked", "pass", "incomparable", "wrong").index(self.status), self.share or 0.0

    @staticmethod
    def of_ranks(checks: list["Check"]) -> "Check":
        """The worst. It names its rank, unless all have failed. A rank may have no output, as after a `reduce`."""
        rank, worst = max(enumerate(checks), key=lambda item: item[1].severity)
        if worst.status == "pass":
            unchecked = (one for one in enumerate(checks) if one[1].status == "unchecked")
            rank, worst = next((one for one in unchecked if one[1].reason != NO_OUTPUT), (rank, worst))
        if worst.status == "pass" or all(one.status == worst.status for one in checks):
            return worst
        return Check(worst.status, worst.share, f"on rank {rank}, {worst.reason}")


@dataclass
class Function:
    name: str
    file: str = ""
    """Empty for one that is not written in Python."""
    line: int = 0
    own: bool = False
    """Whether it is the checkout's."""
    calls: int = 0
    code: list[str] = field(default_factory=list)
    """A hash of each function of this name that ran, unless it is a third party's."""


@dataclass
class WorkProfile:
    """What one call does."""

    functions: dict[str, Function] = field(default_factory=dict)
    operators: dict[str, dict[str, int]] = field(default_factory=dict)
    """The calls of each, by the dtypes, shapes and strides of their inputs."""
    allocated: int = 0
    values: dict[str, str] = field(default_factory=dict)
    """The constants and the functions that it holds or names, by `file:name`. A hash begins with #."""
    libraries: dict[str, str] = field(default_factory=dict)
    generated: list[str] = field(default_factory=list)
    """A hash of each module that a compiler wrote."""
    concurrent: bool = False
    """Whether it has threads or subprocesses of its own, whose work is not seen."""
    parallel: bool = False
    """Whether it keeps more than one core busy."""
    collectives: dict[str, dict[str, int]] = field(default_factory=dict)
    """The calls of each, by the bytes that this rank puts in."""
    other_ranks: list["WorkProfile"] = field(default_factory=list)


@dataclass
class OwnMetric:
    value: float
    unit: str
    better: Literal["lower", "higher"] | None


@dataclass
class Inspection:
    notes: list[str]
    readings: dict[str, float]
    """By the metric's name."""
    cold_start: float | None
    """The first call's seconds, where it compiled."""
    work: dict[str, float] = field(default_factory=dict)
    imported: list[str] = field(default_factory=list)
    meta: dict[str, str] = field(default_factory=dict)
    failed_assertion: Check | None = None
    profile: WorkProfile | None = None
    work_type: str = ""
    """The dtype of its arithmetic, where it declares flops."""
    work_tf32: bool = False
    from_memory: bool = False
    """Whether no cache can hold the bytes that it declares."""
    metrics: dict[str, OwnMetric] = field(default_factory=dict)


@dataclass
class Inspect(Request[Inspection]):
    """Compile time, memory and counts, in a process that holds no copy of anything."""

    first: bool


@dataclass
class Outputs:
    accuracy: Check
    notes: list[str] = field(default_factory=list)
    findings: dict[str, Check] | None = None
    """The ways in which calls do not repeat each other, by kind. None where their values cannot be read."""
    can_change_values: bool = False


@dataclass
class CheckOutputs(Request[Outputs]):
    """Holds them against the reference, and leaves in `folder` what timed workers must give."""

    folder: Path
    save: Path | None = None


@dataclass
class RecordChangedValues(Request[None]):
    folder: Path


@dataclass
class RecordOutputs(Request[None]):
    """With `unlike`, a recording under another seed, this writes the initial values to `given`; else it reads them."""

    save: Path
    dropout: bool = True
    after: int = 0
    float64: bool = False
    given: Path | None = None
    unlike: Path | None = None


@dataclass
class Mismatch:
    """Two recordings differ, and this says which further ones will tell why."""

    starts_differ: bool
    random: bool


@dataclass
class CompareOutputs(Request[Check | Mismatch]):
    """Needs no `Build`. Takes base's and head's recordings, and then any that a `Mismatch` asked for."""

    files: list[Path]
    tolerance: float


@dataclass
class Discard(Request[None]):
    """Removes recordings, which may lie on another machine than the controller."""

    files: list[Path]


@dataclass
class MatchCollectives(Request[None]):
    """Fails with `MISMATCH` unless all ranks call the same ones. For ranks that verify."""


@dataclass
class FirstCall(Request[float]):
    """Comes before all the requests below it. Gives its seconds."""

    expected: Path | None


@dataclass
class Warm:
    cost: float
    """The wall time of one call, with its setup."""
    settled: bool
    reference_cost: float | None = None
    traced: bool = False
    """Whether its device has a time of its own."""


@dataclass
class WarmUp(Request[Warm]):
    at_least: float
    reference: bool = False


@dataclass
class Batch(Request[float]):
    """Gives the seconds of one call."""

    calls: int
    reference: bool = False


@dataclass
class Timing:
    seconds: float
    undisturbed: float
    """The same, less each call's share of `preempted`."""
    wall: float
    preempted: float
    warm_up: float
    alone: bool = True
    """Whether all the work is in torch's threads, so that waiting for a core is other load."""


@dataclass
class PairedBatch(Request[Timing]):
    """With `warm_up`, one call first wins back the caches from whoever ran before."""

    calls: int
    warm_up: bool = False


@dataclass
class TimeCalls(Request[list[float]]):
    """Gives the seconds of each call, less its wait for a core. One more comes first, to win back the caches."""

    calls: int


@dataclass
class ReadMetrics(Request[dict[str, OwnMetric]]):
    """Of one untimed call, from the state before the first and under this distance from the usual seed."""

    seed: int


@dataclass
class DeviceTime(Request[float | None]):
    """Gives the seconds for which one call keeps the device busy, or None if its kernels cannot be traced.

    It follows all batches, since launches stay slower once a process has been traced.
    """

    calls: int


@dataclass
class TimeOutsideCollectives(Request[list[float]]):
    """Gives each rank's seconds in one call. It traces, as `DeviceTime` does."""

    calls: int


@dataclass
class ReadLeak(Request[int]):
    """Gives the bytes that have come into use since the last one."""


@dataclass
class Profile(Request[Operators]):
    calls: int


@dataclass
class Site:
    """A line that calls an operator."""

    file: str
    line: int
    text: str
    calls: int = 0


@dataclass
class FindSites(Request[dict[str, list[Site]]]): ...


@dataclass
class WriteTrace(Request[None]):
    file: Path


@dataclass
class Finished:
    calls: int
    findings: dict[str, Check]
    device_state: dict[str, Any]


@dataclass
class Finish(Request[Finished]):
    """Follows the timing. Checks up to `repeats` late calls, once at least `after` calls have been made."""

    after: int = 0
    repeats: int = 1


@dataclass
class Leave(Request[None]):
    """Lets a pytest test tear down its fixtures."""


@dataclass
class Post:
    """To the relay, which puts it into torchrun's store."""

    key: str
    text: str


@dataclass
class Fetch:
    key: str
    seconds: float


Action = Literal["start", "send", "poll", "stop", "resume", "ask_for_stack", "end", "close"]


@dataclass
class Order:
    """Under torchrun, from the first controller to another, about one of that one's workers."""

    worker: str
    action: Action
    argument: Any = None


@dataclass
class StartRank:
    """The argument of `start`. The folders are the sender's, by which its later paths are understood."""

    side: str
    case: str
    definition: str
    hash_seed: int
    own_files: bool
    cache: str
    rank: Rank
    scratch: Path
    repository: Path


@dataclass
class Exit:
    code: int | None
    """None for a controller that has fallen silent."""


_MESSAGES = {name: kind for name, kind in globals().items() if hasattr(kind, "__dataclass_fields__")}

"""One device's results over time, as arrays with a column for each point."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import UNJUDGED, Better, least_threshold
from bench_ci.model.thresholds import threshold_of

PROBES = ("bandwidth", "matmul", "interpreter")


def probe_kind(name: str) -> str:
    """'matmul_float32@4' as 'matmul'."""
    return name.partition("@")[0].partition("_")[0]


class State(IntEnum):
    """How a case ended. Where one run says several things about it, the highest counts."""

    ABSENT = 0
    MISSING = 1
    """Planned, but without a result."""
    SKIPPED = 2
    UNCHECKED = 3
    CORRECT = 4
    WRONG = 5
    ERROR = 6
    KNOWN_FAILURE = 7


@dataclass
class Point:
    """The shards that measured one commit together. A suite that runs on every push has many points in a day."""

    commit: str
    time: datetime | None
    software: dict[str, str] = field(default_factory=dict)
    sharded: str = ""
    """Names the runner and its list of cases, where several machines shared those."""
    runner: str = ""
    job: str = ""
    """The CI run that measured it."""
    repository: str = ""
    silent: bool = False
    """The device missed this night, whose commit and time are another device's."""

    @property
    def seconds(self) -> float:
        return self.time.timestamp() if self.time else 0.0

    @property
    def name(self) -> str:
        return self.commit or (self.time.isoformat() if self.time else "")


@dataclass
class Series:
    case: int
    """Its place in the timeline's `cases`."""
    metric: str
    unit: str
    better: Better
    definition: str = ""
    counted: bool = False
    """It is a count of work, whose steps are evidence and never a fault."""
    target: float | None = None
    """The newest target that came with an imported row."""
    thresholds: tuple[tuple[str, float], ...] = ()
    """Its benchmark's own, in the newest run that measured it."""

    def smallest(self, threshold: float) -> float:
        """The least change that counts, where `threshold` is the user's general one."""
        least = least_threshold(self.metric, bool(self.definition))
        return threshold_of(self.metric, dict(self.thresholds), threshold, least)

    @property
    def is_judged(self) -> bool:
        return not self.counted and self.metric not in UNJUDGED


@dataclass
class Timeline:
    device: Device
    points: list[Point]
    cases: list[Case]
    ids: list[str]
    reruns: list[str]
    series: list[Series]
    values: NDArray[np.float64]
    """A row for each series. NaN where there is no value, or where the case failed."""
    states: NDArray[np.uint8]
    """A row for each case."""
    reasons: dict[tuple[int, int], str]
    """Why a case failed, by case and point."""
    probes: NDArray[np.float32] | None
    """By case, point and probe: the logarithm of the time that the probe took."""
    runner: str = ""
    """Set only where several of a matrix's runners have this device."""
    elsewhere: NDArray[np.bool_] = field(init=False)
    """By case and point: absent only because its shard was given another device, as hosted runners' are."""
    removed: NDArray[np.bool_] = field(init=False)
    """By case: it was taken out of its matrix, or its processor has been replaced for good."""
    stood_in: dict[int, list[Point]] = field(default_factory=dict)
    """By case: where another device of the same runner has measured it since this one last did."""
    work: NDArray[np.object_] | None = None
    """By case and point: the digest of its work profile, which may be empty."""
    suites: dict[str, str] = field(default_factory=dict)
    """The suite of each built-in benchmark."""

    def __post_init__(self) -> None:
        self.elsewhere = np.zeros(self.states.shape, np.bool_)
        self.removed = np.zeros(len(self.cases), np.bool_)

    def insert(self, place: int, points: list[Point]) -> None:
        """They have no results."""
        places = [place] * len(points)
        self.points[place:place] = points
        self.values = np.insert(self.values, places, np.nan, axis=1)
        self.states = np.insert(self.states, places, State.ABSENT, axis=1)
        self.elsewhere = np.insert(self.elsewhere, places, False, axis=1)
        self.probes = None if self.probes is None else np.insert(self.probes, places, np.nan, axis=1)
        self.work = None if self.work is None else np.insert(self.work, places, "", axis=1)
        self.reasons = {(case, at + len(points) * (at >= place)): why for (case, at), why in self.reasons.items()}

    @property
    def name(self) -> str:
        return f"{self.device.id} ({self.runner})" if self.runner else self.device.id

    def commit(self, point: int) -> str:
        return self.points[point].name or f"run {point + 1}"

    @property
    def ran(self) -> NDArray[np.bool_]:
        return np.asarray((self.states == State.UNCHECKED) | (self.states == State.CORRECT))

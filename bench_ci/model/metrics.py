"""The table of metrics. All that the gate, the history and the reports know of a metric is in its row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Better = Literal["lower", "higher"]

THRESHOLD = 0.03
"""The smallest slowdown that matters, unless the user says otherwise."""
COMPILE_THRESHOLD = 0.30
PERCENTILE_THRESHOLD = 0.10
LARGE = 0.20
"""No comparison passes unless a slowdown of this much is ruled out."""
COUNTED_NOTE = "counted"
"""Marks the counts in an export, which has no definitions to tell them from another tool's metrics."""
SIGNED_NOTE = "signed"
"""Marks a user's metric of zero or less in an export, where such a time or rate would stand for a failure."""


@dataclass(frozen=True)
class Metric:
    unit: str
    better: Better
    kind: Literal["timed", "derived", "repeated", "exact", "counted", "checked", "unjudged"]
    """How `compare` decides: by paired batches; with the latency that it follows from; by readings in fresh
    processes; by any difference at all; only where a target is set on it; by the accuracy check; or not at all.
    Repeated, exact and counted ones must be costs, for which lower is better."""
    heading: str = ""
    """Of its column in a terminal."""
    threshold: float = 0.0
    """The least change that counts, where that is more than the user's threshold."""
    negligible: float = 0.0
    """A smaller difference is within what a reading can resolve."""
    tolerance: float = 0.10
    """The least that a new target gets, since the rounds of one run do not show how a machine drifts."""
    follows_machine: bool = False
    """A slower machine moves it, as it does not a ratio, a count or a size."""
    portable: bool = False
    """It means the same on another machine, so one target may cover many cases."""
    each_round: bool = False
    """It is read in every round, and not in each inspection."""
    meaning: str = ""
    """Given for a metric that only `compare` reports, and only where it has changed."""


# Other tools' files and users' targets give these names the same meaning. One more would change how they are read.
STANDARD = {
    "latency": Metric("s", "lower", "timed", "latency", follows_machine=True),
    "speedup": Metric("x", "higher", "derived", "speedup", portable=True),
    "token_per_sec": Metric("tokens/s", "higher", "derived", "tokens/s", follows_machine=True),
    "memory_bandwidth": Metric("GB/s", "higher", "derived", "GB/s", follows_machine=True),
    "flops_utilization": Metric("ratio", "higher", "derived", "of peak", portable=True),
    "compilation_time": Metric("s", "lower", "repeated", "compile", COMPILE_THRESHOLD, 0.5, 0.5, follows_machine=True),
    "peak_memory": Metric("B", "lower", "repeated", "memory", negligible=2**16, tolerance=0.05),
    "graph_breaks": Metric("count", "lower", "exact", "breaks", portable=True),
    "accuracy": Metric("ratio", "lower", "checked", portable=True),
    "duration": Metric("s", "lower", "unjudged"),  # it depends on how many rounds the case needed
}
METRICS = STANDARD | {
    "device_time": Metric("s", "lower", "timed", "device", follows_machine=True),
    "bus_bandwidth": Metric("GB/s", "higher", "derived", "bus GB/s", follows_machine=True),
    "rank_spread": Metric("s", "lower", "unjudged", "rank spread"),
    "resident_memory": Metric(
        "B", "lower", "repeated", negligible=2**25, meaning="all memory that the process holds between calls"
    ),
    "first_call": Metric(
        "s", "lower", "repeated", "", LARGE, 0.1, each_round=True, meaning="the first call of a process"
    ),
    "leaked_memory": Metric(
        "B", "lower", "repeated", "", LARGE, 64, each_round=True, meaning="the memory that each call leaves behind"
    ),
    # The work of one call. It has no noise, and moves with nearly every edit, so a change alone is no fault.
    "python_calls": Metric("count", "lower", "counted"),
    "operator_calls": Metric("count", "lower", "counted"),
    "allocated_bytes": Metric("B", "lower", "counted"),
}


def of_kind(*kinds: str) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.kind in kinds]


UNJUDGED = frozenset(of_kind("unjudged"))
COUNTED = frozenset(of_kind("counted"))
ONLY_COMPARED = frozenset(name for name, metric in METRICS.items() if metric.meaning)


def percentile_name(percentile: float) -> str:
    return f"latency_p{percentile:g}"


def percentile_of(name: str) -> float | None:
    return float(found[1]) if (found := re.fullmatch(r"latency_p([5-9]\d(?:\.\d+)?)", name)) else None


def is_timing(unit: str) -> bool:
    """Whether a metric that has no row here is a time or a rate, which a slower machine moves."""
    return bool(re.search(r"^[nuµm]?s\s*(/|$)|/\s*(s|sec|second)$", unit))


def follows_machine(name: str, unit: str) -> bool:
    return METRICS[name].follows_machine if name in METRICS else is_timing(unit)


def is_counted(name: str, unit: str, definition: str, meta: Mapping[str, str]) -> bool:
    """Whether it is our own count of a case's work. Another tool's metric of the same name is judged like any other."""
    return name in COUNTED and unit == METRICS[name].unit and bool(definition or meta.get(COUNTED_NOTE) == "true")


def least_threshold(name: str, is_ours: bool) -> float:
    """Another tool may measure a metric of the same name far more closely."""
    if not is_ours:
        return 0.0
    return METRICS[name].threshold if name in METRICS else PERCENTILE_THRESHOLD if percentile_of(name) else 0.0

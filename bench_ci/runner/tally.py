"""Gathers what workers report about one case, and derives its metrics."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from bench_ci.plan.cases import Planned
from bench_ci.records.results import CaseResult, Check, Measurement, Outcome
from bench_ci.records.secrets import redact
from bench_ci.records.units import METRICS
from bench_ci.runner.processes import Failure

GB = GFLOP = 1e9


@dataclass
class Tally:
    planned: Planned
    outcome: Outcome
    checked: dict[str, Any] = field(default_factory=dict)
    latencies: list[list[float]] = field(default_factory=list)
    speedups: list[list[float]] = field(default_factory=list)
    peak_gflops: list[float] = field(default_factory=list)
    cold_starts: list[float] = field(default_factory=list)
    warm_starts: list[float] = field(default_factory=list)
    memories: list[float] = field(default_factory=list)
    cold: list[float] = field(default_factory=list)
    """The time of each lead-in call over that of the calls after it."""
    duration: float = 0.0

    @property
    def ok(self) -> bool:
        return self.outcome.status == "ok"

    def note(self, *notes: str) -> None:
        self.outcome.notes = list(dict.fromkeys([*self.outcome.notes, *notes]))

    def fail(self, failure: Failure) -> None:
        self.outcome.status = "skipped" if failure.skipped else "error"
        self.outcome.reason = failure.reason
        self.outcome.log = "" if failure.skipped else failure.log

    def add_check(self, report: dict[str, Any]) -> None:
        """The first check gives the accuracy; later ones are further readings of compile time and memory."""
        if not self.checked:
            self.checked = report
            self.outcome.accuracy = as_check(report["accuracy"])
            self.note(*report["notes"])
            if isinstance(self.outcome, CaseResult):
                self.outcome.meta = {name: redact(text) for name, text in report.get("meta", {}).items()}
        if "first_call" in report:
            self.cold_starts.append(report["first_call"])
        if report["peak_memory"] is not None:
            self.memories.append(report["peak_memory"])

    def add_warm_up(self, first_call: float, report: dict[str, Any]) -> None:
        self.warm_starts.append(first_call)
        if not report["settled"]:
            self.note("was still getting faster when warm-up ended")

    def add_state(self, state: dict[str, Any], our_processes: int) -> None:
        self.note(*state.get("warnings", []))
        if state.get("processes", 0) > our_processes:
            self.note("another process shares the GPU, so timings may be too slow")

    def derive(self) -> None:
        """Brings the outcome's measurements up to date."""
        rounds = [statistics.median(samples) for samples in self.latencies]
        work = self.checked.get("work", {})
        starts = self.warm_starts if self.planned.settings.compile_cache == "warm" else self.cold_starts
        steady = statistics.median(rounds) if rounds else 0.0
        series = {
            "latency": rounds,
            "speedup": [statistics.median(ratios) for ratios in self.speedups],
            "token_per_sec": [work["tokens"] / seconds for seconds in rounds if "tokens" in work],
            "memory_bandwidth": [work["bytes"] / seconds / GB for seconds in rounds if "bytes" in work],
            "flops_utilization": [
                work["flops"] / seconds / GFLOP / max(self.peak_gflops)
                for seconds in rounds
                if "flops" in work and self.peak_gflops
            ],
            "compilation_time": [max(seconds - steady, 0.0) for seconds in starts if self.cold_starts],
            "peak_memory": self.memories,
            "graph_breaks": [self.checked["graph_breaks"]] if "graph_breaks" in self.checked else [],
            "duration": [self.duration] if self.duration else [],
        }
        samples = {"latency": self.latencies, "speedup": self.speedups}
        self.outcome.measurements = [
            Measurement(
                metric=metric,
                value=statistics.median(values),
                unit=METRICS[metric].unit,
                better=METRICS[metric].better,
                rounds=values,
                samples=samples.get(metric, []),
            )
            for metric, values in series.items()
            if values
        ]


def as_check(report: dict[str, Any]) -> Check:
    return Check.model_validate(report | {"reason": redact(report["reason"])})

"""Gathers what workers report about one case, and derives its metrics."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench_ci.execute.fork_server import Failure
from bench_ci.model.results import CaseResult, Check, Measurement, Outcome
from bench_ci.model.units import COMPARED_METRICS, METRICS
from bench_ci.plan.cases import Planned
from bench_ci.util.secrets import redact

GB = GFLOP = 1e9
_SWITCHED_OFF = Check(status="unchecked", reason="the check is switched off for this case")
_HOW_TO_CHECK = "seed it or reset its state in a setup, or switch its accuracy check off"


@dataclass
class Samples:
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
    """The time of each warm-up call over that of the calls after it."""
    residents: list[float] = field(default_factory=list)
    leaks: list[float] = field(default_factory=list)
    duration: float = 0.0
    compared: bool = False
    """Whether it is one side of a comparison."""
    accuracy: Check = field(default_factory=_SWITCHED_OFF.model_copy)
    """Against its reference."""
    findings: dict[str, Check] = field(default_factory=dict)
    """The ways in which its calls do not repeat each other, by kind."""
    expected: Path | None = None
    """The folder that has what its timed processes must give."""
    can_change_values: bool = False
    most_calls: int = 0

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
        """Those after the first are further readings of compile time and memory."""
        if not self.checked:
            self.checked = report
            if "accuracy" in report:  # a test has failed one of its assertions
                self.accuracy = as_check(report["accuracy"])
            self.note(*report["notes"])
            if isinstance(self.outcome, CaseResult):
                self.outcome.meta = {name: redact(text) for name, text in report.get("meta", {}).items()}
        if "first_call" in report:
            self.cold_starts.append(report["first_call"])
        if report["peak_memory"] is not None:
            self.memories.append(report["peak_memory"])
        self.residents.append(report["resident_memory"])

    def add_outputs(self, report: dict[str, Any], folder: Path) -> None:
        self.note(*report["notes"])
        if self.accuracy.status != "wrong":
            self.accuracy = as_check(report["accuracy"])
        if "findings" in report:
            self.expected, self.can_change_values = folder, report["can_change_values"]
            self.add_findings(report)

    def add_findings(self, report: dict[str, Any]) -> None:
        self.findings = {kind: as_check(check) for kind, check in report["findings"].items()} | self.findings
        self.most_calls = max(self.most_calls, report.get("calls", 0))

    def _overall_accuracy(self, base: "Samples | None") -> Check:
        """What base does too is not this change's doing. It cannot be judged, and fails nothing."""
        own, findings = self.accuracy, self.findings
        if base:
            findings = {kind: check for kind, check in findings.items() if kind not in base.findings}
            if own.status == base.accuracy.status == "incomparable" or (own.status == "pass" and self.findings):
                reason = next((check.reason for check in self.findings.values()), own.reason)
                own = Check(status="unchecked", reason=f"on base too, {reason}")
        elif self.planned.benchmark.test:
            # A test need not be repeatable, and has assertions of its own.
            findings = {kind: check for kind, check in findings.items() if check.status == "wrong"}
        worst = max([own, *findings.values()], key=lambda check: check.severity)
        if worst.status == "incomparable" or worst in findings.values():
            return Check(status=worst.status, reason=f"{worst.reason}. If that is meant, {_HOW_TO_CHECK}")
        return worst

    def add_warm_up(self, first_call: float, report: dict[str, Any]) -> None:
        self.warm_starts.append(first_call)
        if not report["settled"]:
            self.note("was still getting faster when warm-up ended")

    def add_state(self, state: dict[str, Any], our_processes: int) -> None:
        self.note(*state.get("warnings", []))
        if state.get("processes", 0) > our_processes:
            self.note("another process shares the GPU, so timings may be too slow")

    def derive(self, base: "Samples | None" = None) -> None:
        """Brings the outcome up to date. `base` is the other side, if that runs."""
        if self.checked:
            self.outcome.accuracy = self._overall_accuracy(base)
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
        if self.compared:
            series |= {"first_call": self.warm_starts, "resident_memory": self.residents, "leaked_memory": self.leaks}
        metrics = METRICS | COMPARED_METRICS
        samples = {"latency": self.latencies, "speedup": self.speedups}
        self.outcome.measurements = [
            Measurement(
                metric=metric,
                value=statistics.median(values),
                unit=metrics[metric].unit,
                better=metrics[metric].better,
                rounds=values,
                samples=samples.get(metric, []),
            )
            for metric, values in series.items()
            if values
        ]


def as_check(report: dict[str, Any]) -> Check:
    return Check.model_validate(report | {"reason": redact(report["reason"])})

"""Gathers what workers report about one case, and derives its metrics."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci import protocol
from bench_ci.execute.fork_server import Failure
from bench_ci.measure import peaks, stragglers
from bench_ci.measure.own_metrics import OwnMetrics
from bench_ci.model.metrics import METRICS, ONLY_COMPARED, percentile_name
from bench_ci.model.results import CaseResult, Check, Measurement, Outcome
from bench_ci.model.thresholds import takes_threshold
from bench_ci.model.work_digest import work_digest
from bench_ci.plan.cases import Planned
from bench_ci.util.errors import suggestion
from bench_ci.util.secrets import redact

GB = 1e9
_SWITCHED_OFF = Check(status="unchecked", reason="the check is switched off for this case")
_HOW_TO_CHECK = "seed it or reset its state in a setup, or switch its accuracy check off"


@dataclass
class Samples:
    planned: Planned
    outcome: Outcome
    inspection: protocol.Inspection | None = None
    """The first."""
    readings: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Of the repeated and exact metrics, by name."""
    latencies: list[list[float]] = field(default_factory=list)
    speedups: list[list[float]] = field(default_factory=list)
    device_times: list[list[float]] = field(default_factory=list)
    percentiles: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    own: OwnMetrics = field(default_factory=OwnMetrics)
    untraced: bool = False
    outside_collectives: stragglers.Readings = field(default_factory=list)
    _straggler: str = ""
    rates: list[protocol.Rates] = field(default_factory=list)
    """Of the probes beside it."""
    cold_starts: list[float] = field(default_factory=list)
    cold: list[float] = field(default_factory=list)
    """The time of each warm-up call over that of the calls after it."""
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

    @property
    def compiled(self) -> bool:
        return bool(self.inspection and "graph_breaks" in self.inspection.readings)

    def add_inspection(self, inspection: protocol.Inspection) -> None:
        """Those after the first are further readings of the repeated metrics."""
        if not self.inspection:
            self.own = OwnMetrics(inspection.metrics)
            self.inspection = inspection
            if inspection.profile and not self.compared and isinstance(self.outcome, CaseResult):
                self.outcome.work = work_digest(inspection.profile)
            inspection.profile = inspection.profile if self.compared else None
            if inspection.failed_assertion:
                self.accuracy = as_check(inspection.failed_assertion)
            self.note(*inspection.notes)
            if isinstance(self.outcome, CaseResult):
                self.outcome.meta = {name: redact(text) for name, text in inspection.meta.items()}
                self._require_known_thresholds()
        if inspection.cold_start is not None:
            self.cold_starts.append(inspection.cold_start)
        for name, value in inspection.readings.items():
            if inspection is self.inspection or METRICS[name].kind == "repeated":
                self.readings[name].append(value)

    def _require_known_thresholds(self) -> None:
        """A matrix entry may cover benchmarks of which only some have the metric."""
        known = [protocol.DEFAULT, *filter(takes_threshold, METRICS), *self.own.declared]
        known += map(percentile_name, self.planned.percentiles)
        for name in sorted(self.planned.thresholds.keys() - known):
            fault = f"has a threshold for '{name}', but no such metric that takes one; {suggestion(name, known)}"
            if name not in self.planned.options.threshold:
                raise Failure(fault)
            self.note(fault)

    def add_outputs(self, outputs: protocol.Outputs, folder: Path) -> None:
        self.note(*outputs.notes)
        if self.accuracy.status != "wrong":
            self.accuracy = as_check(outputs.accuracy)
        if outputs.findings is not None:
            self.expected, self.can_change_values = folder, outputs.can_change_values
            self.add_findings(outputs.findings)

    def add_findings(self, findings: dict[str, protocol.Check]) -> None:
        self.findings = {kind: as_check(check) for kind, check in findings.items()} | self.findings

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

    def add_warm_up(self, first_call: float, warm: protocol.Warm) -> None:
        self.readings["first_call"].append(first_call)
        if not warm.settled:
            self.note("was still getting faster when warm-up ended")

    def add_device_times(self, readings: list[float | None]) -> None:
        """A call that launches no kernel has none."""
        self.untraced |= None in readings
        if any(readings):
            self.device_times.append([one or 0.0 for one in readings])

    def add_finish(self, finished: protocol.Finished, our_processes: int) -> None:
        self.note(*finished.device_state.get("warnings", []))
        processes = finished.device_state.get("processes", 0)
        if processes is None:
            self.note("may share the GPU with other processes, which cannot be seen from here")
        elif processes > our_processes:
            self.note("shares the GPU with another process, so timings may be too slow")
        self.add_findings(finished.findings)
        self.most_calls = max(self.most_calls, finished.calls)

    def derive(self, base: "Samples | None" = None) -> None:
        """Brings the outcome up to date. `base` is the other side, if that runs."""
        if self.inspection:
            self.outcome.accuracy = self._overall_accuracy(base)
        rounds = [statistics.median(samples) for samples in self.latencies]
        work = self.inspection.work if self.inspection else {}
        starts = self.readings["first_call"] if self.planned.settings.compile_cache == "warm" else self.cold_starts
        steady = statistics.median(rounds) if rounds else 0.0
        earlier, self._straggler = self._straggler, stragglers.straggler(self.outside_collectives, steady)
        self.outcome.notes = [*(one for one in self.outcome.notes if one != earlier), *filter(None, [self._straggler])]
        series = self.readings | {
            "latency": rounds,
            "device_time": [statistics.median(samples) for samples in self.device_times],
            "speedup": [statistics.median(ratios) for ratios in self.speedups],
            "token_per_sec": [work["tokens"] / seconds for seconds in rounds if "tokens" in work],
            "memory_bandwidth": [work["bytes"] / seconds / GB for seconds in rounds if "bytes" in work],
            "bus_bandwidth": [work["bus_bytes"] / seconds / GB for seconds in rounds if "bus_bytes" in work],
            "rank_spread": stragglers.spreads(self.outside_collectives),
            "flops_utilization": peaks.utilization(self.inspection, self.rates, rounds) if self.inspection else [],
            "compilation_time": [max(seconds - steady, 0.0) for seconds in starts if self.cold_starts],
            "duration": [self.duration] if self.duration else [],
        }
        raw = {"latency": self.latencies, "speedup": self.speedups, "device_time": self.device_times}
        self.outcome.measurements = [
            Measurement(
                metric=name,
                value=statistics.median(values),
                unit=metric.unit,
                better=metric.better,
                rounds=values,
                samples=raw.get(name, []),
            )
            for name, metric in METRICS.items()
            if (values := series.get(name)) and (self.compared or name not in ONLY_COMPARED)
        ]
        self.outcome.measurements += [
            Measurement(metric=name, value=statistics.median(values), unit="s", better="lower", rounds=values)
            for name, values in self.percentiles.items()
        ]
        self.outcome.measurements += self.own.measurements()


def as_check(check: protocol.Check) -> Check:
    return Check(status=check.status, value=check.share, reason=redact(check.reason))

"""From results to a report."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bench_ci.gate import added, paired, selection
from bench_ci.gate.rows import RowMaker, excuse_known_failure, withhold_credit
from bench_ci.gate.selection import Slot
from bench_ci.gate.suite_summary import summarise_suites
from bench_ci.gate.unpaired import hold
from bench_ci.model.case import Case
from bench_ci.model.command import Command
from bench_ci.model.device import Device
from bench_ci.model.metrics import COUNTED, METRICS, UNJUDGED, follows_machine, least_threshold, of_kind
from bench_ci.model.results import CaseResult, Measurement, Results
from bench_ci.model.target import TargetFile
from bench_ci.model.units import convert
from bench_ci.model.verdict import HEAD_SKIPS, NOTHING_MEASURED, WORST_FIRST, Report, Row
from bench_ci.stats import intervals
from bench_ci.targets.expectation import Expectation, Past
from bench_ci.targets.matching import DeviceTargets, Located, default_tolerance

BASELINE_THRESHOLD = 0.10
_MOST_NAMED = 4
_UPDATE = Command("targets", ("update",))


@dataclass
class Standards:
    """What results are held against."""

    targets: list[TargetFile] = field(default_factory=list)
    own_targets: bool = True
    """Whether a target that came with an imported row counts."""
    baseline: list[Results] = field(default_factory=list)
    pasts: dict[tuple[str, str], dict[tuple[str, str], Past]] = field(default_factory=dict)
    """By device and runner, then by case and metric. Where a series has one, it stands in for the baseline."""
    threshold: float | None = None
    """By default one for a single run, and a smaller one for a change that has lasted."""
    update_command: Command = _UPDATE


def judge(everything: list[Results], standards: Standards) -> Report:
    report = Report()
    baselines = selection.newest(standards.baseline)
    by_device = selection.newest(everything)
    tests = count_tests(slot.record for slots in by_device.values() for slot in slots if slot.record)
    for device, slots in by_device.items():
        _DeviceJudge(device, slots, standards, baselines.get(device, []), tests).add_to(report)
        report.suites += summarise_suites(device.id, slots)
    used = {id(slot.results): slot.results for slots in by_device.values() for slot in slots}.values()
    report.compared = bool(used) and all(results.comparison for results in used)
    for runner in dict.fromkeys(results.shard.runner for results in used):
        report.rows += paired.nothing_compared([results for results in used if results.shard.runner == runner])
    pairs = {(one.comparison.base.commit, one.revision.commit) for one in used if one.comparison}
    if len(pairs) > 1:
        report.notes.append(f"These are comparisons of {len(pairs):,} pairs of commits. To judge one, name its file.")
    report.notes += [note for results in everything for note in results.notes]
    if not report.measured:
        report.notes.append(NOTHING_MEASURED)
    report.notes = list(dict.fromkeys(report.notes))
    return report


def count_tests(records: Iterable[CaseResult]) -> int:
    """How many judgements share a run's false-alarm rate. A count of work raises no false alarm."""
    return max(sum(not record.is_count(one) for record in records for one in record.measurements), 1)


def doubts(results: Results, standards: Standards) -> dict[str, set[str]]:
    """For each case, the metrics that miss their targets so far and that more measuring could clear."""
    doubted: dict[str, set[str]] = {}
    for row in judge([results], standards).rows:
        metric = METRICS.get(row.metric)
        noisy = not metric or metric.follows_machine or metric.kind == "derived"
        if noisy and row.verdict in ("regressed", "inconclusive"):
            doubted.setdefault(row.case, set()).add(row.metric)
    return doubted


def _is_free(record: CaseResult, measured: Measurement, targets: dict[str, Located]) -> bool:
    """A count of work moves with nearly every edit, so only a target makes it a bar."""
    return record.is_count(measured) and measured.metric not in targets


def _unsteady(record: CaseResult) -> list[str]:
    """A comparison has its interval to say so."""
    latency = record.measurement("latency")
    rounds = latency.rounds if latency and record.definition and not record.pairing else []
    apart = bool(rounds) and max(rounds) > 2 * min(rounds)
    return ["took over twice as long in one round as in another, so other load may have shaped its latency"] * apart


def _case_notes(slots: list[Slot]) -> list[str]:
    """What holds for many cases is said once. The results keep it with each."""
    by_note: dict[str, dict[str, None]] = defaultdict(dict)
    for slot in slots:
        for note in (*slot.record.notes, *_unsteady(slot.record)) if slot.record else ():
            by_note[note][slot.case.id] = None
    lines = []
    for note, cases in by_note.items():
        *first, last = cases
        if len(cases) > _MOST_NAMED:
            first, last = first[: _MOST_NAMED - 1], f"{len(cases) - _MOST_NAMED + 1:,} more cases"
        lines.append(f"Each of {', '.join(first)} and {last} {note}" if first else f"{last} {note}")
    return lines


class _DeviceJudge:
    def __init__(
        self, device: Device, slots: list[Slot], standards: Standards, baseline: list[Slot], tests: int
    ) -> None:
        self.device, self.slots, self.standards, self.tests = device.id, slots, standards, tests
        self.targets = DeviceTargets(standards.targets, device, (slot.case for slot in slots))
        self.baseline = {slot.case.id: slot.record for slot in baseline if slot.record and slot.record.status == "ok"}
        self.counterparts = selection.counterparts(slots, baseline)
        self.measured: dict[str, set[str]] = defaultdict(set)
        """Several files may each hold some of a case's metrics."""
        for slot in slots if baseline else ():
            self.measured[slot.case.id].update(one.metric for one in (slot.record.measurements if slot.record else ()))
        self.expected = {name: reason for file in self.targets.files for name, reason in file.expected.items()}
        self.runs = list({id(slot.results): slot.results for slot in slots}.values())

    def add_to(self, report: Report) -> None:
        for slot in self.slots:
            make = RowMaker(slot.case, self.device)
            rows = self._rows(slot, make)
            withhold_credit(rows)
            if reason := (slot.record and slot.record.known_failure) or self.expected.get(slot.case.benchmark):
                rows = excuse_known_failure(rows, reason, make)
            rerun = Command.parse(text) if (text := slot.results.reruns.get(make.id)) else None
            for row in rows:
                row.rerun = rerun
            report.rows += rows
            if slot.record and slot.record.status == "ok" and not slot.results.comparison:
                report.counts += self._free_counts(slot.record, make)
        report.notes += _case_notes(self.slots)
        for results in self.runs:
            if results.comparison:
                paired.summarise(results, report)
            if not results.finished and all(slot.record for slot in self.slots if slot.results is results):
                reason = "the run was cut short before its last round"
                report.rows.append(RowMaker(Case(benchmark="(run)"), self.device)("duration", "missing", reason=reason))
        self._account_for_the_rest(report)

    def _rows(self, slot: Slot, make: RowMaker) -> list[Row]:
        record = slot.record
        if record is None:
            return [make("latency", "missing", reason="was planned, but has no result")]
        if record.status == "skipped" and record.pairing and record.pairing.base.accuracy:
            return [make("latency", "missing", reason=f"{HEAD_SKIPS}: {record.reason}")]
        if record.status != "ok":
            return [make.not_measured(record)]
        if (latency := record.measurement("latency")) and latency.value <= 0:
            return [make("latency", "error", reason="took no time at all, so nothing can have run")]
        targets = self.targets.by_case.get(make.id, {})
        pasts = self.standards.pasts.get((self.device, slot.results.shard.runner), {})
        rows = [
            self._metric_row(make, slot, one, targets.get(one.metric), pasts.get((make.id, one.metric)))
            for one in record.measurements
            if not _is_free(record, one, targets)
        ]
        if record.pairing and slot.results.comparison:
            misfits = [row for row in rows if row.verdict == "incomparable" and row.metric in targets]
            rows = paired.case_rows(record, slot.results, make, against_targets={row.metric: row for row in rows})
            rows += [row for row in misfits if row.metric not in {*METRICS, *record.pairing.redeclared}]
            absent = targets.keys() - {one.metric for one in record.measurements} - {row.metric for row in rows}
            for name in sorted(absent.intersection(COUNTED) | absent.difference(METRICS)):
                verb = "counted" if name in COUNTED else "measured"
                rows.append(make(name, "missing", reason=f"has a target, but was not {verb}"))
            return rows
        lacking = {
            metric: f"has a target at {one.where}" for metric, one in targets.items() if not record.measurement(metric)
        }
        if not slot.results.imported_from:
            lacking["latency"] = "was planned"
            before = self.baseline[make.id].added_metrics if make.id in self.baseline else []
            gone = (one for one in before if one.metric not in {*self.measured[make.id], *lacking})
            rows += [make(one.metric, "incomparable", reason=added.redeclared(one, None)) for one in gone]
        elif earlier := self.baseline.get(make.id):
            # Tools leave other metrics out where they do not apply, as a compile time when nothing was compiled.
            timings = filter(earlier.measurement, of_kind("timed", "derived"))
            lacking = {name: "is in the baseline" for name in timings if name not in self.measured[make.id]} | lacking
        rows += [
            make(metric, "missing", reason=f"{why}, but was not measured")
            for metric, why in lacking.items()
            if not record.measurement(metric)
        ]
        return [*rows, make.accuracy(record.accuracy)] if record.accuracy else rows

    def _free_counts(self, record: CaseResult, make: RowMaker) -> Iterator[Row]:
        """A baseline's value is only shown beside them."""
        for one in record.measurements:
            if _is_free(record, one, self.targets.by_case.get(make.id, {})):
                row, earlier = make.measured(one), self.counterparts.get((id(record), one.metric))
                if earlier and record.is_defined_as(earlier) and (old := earlier.measurement(one.metric)):
                    row.baseline, row.change = old.value, intervals.change(one.value, old.value)
                yield row

    def _metric_row(
        self, make: RowMaker, slot: Slot, measured: Measurement, target: Located | None, past: Past | None
    ) -> Row:
        record = slot.record
        assert record
        if target and record.is_count(measured):
            return hold(make.measured(measured), measured, target.expectation(measured, record), {}, self.tests)
        earlier = self.counterparts.get((id(record), measured.metric))
        old = earlier.measurement(measured.metric) if earlier and measured.metric not in UNJUDGED else None
        changed = added.redeclared(old, measured) if old and record.is_added(measured) else ""
        if reason := changed or (target and target.misfit(measured, record)):
            return make(measured.metric, "incomparable", value=measured.value, unit=measured.unit, reason=reason)
        expectations = [target.expectation(measured, record)] if target else []
        if not target and measured.target is not None and self.standards.own_targets:
            expectations.append(Expectation(measured.target, default_tolerance(record, measured)))
        rows, is_ours = [], bool(record.definition or (earlier and earlier.definition))
        # A pull request is held to the baseline's threshold, where that is lower than its own.
        judges = (record, earlier) if earlier and slot.results.job.proposes else (record,)
        tolerance = min(self._tolerance(one, measured, is_ours) for one in judges)
        if past:
            probes = {
                name: rate for name in record.probes for kind, rate in past.probes.items() if name.startswith(kind)
            }
            source = f"last {past.points} runs' median"
            expectations.append(Expectation(past.level, tolerance, source, probes, past=past))
        elif earlier and old and record.definition and earlier.definition and not record.is_defined_as(earlier):
            rows.append(make.measured(measured))
            rows[0].verdict, rows[0].reason = "incomparable", "its definition changed since the baseline"
        elif earlier and old:
            expectations.append(self._from_baseline(earlier, old, measured.unit, tolerance))
        rows += [hold(make.measured(measured), measured, one, record.probes, self.tests) for one in expectations]
        return min(rows, key=lambda row: WORST_FIRST.index(row.verdict)) if rows else make.measured(measured)

    def _tolerance(self, record: CaseResult, measured: Measurement, is_ours: bool) -> float:
        usual, name = (
            BASELINE_THRESHOLD if self.standards.threshold is None else self.standards.threshold,
            measured.metric,
        )
        threshold = record.threshold(name, usual, least_threshold(name, is_ours), record.is_exact(measured))
        # A benchmark's threshold is chosen for paired rounds. The times of separate runs differ by more than those.
        return max(threshold, min(usual, BASELINE_THRESHOLD) * follows_machine(name, measured.unit))

    def _from_baseline(self, earlier: CaseResult, old: Measurement, unit: str, tolerance: float) -> Expectation:
        probes = {name: statistics.median(rates) for name, rates in earlier.probes.items() if rates}
        rounds = [convert(value, old.unit, unit) for value in old.rounds]
        return Expectation(convert(old.value, old.unit, unit), tolerance, "baseline", probes, rounds)

    def _account_for_the_rest(self, report: Report) -> None:
        """Targets and baseline cases that no case answers to."""
        present = {slot.case.id for slot in self.slots}
        absent = [(one.case, one.target.metric, f"has a target at {one.where}") for one in self.targets.unmatched]
        absent += [
            (old.case, "latency", "is in the baseline") for name, old in self.baseline.items() if name not in present
        ]
        listed = self.expected.keys() - {slot.case.benchmark for slot in self.slots}
        absent += [(Case(benchmark=name), "accuracy", "is expected by the targets") for name in sorted(listed)]
        if all(results.imported_from for results in self.runs):
            # Imported results have no plan, so this is the only sign of a case that vanished.
            for case, metric, why in absent:
                report.rows.append(RowMaker(case, self.device)(metric, "missing", reason=f"{why}, but has no result"))
        elif absent:
            names = list(dict.fromkeys(case.id for case, _, _ in absent))
            some = ", ".join(names[:2]) + f" and {len(names) - 2} more" * (len(names) > 2)
            report.notes.append(f"These have a target or baseline, but no case of this run has their id: {some}.")
        compared = any(results.comparison for results in self.runs)
        own = self.standards.own_targets and any(
            one.target is not None for slot in self.slots if slot.record for one in slot.record.measurements
        )
        if self.standards.baseline and not self.baseline:
            report.notes.append(f"The baseline has no results for {self.device}.")
        if not (compared or own or self.baseline or self.expected):
            timed = [
                slot for slot in self.slots if slot.record and slot.record.measurements and slot.record.status == "ok"
            ]
            untimed = {*of_kind("exact"), *(() if all(one.imported_from for one in self.runs) else COUNTED)}
            bare = [slot for slot in timed if self.targets.by_case.get(slot.case.id, {}).keys() <= untimed]
            if bare:
                extent = "" if len(bare) == len(timed) else f" for {len(bare)} of its {len(timed)} cases"
                report.notes.append(
                    f"{self.device} has no targets{extent}. To create them: {self.standards.update_command}"
                )

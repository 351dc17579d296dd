"""The verdicts of a paired comparison. docs/reference/methods.md gives the rules and their error rates."""

import math
import statistics

from bench_ci.gate import added
from bench_ci.gate.rows import RowMaker
from bench_ci.model.metrics import COUNTED, METRICS, ONLY_COMPARED, UNJUDGED, is_timing, of_kind
from bench_ci.model.results import CaseResult, Check, Comparison, Measurement, OperatorChange, Pairing, Results
from bench_ci.model.units import show
from bench_ci.model.verdict import WORST_FIRST, GeometricMean, Report, Row, Verdict
from bench_ci.stats import intervals
from bench_ci.stats.intervals import FALSE_ALARM_RATE, Estimate, as_change
from bench_ci.stats.sequential import (
    CHECKPOINTS,
    FEWEST_ROUNDS,
    LEAST_SPREAD,
    PASS_ERROR_RATE,
    REPEATS,
    Decision,
    decide_repeats,
    decide_timing,
    ratios,
)

# A leak of less than this in all the calls of a reading cannot be resolved.
_NEGLIGIBLE_LEAKS = 2**17
# Of a case's false-alarm rate. The repeated metrics share the rest.
TIMING_SHARE = 0.8
# What percentiles and the user's own metrics take of it together, before it is divided so.
ADDED_SHARE = 0.3
# Two copies of the same code may differ by this much in every round.
_LASTING_BIAS = 0.01
REMOVED = "is removed, so a slowdown of what it measured is not ruled out"
_TIMED = of_kind("timed")
_RATES = [name for name in of_kind("derived") if METRICS[name].follows_machine]


def decisions(record: CaseResult, results: Results) -> dict[str, Decision]:
    """The metrics that more measuring can settle, for a case that ran on both sides."""
    pairing, rule = record.pairing, results.comparison
    assert pairing and rule
    rate = FALSE_ALARM_RATE / max(results.shard.cases, len(results.cases), 1) * (pairing.weight or 1)
    lucky_build = pairing.compiled and not pairing.same_kernels
    of_added = added.decisions(record, rule.threshold, rate * ADDED_SHARE, lucky_build)
    rate *= 1 - ADDED_SHARE * bool(of_added)
    timed = ["latency", *(["device_time"] if _has_device_time(record, pairing) else [])]
    share = rate * TIMING_SHARE / len(timed)
    decided = {
        name: decide_timing(
            pairing.timed(name), record.threshold(name, rule.threshold), share, lucky_build, pairing.same_work
        )
        for name in timed
    }
    calls = min(((one.brief, one.head.calls) for one in pairing.rounds if one.head.calls), default=(False, 1))[1]
    repeated = of_kind("repeated")
    limits = {
        name: (record.threshold(name, rule.threshold, METRICS[name].threshold), METRICS[name].negligible)
        for name in repeated
    }
    compiling = record.threshold("compilation_time", 0, rule.compile_threshold)
    limits["compilation_time"] = compiling, METRICS["compilation_time"].negligible
    limits["leaked_memory"] = limits["leaked_memory"][0], max(limits["leaked_memory"][1], _NEGLIGIBLE_LEAKS / calls)
    if pairing.compiled:  # it loads what was compiled
        limits["first_call"] = record.threshold("first_call", 0, compiling), limits["compilation_time"][1]
    for name in repeated:
        new, old = record.measurement(name), pairing.base.measurement(name)
        if new and old:
            checkpoints = len(CHECKPOINTS) + 1 if METRICS[name].each_round else len(REPEATS) - 1
            level = rate * (1 - TIMING_SHARE) / len(repeated) / checkpoints
            decided[name] = decide_repeats(old.rounds, new.rounds, *limits[name], level)
    return decided | of_added


def _has_device_time(record: CaseResult, pairing: Pairing) -> bool:
    return not pairing.untraced and any(side.measurement("device_time") for side in (record, pairing.base))


def case_rows(record: CaseResult, results: Results, make: RowMaker, against_targets: dict[str, Row]) -> list[Row]:
    pairing = record.pairing
    assert pairing
    checks = [make.accuracy(_worse(record.accuracy, pairing.outputs))] if record.accuracy else []
    if pairing.base.status != "ok" and pairing.base.accuracy:
        reason = f"ran on base at first, and then failed there, so it was not compared: {pairing.base.reason}"
        return [make("latency", "error", reason=reason, details=pairing.base.log.splitlines()), *checks]
    if pairing.base.status != "ok":
        rows = [
            make.measured(one) for one in record.measurements if one.metric not in ONLY_COMPARED | UNJUDGED | COUNTED
        ]
        if not record.measurement("latency"):
            return [make("latency", "missing", reason="was never timed; --budget allows more time"), *checks]
        rows[0].reason, rows[0].details = f"does not run on base: {pairing.base.reason}", pairing.base.log.splitlines()
        if not pairing.new and pairing.base.status != "skipped":
            rows[0].verdict = "incomparable"
            rows[0].reason = f"fails on base, so a slowdown is not ruled out: {pairing.base.reason}"
        return rows + checks
    decided = decisions(record, results)
    rows = [_decided_row(make, metric, decision, record) for metric, decision in decided.items()]
    # These are nearly always as they were, and a row each would bury the rest.
    rows = [row for row in rows if row.metric not in ONLY_COMPARED or row.verdict != "pass"]
    for row in rows:
        if row.metric in ONLY_COMPARED and row.reason:
            row.reason = f"{METRICS[row.metric].meaning} {row.reason}"
    rows[0].same_work = pairing.same_work and all(row.verdict == "pass" for row in rows if row.metric in _TIMED)
    if pairing.untraced:
        rows.append(make("device_time", "inconclusive", reason="the profiler may not trace this device's kernels"))
    if moved := [row for row in rows if row.metric in _TIMED and row.verdict != "pass"]:
        first = min(moved, key=lambda row: WORST_FIRST.index(row.verdict))
        operators = (_describe(one, bool(pairing.work_changes)) for one in pairing.operators)
        first.details, first.traces = [*pairing.work_changes, *operators], pairing.traces
    elif moved := [row for row in rows if row.metric not in METRICS and row.verdict == "regressed"]:
        moved[0].details = pairing.work_changes
    for name in of_kind("exact"):
        if (new := record.measurement(name)) and (old := pairing.base.measurement(name)):
            rows.append(_exact_row(make, new, old))
    for row in rows:
        held = [against_targets.get(name) for name in (row.metric, *(_RATES if row.metric == "latency" else ()))]
        _consult_targets(row, held, row.metric in decided and decided[row.metric].surely_worse)
    for name in of_kind("counted"):
        new, old, target = record.measurement(name), pairing.base.measurement(name), against_targets.get(name)
        if new and target:
            rows.append(_counted_row(make, new, old, target, pairing))
    return [*rows, *added.other_rows(record, make), *checks]


def _counted_row(make: RowMaker, new: Measurement, old: Measurement | None, held: Row, pairing: Pairing) -> Row:
    """Of a count that has a target. It fails only where it misses that, and is above base's."""
    row = _exact_row(make, new, old) if old else held
    if old and held.verdict == "regressed":
        _consult_targets(row, [held], surely_worse=False)
    elif row.verdict == "regressed" and old:
        row.verdict, row.reason = "pass", f"{row.reason}, which is within its target"
    row.details = pairing.work_changes if row.verdict == "regressed" else []
    return row


def _worse(own: Check, against_base: Check | None) -> Check:
    if against_base and own.status == "pass":
        return against_base if against_base.status != "pass" or against_base.reason else own
    return max(filter(None, (against_base, own)), key=lambda check: (check.severity, bool(check.reason)))


def _decided_row(make: RowMaker, metric: str, decision: Decision, record: CaseResult) -> Row:
    row = make(
        metric, decision.verdict, reason=decision.reason, change=decision.change, low=decision.low, high=decision.high
    )
    assert record.pairing
    new, old = record.measurement(metric), record.pairing.base.measurement(metric)
    if new and old:
        row.value, row.unit, row.baseline = new.value, new.unit, old.value
        if decision.in_total:
            totals = [one.head.long for one in record.pairing.timed(metric) if one.head.long]
            row.value = statistics.median(map(statistics.fmean, totals))
        # Each side's own median moves with the machine, so the two could contradict the paired change.
        timed = metric in _TIMED or (record.is_added(new) and is_timing(new.unit) and min(new.value, old.value) > 0)
        if timed and row.change is not None and row.change > -1:
            row.baseline = row.value / (1 + row.change)
    return row


def _exact_row(make: RowMaker, new: Measurement, old: Measurement) -> Row:
    row = make.measured(new)
    row.baseline, row.change = old.value, intervals.change(new.value, old.value)
    row.verdict = "pass" if new.value == old.value else "regressed" if new.value > old.value else "improved"
    row.reason = "" if new.value == old.value else f"went from {old.value:g} to {new.value:g}"
    return row


def _consult_targets(row: Row, against_targets: list[Row | None], surely_worse: bool) -> None:
    """A missed target counts against head only when the comparison shows that head is worse."""
    missed = next((held for held in against_targets if held and held.verdict == "regressed"), None)
    if missed is None:
        return
    if surely_worse and (row.change is None or abs(row.change) > _LASTING_BIAS):
        row.verdict = "regressed"
    worse = row.verdict == "regressed"
    said = f"{missed.metric} {missed.reason}" + ("" if worse else ", which this change is not shown to cause")
    row.reason = "; ".join(filter(None, (row.reason, said)))


def _describe(operator: OperatorChange, named: bool) -> str:
    """`named` says that changes of counts have lines of their own."""
    times = f"{show(operator.base_seconds, 's')} → {show(operator.head_seconds, 's')}"
    same = named or operator.base_calls == operator.head_calls
    return f"{operator.name}: {times}" + ("" if same else f", {operator.base_calls:g} → {operator.head_calls:g} calls")


def summarise(results: Results, report: Report) -> None:
    """What holds for the comparison as a whole."""
    rule: Comparison | None = results.comparison
    assert rule
    own = ", or by its own threshold," * any(one.thresholds for one in results.cases)
    slower = f"changed work that is {100 * rule.threshold:g}% slower{own}"
    slower += f" passes at most {PASS_ERROR_RATE:.0%} of the time"
    report.notes.append(f"Compared {_differences(results, rule) or 'a version with itself'}.")
    report.notes.append(f"Unchanged code fails at most {FALSE_ALARM_RATE:.0%} of comparisons; {slower}.")
    told = {(row.device, row.case) for row in report.rows if row.reason == REMOVED}
    for name in rule.removed:
        if (results.device.id, name) not in told:
            report.rows.append(Row(name, name, results.device.id, "latency", "incomparable", reason=REMOVED))
    moved = (row for row in report.rows if row.metric == "latency" and row.verdict in ("regressed", "improved"))
    changes = {row.case: row.change for row in moved if row.device == results.device.id}
    series = [
        (one.pairing, _round_ratios(one.pairing, changes.get(one.case.id)))
        for one in results.cases
        if one.pairing and one.pairing.rounds and one.status == "ok" and not _is_wrong(one)
    ]
    if mean := _geometric_mean(series, results):
        report.geomeans.append(mean)


def _is_wrong(record: CaseResult) -> bool:
    checks = (record.accuracy, record.pairing.outputs if record.pairing else None)
    return any(check and check.status == "wrong" for check in checks)


def _pairings(results: Results) -> list[Pairing]:
    return [record.pairing for record in results.cases if record.pairing and record.status == "ok"]


def nothing_compared(shards: list[Results]) -> list[Row]:
    """Of one runner. A single shard may by chance hold only benchmarks that are new."""
    pairings = [pairing for results in shards for pairing in _pairings(results)]
    if not pairings or not all(pairing.new or pairing.base.status == "skipped" for pairing in pairings):
        return []
    whole = len({results.shard.index for results in shards}) >= shards[0].shard.count
    reason = f"no benchmark{'' if whole else ' of this shard'} runs on base, so nothing was compared"
    verdict: Verdict = "incomparable" if whole else "inconclusive"
    return [
        Row("(base)", "(base)", shards[0].device.id, "latency", verdict, reason=f"{reason}: {pairings[0].base.reason}")
    ]


def _differences(results: Results, rule: Comparison) -> str:
    commits = [one.commit[:12] + " with local changes" * one.dirty for one in (rule.base, results.revision)]
    old, new = {"commit": commits[0], **rule.software}, {"commit": commits[1], **results.software}
    return ", ".join(f"{name} {old.get(name)} → {version}" for name, version in new.items() if old.get(name) != version)


def _round_ratios(pairing: Pairing, change: float | None) -> list[float]:
    """Around the `change` that its row shows, which may be that of the total time and not of a typical call."""
    typical = [ratios(one).typical for one in pairing.rounds]
    shift = 0.0 if change is None or change <= -1 else math.log1p(change) - statistics.fmean(typical)
    return [one + shift for one in typical]


def _geometric_mean(series: list[tuple[Pairing, list[float]]], results: Results) -> GeometricMean | None:
    """Cases of one round are correlated, so the interval comes from the mean of each round that they share.

    Those that the guard passed have too few rounds for that, and add the scatter between themselves.
    """
    full = [values for _, values in series if len(values) >= FEWEST_ROUNDS]
    guarded = [statistics.fmean(values) for one, values in series if one.same_work and len(values) < FEWEST_ROUNDS]
    parts = [(len(full), intervals.estimate(list(map(statistics.fmean, zip(*full, strict=False)))))] if full else []
    if guarded:
        error = max(statistics.pstdev(guarded), LEAST_SPREAD) / math.sqrt(len(guarded))
        parts.append((len(guarded), Estimate(statistics.fmean(guarded), error, max(len(guarded) - 1, FEWEST_ROUNDS))))
    if not (cases := len(full) + len(guarded)):
        return None
    center = sum(count * found.center for count, found in parts) / cases
    margin = math.hypot(*(count * found.margin(0.025) for count, found in parts)) / cases
    low, high = as_change(center - margin), as_change(center + margin)
    left_out = max(len(results.planned), len(results.cases)) - cases
    return GeometricMean(results.device.id, as_change(center), low, high, cases, left_out)

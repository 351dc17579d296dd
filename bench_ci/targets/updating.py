"""Which targets some results call for, and with which tolerances."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator

from bench_ci.model.device import Device
from bench_ci.model.metrics import COUNTED, METRICS, is_timing, of_kind, percentile_of
from bench_ci.model.results import CaseResult, Measurement, Results, measured_at
from bench_ci.model.target import Target, TargetFile
from bench_ci.model.units import convert, readable
from bench_ci.targets.expectation import Expectation, is_stale
from bench_ci.targets.matching import DeviceTargets, default_tolerance
from bench_ci.targets.writing import Replacement, Update
from bench_ci.util.errors import InputError, suggestion

SPREADS = 3
MOST_TOLERANCE = {"lower": 1.0, "higher": 0.5}
WIDE = 0.50
# For one case, these are its latency in other units.
_RESCALED = ("memory_bandwidth", "flops_utilization")


def updates_for(
    everything: list[Results], files: list[TargetFile], metrics: list[str], loosen: bool, single_file: bool = False
) -> tuple[list[Update], list[str]]:
    """An update for each device, and remarks on what was left alone or needs a look."""
    usable: dict[Device, dict[str, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    remarks = []
    for results in sorted(everything, key=measured_at):
        if not results.finished:
            remarks.append(f"left out: the run {results.id[:8]}, which was cut short")
            continue
        for record in results.cases:
            if record.status == "error" or (record.accuracy and record.accuracy.status == "wrong"):
                remarks.append(f"left out: {record.case.id} failed or was wrong")
            elif record.status == "ok" and record.measurements:
                usable[results.device][record.case.id].append(record)
    known = {one.metric for cases in usable.values() for runs in cases.values() for one in runs[-1].measurements}
    if not known:
        raise InputError("; ".join(["these results hold no measurement to take a target from", *remarks[:1]]))
    for name in set(metrics) - known:
        raise InputError(f"--metric: the results have no '{name}'; {suggestion(name, known)}")
    updates = [_for_device(*one, files, metrics, loosen, single_file, remarks) for one in usable.items()]
    return updates, [*dict.fromkeys(remarks), *_of_earlier_runs(everything, updates), *_too_wide(updates)]


def _of_earlier_runs(everything: list[Results], updates: list[Update]) -> Iterator[str]:
    """A folder of results outlives the benchmarks that were tried in it, and a target is harder to remove later."""
    for update in updates:
        own = sorted((results for results in everything if results.device == update.device), key=measured_at)
        sharded = own[-1].shard.count > 1
        newest = {case.benchmark for case in own[-1].planned} | {one.case.benchmark for one in own[-1].cases}
        if not sharded and (names := sorted({target.benchmark for target in update.added} - newest)):
            listed = ", ".join(names[:5]) + " and others" * (len(names) > 5)
            yield f"check: the newest run did not have {listed}; delete the new targets of any that is gone"


def _too_wide(updates: list[Update]) -> Iterator[str]:
    written = [target for one in updates for target in (*one.added, *(change.target for change in one.changed))]
    noisy = (one for one in written if one.metric not in COUNTED and _least_tolerance(one.metric) < WIDE)
    if wide := sum((one.tolerance or 0) >= WIDE for one in noisy):
        yield (
            f"noisy: a tolerance of {WIDE:.0%} or more catches little, and {wide:,} of these targets got one. "
            "Measure on a quiet machine, or keep to steadier metrics with --metric"
        )


def _for_device(
    device: Device,
    cases: dict[str, list[CaseResult]],
    files: list[TargetFile],
    metrics: list[str],
    loosen: bool,
    single_file: bool,
    remarks: list[str],
) -> Update:
    existing = DeviceTargets(files, device, (runs[-1].case for runs in cases.values()))
    update = Update(device)
    rates: dict[str, list[float]] = defaultdict(list)
    for name, all_runs in cases.items():
        runs = [run for run in all_runs if run.is_defined_as(all_runs[-1])]
        for probe, readings in (item for run in runs for item in run.probes.items()):
            rates[probe] += readings
        for latest in runs[-1].measurements:
            located = existing.by_case.get(name, {}).get(latest.metric)
            if not (latest.metric in metrics if metrics else located or _worth_a_target(latest, runs[-1])):
                continue
            # Counts differ only where the code does, so an earlier run says nothing of this one.
            is_count = runs[-1].is_count(latest)
            measured = latest if is_count else _pooled(latest, runs)
            target = _target(runs[-1], measured)
            if located is None:
                update.added.append(target)
                continue
            misfit = located.misfit(measured, runs[-1])
            expected = Expectation(measured.value, 0) if misfit else located.expectation(measured, runs[-1])
            missed = misfit or not expected.met_by(measured.value, measured.better)
            if missed and not loosen:
                remarks.append(f"kept: {name} misses its {measured.metric} target; --loosen accepts that")
            elif missed or is_stale(measured, expected):
                if is_count:
                    target.tolerance = expected.tolerance  # it is room that the user gave, and no estimate of noise
                elif not loosen:
                    target.tolerance = _no_looser(target, measured, expected.value, expected.tolerance)
                # A target that serves other cases or devices too stays, and this case gets its own.
                # In a single file, that would serve the same devices, and be a duplicate.
                if existing.uses[id(located)] == 1 and (single_file or located.file.document.device.identifies(device)):
                    update.changed.append(Replacement(located.file, located.index, target))
                else:
                    update.added.append(target)
    update.probes = {probe: _rounded(statistics.median(readings)) for probe, readings in sorted(rates.items())}
    return update


def _worth_a_target(measured: Measurement, record: CaseResult) -> bool:
    if record.is_added(measured):
        return True
    if measured.metric in of_kind("checked", "unjudged") or measured.value < 0 or record.is_count(measured):
        return False
    if not record.definition:
        return True  # in an imported file, nothing says that one metric is another one rescaled
    return measured.metric not in _RESCALED and not (
        measured.metric == "latency" and record.measurement("token_per_sec")
    )


def _pooled(latest: Measurement, runs: list[CaseResult]) -> Measurement:
    found = list(filter(None, (run.measurement(latest.metric) for run in runs)))
    if runs[-1].is_added(latest):
        found = [one for one in found if (one.unit, one.better) == (latest.unit, latest.better)]
    rounds = [convert(value, one.unit, latest.unit) for one in found for value in one.rounds or [one.value]]
    return latest.model_copy(update={"value": statistics.median(rounds), "rounds": rounds})


def _target(record: CaseResult, measured: Measurement) -> Target:
    exact, own = record.is_exact(measured), record.is_added(measured) and not percentile_of(measured.metric)
    value, unit = (measured.value, measured.unit) if exact else readable(measured.value, measured.unit)
    return Target.model_construct(
        benchmark=record.case.benchmark,
        case={name: record.case.settings[name] for name in record.case.chosen},
        exact=True,
        metric=measured.metric,
        value=value if exact else _rounded(value),
        unit=None if unit in ("", "x", "ratio", "count") else unit,
        tolerance=default_tolerance(record, measured) if exact else _tolerance(record, measured),
        better=measured.better if own else None,
    )


def _tolerance(record: CaseResult, measured: Measurement) -> float:
    spread = 0.0
    if len(measured.rounds) > 1 and min(measured.rounds) > 0:
        spread = min(statistics.stdev(map(math.log, measured.rounds)), 1.0)
    elif len(measured.rounds) > 1 and measured.value and record.is_added(measured):
        spread = min(statistics.stdev(measured.rounds) / abs(measured.value), 1.0)
    noise = math.expm1(SPREADS * spread) if measured.better == "lower" else -math.expm1(-SPREADS * spread)
    drifts = not record.is_added(measured) or is_timing(measured.unit)
    least = max(_least_tolerance(measured.metric) * drifts, default_tolerance(record, measured))
    return math.ceil(round(100 * max(min(noise, MOST_TOLERANCE[measured.better]), least), 6)) / 100


def _least_tolerance(metric: str) -> float:
    return METRICS.get(metric, METRICS["latency"]).tolerance


def _no_looser(target: Target, measured: Measurement, old_value: float, old_tolerance: float) -> float:
    """A better value with a wider tolerance could let through what failed before."""
    sign = 1 if measured.better == "lower" else -1
    worst = old_value + sign * abs(old_value) * old_tolerance
    room = sign * (worst - measured.value) / abs(measured.value) if measured.value else math.inf
    return min(target.tolerance or 0.0, math.floor(100 * min(room, 100)) / 100)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")

"""Holds one unpaired measurement against what is expected of it."""

import math
import statistics
from collections.abc import Mapping

from bench_ci.model.metrics import follows_machine
from bench_ci.model.results import Measurement
from bench_ci.model.units import show
from bench_ci.model.verdict import Row
from bench_ci.stats import intervals
from bench_ci.targets.expectation import Expectation, Past, is_stale

NOTABLY_SLOWER = 1.05


def hold(row: Row, measured: Measurement, expected: Expectation, probes: Mapping[str, list[float]], tests: int) -> Row:
    """Fills in the row. `tests` is how many such judgements share the run's false-alarm rate."""
    _hold_alone(row, measured, expected, probes, tests)
    if expected.past and (change := expected.past.change) and change.new is not None:
        # A run that is back at the old level is the cure.
        halfway = Expectation((expected.value + change.new) / 2, 0)
        if not halfway.met_by(measured.value, measured.better):
            row.commit = change.commit
            if row.verdict != "regressed":
                row.verdict = "regressed" if expected.past.sure else "inconclusive"
                doubt = change.reason or "among so many series, that may still be chance"
                row.reason = f"has stayed worse than {show(expected.value, measured.unit)}"
                row.reason += "" if expected.past.sure else f", but {doubt}"
    return row


def _hold_alone(
    row: Row, measured: Measurement, expected: Expectation, probes: Mapping[str, list[float]], tests: int
) -> None:
    row.baseline, row.change = expected.value, intervals.change(measured.value, expected.value)
    noise = _log_ratio(measured, expected)
    if noise:
        margin = noise.margin(0.025)
        row.low, row.high = intervals.as_change(noise.center - margin), intervals.as_change(noise.center + margin)
    wanted = f"the {expected.source} of {show(expected.value, measured.unit)}"
    if expected.met_by(measured.value, measured.better):
        far_better = is_stale(measured, expected)
        row.verdict = "improved" if far_better else "pass"
        if far_better and expected.source == "target":
            row.reason = f"far better than {wanted}, which is stale; `bench-ci targets update` tightens it"
        return
    missed = f"misses {wanted}" + (f" by more than {100 * expected.tolerance:g}%" if expected.tolerance else "")
    row.verdict = "inconclusive"
    if expected.exact:
        # The two may look alike once they are rounded.
        excess = "" if expected.tolerance else f" by {show(measured.value - expected.value, measured.unit)}"
        row.verdict, row.reason = "regressed", missed + excess
    elif excuse := _slow_machine(measured, expected, probes):
        row.reason = f"{missed}, but {excuse}"
    elif expected.past and not _unheard_of(measured, expected.past, tests):
        row.reason = f"{missed}, but this series is too noisy for one run to tell"
    elif not _beyond_noise(measured, expected, noise, tests):
        row.reason = f"{missed}, but its {len(measured.rounds)} rounds disagree too much to be sure"
    else:
        row.verdict, row.reason = "regressed", missed


def _unheard_of(measured: Measurement, past: Past, tests: int) -> bool:
    if Expectation(past.worst, 0).met_by(measured.value, measured.better):
        return False
    if min(measured.value, past.level) <= 0:
        return True
    return abs(math.log(measured.value) - math.log(past.level)) > past.noise.margin(intervals.FALSE_ALARM_RATE / tests)


def _log_ratio(measured: Measurement, expected: Expectation) -> intervals.Estimate | None:
    if len(measured.rounds) < 2 or min(*measured.rounds, *expected.rounds, expected.value, measured.value) <= 0:
        return None
    new = intervals.estimate([math.log(value) for value in measured.rounds])
    old_error = (
        intervals.estimate([math.log(value) for value in expected.rounds]).error if len(expected.rounds) > 1 else 0
    )
    center = math.log(measured.value) - math.log(expected.value)
    return intervals.Estimate(center, math.hypot(new.error, old_error), new.degrees)


def _beyond_noise(measured: Measurement, expected: Expectation, noise: intervals.Estimate | None, tests: int) -> bool:
    """Every round misses, or the rounds together rule the expected value out."""
    best = (min if measured.better == "lower" else max)(measured.rounds or [measured.value])
    clear_of_baseline = all(Expectation(old, 0).shortfall(best, measured.better) > 0 for old in expected.rounds)
    if not expected.met_by(best, measured.better) and clear_of_baseline:
        return True
    return noise is not None and abs(noise.center) > noise.margin(intervals.FALSE_ALARM_RATE / tests)


def _slow_machine(measured: Measurement, expected: Expectation, probes: Mapping[str, list[float]]) -> str:
    shared = [name for name, rates in probes.items() if name in expected.probes and rates and min(rates) > 0]
    if not (shared and follows_machine(measured.metric, measured.unit)):
        return ""
    slowdown, name = max((expected.probes[name] / statistics.median(probes[name]), name) for name in shared)
    corrected = measured.value / slowdown if measured.better == "lower" else measured.value * slowdown
    if slowdown < NOTABLY_SLOWER or not expected.met_by(corrected, measured.better):
        return ""
    return f"the machine explains that: its {name.partition('@')[0]} probe took {slowdown - 1:.0%} longer too"

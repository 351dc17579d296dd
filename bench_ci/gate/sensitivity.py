"""From a machine's comparison with itself, the smallest slowdown that it can show."""

import math

from bench_ci.gate import paired
from bench_ci.gate.rows import RowMaker
from bench_ci.model.results import Results
from bench_ci.model.verdict import Report
from bench_ci.stats.intervals import FALSE_ALARM_RATE, Estimate, as_change, estimate
from bench_ci.stats.sequential import CHECKPOINTS, FEWEST_ROUNDS, LEAST_SPREAD, ratios

# The comparison that the answer is about.
CASES, ROUNDS, POWER = 12, 24, 0.95
GOOD_ENOUGH = 0.05


def judge_machine(results: Results) -> Report:
    report, smallest = Report(), []
    done = {record.case.id: record for record in results.cases}
    for case in results.planned:
        make, record = RowMaker(case, results.device.id), done.get(case.id)
        if record and record.status != "ok":
            report.rows.append(make.not_measured(record))
        elif not record or not record.pairing or len(record.pairing.rounds) < FEWEST_ROUNDS:
            report.rows.append(make("latency", "missing", reason="too few rounds to judge; --budget allows more time"))
        else:
            typical = [ratios(one).typical for one in record.pairing.rounds]
            smallest.append(_detectable(estimate(typical), len(typical)))
            row = paired.case_rows(record, results, make, {})[0]
            # Both sides ran the same code, so a change that the gate believes in is the machine's.
            row.verdict = (
                "inconclusive" if row.verdict in ("regressed", "improved") or smallest[-1] > GOOD_ENOUGH else "pass"
            )
            row.reason = "" if row.verdict == "pass" else f"too noisy here to show a change of {GOOD_ENOUGH:.0%}"
            report.rows += [row, make("detectable_change", "pass", value=100 * smallest[-1], unit="%")]
    if smallest:
        report.notes.append(
            f"The smallest change that this machine can detect in every kind of workload is {max(smallest):.1%}: "
            f"{POWER:.0%} of the time, among {CASES} cases, within {ROUNDS} rounds."
        )
    return report


def _detectable(found: Estimate, rounds: int) -> float:
    error = max(found.error * math.sqrt(rounds), LEAST_SPREAD) / math.sqrt(ROUNDS)
    projected = Estimate(0.0, error, estimate(range(ROUNDS)).degrees)
    level = FALSE_ALARM_RATE * paired.TIMING_SHARE / CASES / len(CHECKPOINTS)
    return as_change(projected.margin(level) + projected.margin(1 - POWER))

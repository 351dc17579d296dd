"""Holds results against their plan: every job has reported, and together they ran each case once."""

from collections import defaultdict
from collections.abc import Mapping

from bench_ci.gate.rows import run_error
from bench_ci.model.plan import Plan, PlannedRunner
from bench_ci.model.results import Results, measured_at
from bench_ci.model.verdict import Row, Verdict


def check_against_plan(
    plan: Plan, everything: list[Results], causes: Mapping[str, str] | None = None
) -> tuple[list[Results], list[Row]]:
    """The results that count, and a failing row for whatever is amiss. `causes` tells why shards stopped, by name."""
    attempts: dict[tuple[str, int], list[Results]] = defaultdict(list)
    for results in everything:
        attempts[results.shard.runner, results.shard.index].append(results)
    counted: list[Results] = []
    rows, plan_id = [], plan.id
    for runner in plan.runners:
        shards = []
        for index in range(1, runner.shards + 1):
            name = runner.shard_name(index)
            last = max(attempts[runner.name, index], key=lambda one: (one.job.attempt, measured_at(one)), default=None)
            if last is None:
                cause = (causes or {}).get(name, "it was lost or cancelled")
                rows.append(_row(runner, name, "missing", f"this shard has no results: {cause}"))
            elif fault := _fault(last, runner, plan_id, plan.commit):
                rows.append(_row(runner, name, "missing", fault))
            else:
                shards.append(last)
        rows += _faults_together(runner, shards)
        counted += shards
    if len({results.revision.commit for results in counted}) > 1:
        rows.append(run_error("(plan)", "the shards measured different commits"))
    return counted, rows


def _fault(results: Results, runner: PlannedRunner, plan_id: str, commit: str) -> str:
    if results.imported_from or results.shard.count != runner.shards or results.shard.plan not in ("", plan_id):
        return "this shard's results belong to another plan"
    if not results.shard.plan and commit not in ("", results.revision.commit):
        return "this shard's results are of another commit than the plan"
    if not (results.planned or results.cases) and not (
        runner.estimated and results.finished and results.shard.index > 1
    ):
        return "this shard's results are empty"
    device = results.device
    # A matrix without runners takes whatever device there is.
    if runner.name and (
        device.kind != runner.device or (device.kind == "cpu" and runner.arch not in ("", device.arch))
    ):
        return f"this shard ran on {device.id}, which is not the device that was planned"
    return ""


def _faults_together(runner: PlannedRunner, shards: list[Results]) -> list[Row]:
    name = f"runner {runner.name}".rstrip()
    by_list = defaultdict(list)
    for results in shards:
        by_list[results.shard.fingerprint, results.shard.split].append(str(results.shard.index))
    if len(by_list) > 1:
        groups = " against ".join(", ".join(indexes) for indexes in by_list.values())
        differing = "lists of cases" if len({ids for ids, _ in by_list}) > 1 else "ways to split the cases"
        reason = f"its shards have different {differing} ({groups}), so some cases may not have run"
        return [_row(runner, name, "error", reason)]
    records = [record for results in shards for record in results.cases]
    if len(shards) == runner.shards and all(record.status == "skipped" for record in records):
        return [_row(runner, name, "missing", "nothing was measured on it")]
    return []


def _row(runner: PlannedRunner, name: str, verdict: Verdict, reason: str) -> Row:
    return Row(name, name, f"{runner.device}/{runner.arch}".rstrip("/"), "latency", verdict, reason=reason)

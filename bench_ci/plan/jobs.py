"""From a matrix to its CI jobs. No benchmark is imported, so this needs neither torch nor the user's libraries."""

import math
from pathlib import Path

from bench_ci.model.plan import MAX_JOBS, Plan, PlannedRunner
from bench_ci.model.results import Results
from bench_ci.plan.balance import balance
from bench_ci.plan.durations import recorded_durations
from bench_ci.plan.labels import Labels, chosen_runners, known_labels
from bench_ci.plan.matrix import Matrix, Runner
from bench_ci.plan.what import is_built_in_matrix, matrix_file, resolve
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import YamlFile


def read_matrix(path: Path) -> Matrix:
    file = matrix_file(str(path))
    if not file:
        raise InputError(f"'{path}' is not a matrix, which is a .yaml file; `bench-ci init` writes one")
    return YamlFile(file).validate(Matrix)


def make_plan(path: Path, labels: Labels, history: list[Results], commit: str = "") -> Plan:
    matrix = read_matrix(path)
    if (count := len(matrix.runners)) > MAX_JOBS:
        raise InputError(f"{path} has {count} runners, and GitHub allows {MAX_JOBS} jobs in a matrix; split it")
    # Finds a wrong path or name now, and not on each of the machines.
    whats = [resolve([str(path)], name or None, None) for name in matrix.runners or [""]]
    # The gate may run on a machine where bench-ci is installed elsewhere.
    targets = [] if is_built_in_matrix(str(path)) else list(map(str, whats[0].targets))
    plan = Plan(format="bench-ci-plan", matrix=str(path), commit=commit, targets=targets, labels=labels)
    plan.runners = [_plan_runner(name, runner, history) for name, runner in chosen_runners(matrix, labels).items()]
    _keep_to_limit(plan)
    if not plan.runners:
        plan.notes.append(f"No job is selected. These labels choose some: {', '.join(known_labels(matrix))}.")
    plan.notes += [
        f"No durations are recorded for {runner.name or 'this matrix'}, so its shards are balanced by count."
        for runner in plan.runners
        if not runner.durations and (runner.shards > 1 or (runner.name and matrix.runners[runner.name].shard_time))
    ]
    return plan


def _plan_runner(name: str, runner: Runner, history: list[Results]) -> PlannedRunner:
    durations = recorded_durations(history, name, runner.device, runner.arch or "")
    estimate = _shards_for(list(durations.values()), runner.shard_time) if runner.shard_time and durations else None
    # The count may be beyond the limit until the whole plan is cut down to it.
    return PlannedRunner.model_construct(
        name=name,
        runs_on=runner.labels,
        device=runner.device,
        arch=runner.arch or "",
        image=runner.image or "",
        shards=estimate or runner.shards,
        estimated=bool(estimate),
        durations=durations,
    )


def _shards_for(seconds: list[float], shard_time: float) -> int:
    """The fewest that each end in time, or as soon as the longest case does."""
    allowed = max(shard_time, *seconds)
    fewest, most = max(math.ceil(sum(seconds) / allowed), 1), min(len(seconds), MAX_JOBS + 1)
    while fewest < most:
        count = (fewest + most) // 2
        if all(sum(seconds[item] for item in shard) <= allowed for shard in balance(seconds, count)):
            most = count
        else:
            fewest = count + 1
    return most


def _keep_to_limit(plan: Plan) -> None:
    asked = [runner.shards for runner in plan.runners]
    if sum(asked) <= MAX_JOBS:
        return
    for runner in plan.runners:
        runner.shards = 1
    for _ in range(MAX_JOBS - len(asked)):
        max(zip(asked, plan.runners, strict=True), key=lambda pair: pair[0] / pair[1].shards)[1].shards += 1
    plan.notes.append(
        f"The matrix asks for more than the {MAX_JOBS} jobs that GitHub allows. "
        "Every case still runs, in fewer and longer shards."
    )

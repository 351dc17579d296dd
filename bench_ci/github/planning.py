"""A plan as a job's `strategy.matrix`, and the events that are no reason to make one."""

import json
import re
from typing import Any

from bench_ci.github.event import Event
from bench_ci.model.plan import Plan, PlannedRunner
from bench_ci.plan.labels import ACCEPT, known_labels
from bench_ci.plan.matrix import Matrix
from bench_ci.util.errors import InputError

_HOSTED = {"": "ubuntu-24.04", "x86_64": "ubuntu-24.04", "arm64": "ubuntu-24.04-arm"}


def is_unrelated_label(event: Event, matrix: Matrix) -> bool:
    """Taking away a label that chose jobs is unrelated too: it must not turn their failure into a pass."""
    label = str(event.get("label", "name") or "").casefold()
    if not event.proposes or label == ACCEPT:
        return False
    action = event.get("action")
    return action == "unlabeled" or (action == "labeled" and label not in known_labels(matrix))


def matrix_jobs(plan: Plan) -> list[dict[str, Any]]:
    """Durations stay out of it: a job's outputs are small."""
    if not plan.runners and plan.labels is None:
        raise InputError(f"{plan.matrix} has no jobs")
    return [
        {
            "number": number,
            "name": runner.shard_name(index),
            "runner": runner.name,
            "shard": f"{index}/{runner.shards}",
            "runs-on": _runs_on(runner, plan.matrix),
            "device": runner.device,
            "in-image": runner.image not in ("", "none"),
        }
        for number, (runner, index) in enumerate(plan.jobs, 1)
    ]


def as_output(jobs: list[dict[str, Any]]) -> str:
    """JSON that spells no word. GitHub drops a job's output that holds a secret, such as a key's id of `bench`."""

    def escaped(text: re.Match[str]) -> str:
        units = json.loads(text[0]).encode("utf-16-be", "surrogatepass")
        return '"' + "".join(f"\\u{units[at : at + 2].hex()}" for at in range(0, len(units), 2)) + '"'

    return re.sub(r'"(?:[^"\\]|\\.)*"', escaped, json.dumps(jobs, separators=(",", ":")))


def _runs_on(runner: PlannedRunner, matrix: str) -> list[str]:
    if not runner.runs_on and runner.device != "cpu":
        raise InputError(
            f"{matrix}: the runner '{runner.name}' needs `labels`, as GitHub's own have no {runner.device}"
        )
    return runner.runs_on or [_HOSTED[runner.arch]]

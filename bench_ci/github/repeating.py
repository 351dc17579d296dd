"""After an unrelated label: the conclusion of the gate that really judged this commit.

GitHub looks for a required check in a workflow's newest run, so each run must report it. The runs are asked, and not
the checks, since a gate has no check yet while its shards measure.
"""

import os
from typing import Any

from bench_ci.github.api import Api, ApiError
from bench_ci.github.event import Event
from bench_ci.util.errors import ServiceError

REPEATING_STEP = "Repeat the verdict"
POLL_SECONDS = 60
MOST_POLLS = 340
"""Within the job's six hours."""


def conclusion_to_repeat(api: Api, event: Event, own_run: int) -> tuple[str, int]:
    """With the run that it comes from, which is waited for."""
    try:
        workflow = api.get(f"actions/runs/{own_run}")["workflow_id"]
        names = _own_names(_gates(api, own_run))
        for _ in range(MOST_POLLS):
            if found := _look(api, event, workflow, own_run, names):
                return found
            api.sleep(POLL_SECONDS)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        raise ApiError(f"{error}; to repeat the last verdict, the job needs `actions: read`", error.status) from error
    raise ServiceError("the run that measures this commit has not ended; re-run this job when it has")


def _look(api: Api, event: Event, workflow: int, own_run: int, names: set[str]) -> tuple[str, int] | None:
    """None while the newest run that may be measuring has no conclusion."""
    runs = api.items(f"actions/workflows/{workflow}/runs", "workflow_runs", head_sha=event.head, event=event.name)
    for run in sorted((run for run in runs if run["id"] != own_run), key=lambda run: -run["id"]):
        gates = [job for job in _gates(api, run["id"]) if job["name"] in names]
        if any(map(_repeats, gates)):
            continue
        if len(gates) >= len(names) and all(job["status"] == "completed" for job in gates):
            return next((job["conclusion"] for job in gates if job["conclusion"] != "success"), "success"), run["id"]
        if run["status"] != "completed":
            return None
    raise ServiceError("no run has judged this commit, so there is no verdict to repeat; push, or reopen it")


def _gates(api: Api, run: int) -> list[dict[str, Any]]:
    return [job for job in api.items(f"actions/runs/{run}/jobs", "jobs") if job["name"].endswith("/ gate")]


def _own_names(gates: list[dict[str, Any]]) -> set[str]:
    """A workflow may call ours several times. Where the runner does not tell which call this is, all must pass."""
    if not gates:
        raise ServiceError("GitHub does not list this job in its run yet; re-run it")
    runner = os.environ.get("RUNNER_NAME", "")
    own = [job for job in gates if job["status"] != "completed" and job.get("runner_name") == runner]
    return {job["name"] for job in own or gates}


def _repeats(job: dict[str, Any]) -> bool:
    return any(
        step["status"] == "in_progress" or step["conclusion"] in ("success", "failure")
        for step in job.get("steps") or ()
        if step["name"] == REPEATING_STEP
    )

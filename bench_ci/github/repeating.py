"""After an unrelated label: the conclusion of the gate that really judged this commit.

GitHub looks for a required check in a workflow's newest run, so each run must report it. The runs are asked, and not
the checks, since a gate has no check yet while its shards measure.
"""

import os
from collections import Counter
from typing import Any

from bench_ci.github.api import Api, ApiError
from bench_ci.github.event import Event
from bench_ci.util.errors import ServiceError

REPEATING_STEP = "Repeat the verdict"
POLL_SECONDS = 150
LONGEST_WAIT_SECONDS = 340 * 60
"""Within the job's six hours."""
_POLLS_THAT_LIST_JOBS = (0, 1, 4, 16, 64)


def conclusion_to_repeat(api: Api, event: Event, own_run: int) -> tuple[str, int]:
    """With the run that it comes from, which is waited for."""
    try:
        workflow = api.get(f"actions/runs/{own_run}")["workflow_id"]
        watch, waited = _Watch(api, own_run), 0
        while waited < LONGEST_WAIT_SECONDS:
            path = f"actions/workflows/{workflow}/runs"
            runs = list(api.items(path, "workflow_runs", head_sha=event.head, event=event.name))
            if found := watch.look(runs):
                return found
            api.sleep(seconds := min(_interval(runs, own_run), LONGEST_WAIT_SECONDS - waited))
            waited += seconds
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        raise ApiError(f"{error}; to repeat the last verdict, the job needs `actions: read`", error.status) from error
    raise ServiceError("the run that measures this commit has not ended; re-run this job when it has")


def _interval(runs: list[dict[str, Any]], own_run: int) -> int:
    """A repository has 1,000 requests an hour. The newest run's check is the one awaited, and the rest share a rate."""
    if all(run["id"] <= own_run for run in runs):
        return POLL_SECONDS
    return POLL_SECONDS * max(sum(run["status"] != "completed" for run in runs) - 1, 1)


class _Watch:
    """Lists a run's jobs as seldom as it can, since the list of runs tells when one has ended."""

    def __init__(self, api: Api, own_run: int) -> None:
        self.api, self.names = api, _own_names(_gates(api, own_run))
        self.without_verdict = {own_run}
        self.at_gate: set[int] = set()
        self.polls: Counter[int] = Counter()

    def look(self, runs: list[dict[str, Any]]) -> tuple[str, int] | None:
        """None while the newest run that may be measuring has no conclusion."""
        for run in sorted((run for run in runs if run["id"] not in self.without_verdict), key=lambda run: -run["id"]):
            number, ended = run["id"], run["status"] == "completed"
            # Now and then all the same: it may turn out to repeat too, or have long jobs besides ours.
            due = self.polls[number] in _POLLS_THAT_LIST_JOBS or number in self.at_gate
            self.polls[number] += 1
            if not (ended or due):
                return None
            gates = [job for job in _gates(self.api, number) if job["name"] in self.names]
            if not any(map(_repeats, gates)):
                if len(gates) >= len(self.names) and all(job["status"] == "completed" for job in gates):
                    return next(
                        (job["conclusion"] for job in gates if job["conclusion"] != "success"), "success"
                    ), number
                if not ended:
                    self.at_gate.update([number] if gates else [])
                    return None
            self.without_verdict.add(number)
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

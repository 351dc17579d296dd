"""Which CI job is measuring, from GitHub's variables."""

import os
import re

from bench_ci.model.results import Job, Revision


def current_job() -> Job:
    env = os.environ
    pull_request = re.fullmatch(r"refs/pull/(\d+)/\w+", env.get("GITHUB_REF", ""))
    attempt = env.get("GITHUB_RUN_ATTEMPT", "")
    return Job(
        repository=env.get("GITHUB_REPOSITORY", ""),
        run=env.get("GITHUB_RUN_ID", ""),
        name=env.get("GITHUB_JOB", ""),
        leg=env.get("BENCH_CI_MATRIX_LEG", ""),
        attempt=int(attempt) if attempt.isdigit() else 1,
        event=env.get("GITHUB_EVENT_NAME", ""),
        pull_request=int(pull_request[1]) if pull_request else None,
    )


def with_branch(revision: Revision) -> Revision:
    """A CI checkout is often detached, and then only the job knows its branch."""
    ref = os.environ.get("GITHUB_REF", "")
    named = os.environ.get("GITHUB_HEAD_REF") or (
        ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else ""
    )
    return revision.model_copy(update={"branch": revision.branch or named})

"""Comments for a run that was not allowed to: a fork's. All that such a run left behind is untrusted data."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from bench_ci.gate.rows import run_error
from bench_ci.github.api import Api
from bench_ci.github.event import Event
from bench_ci.github.pull_request import PullRequest, WorkflowRun
from bench_ci.model.gate_result import GateResult
from bench_ci.util.errors import InputError

PENDING_FILE = "comment.json"
MOST_COMMENTS = 20
_MAX_BYTES = 32 * 2**20
_NAME = re.compile(r"bench-ci-comment-(?P<key>[0-9a-f]{12})-(?P<attempt>\d{1,4})-[0-9a-f]+")
_REMARK = "The pull request's own workflow produced these numbers."


class PendingComment(BaseModel):
    """What the run would have said, before any label is applied."""

    result: GateResult
    pull_request: int
    labels: list[str] = []


def artifact_name(key: str, attempt: int, unique: str) -> str:
    return f"bench-ci-comment-{key}-{attempt}-{unique}"


def post_for(api: Api, event: Event) -> Iterator[str]:
    """Says what it did, line by line."""
    run = event.get("workflow_run")
    if event.name != "workflow_run" or not run:
        raise InputError(f"the `comment` action runs on workflow_run, not on {event.name}")
    artifacts = _newest_artifacts(api, run["id"]) if run["event"].startswith("pull_request") else {}
    numbers = _pull_requests(api, run) if artifacts else []
    if not numbers:
        yield "No open pull request is at that run's commit." if artifacts else "That run left no comment to post."
        return
    for key, artifact in list(artifacts.items())[:MOST_COMMENTS]:
        pending = _open(api.download(f"actions/artifacts/{artifact}/zip", _MAX_BYTES))
        # One branch may be proposed to several bases. The artifact may only choose among those.
        pull = PullRequest(api, pending.pull_request if pending.pull_request in numbers else numbers[0], key)
        result = pull.accept(_cleaned(pending.result))
        remark = _REMARK
        if not result.fails and run["conclusion"] != "success":
            if len(artifacts) == 1:
                result = _contradicted(result, run["conclusion"])
            remark += " The run as a whole did not succeed."
        yield pull.tell(
            result, WorkflowRun(run["id"], run.get("run_attempt", 1), run["head_sha"]), remark, pending.labels
        )


def _newest_artifacts(api: Api, run: int) -> dict[str, int]:
    """The id of the last attempt's artifact, for each comment."""
    found = [
        (int(name["attempt"]), artifact["id"], name["key"])
        for artifact in api.items(f"actions/runs/{run}/artifacts", under="artifacts")
        if (name := _NAME.fullmatch(artifact["name"])) and not artifact["expired"]
    ]
    return {key: artifact for _, artifact, key in sorted(found)}


def _pull_requests(api: Api, run: dict[str, Any]) -> list[int]:
    """The event's own list is empty for a fork."""
    source = (run.get("head_repository") or {}).get("full_name", "")
    return [
        pull["number"]
        for pull in api.items("pulls", state="open", head=f"{source.partition('/')[0]}:{run['head_branch']}")
        if pull["head"]["sha"] == run["head_sha"] and (pull["head"]["repo"] or {}).get("full_name") == source
    ]


def _open(archive: bytes) -> PendingComment:
    """Nothing is unpacked to disk."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened, opened.open(PENDING_FILE) as file:
            if opened.getinfo(file.name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("the other methods unpack without a limit")
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"the run's {PENDING_FILE} is larger than the limit of {_MAX_BYTES // 2**20} MiB")
        return PendingComment.model_validate_json(data)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError, OSError, ValueError) as error:
        raise InputError(f"the run's artifact holds no valid {PENDING_FILE}, so nothing is posted") from error


def _cleaned(claimed: GateResult) -> GateResult:
    """Only a label can accept anything."""
    suites = [one for one in claimed.report.suites if one.models > 0 and 0 <= one.passed <= one.models]
    report = replace(claimed.report, suites=suites)
    return GateResult(
        report=report, loosened=claimed.loosened, strict=claimed.strict, asked=claimed.asked, proposed=True
    )


def _contradicted(result: GateResult, conclusion: str) -> GateResult:
    reason = f"the run reported no failure, but its conclusion is '{conclusion}'"
    rows = [*result.report.rows, run_error("(run)", reason)]
    return result.model_copy(update={"report": replace(result.report, rows=rows)})

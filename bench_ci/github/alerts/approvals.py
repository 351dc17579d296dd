"""Finds the changes that a maintainer accepted with the label, on a pull request in their commit range."""

import functools
import re
from collections.abc import Iterator
from datetime import datetime, timezone

from pydantic import ValidationError

from bench_ci.github.accept_label import SeenFinding, accepted_limit, approved, find_approval, may_write
from bench_ci.github.alerts.worklist import DAY, Candidate
from bench_ci.github.api import Api, ApiError
from bench_ci.github.comment import Memory
from bench_ci.history.accepted import is_acceptable
from bench_ci.plan.labels import ACCEPT
from bench_ci.util.commits import is_commit

_HIDDEN_LINE = re.compile(r"<!-- bench-ci \S+ (\{.*?\}) -->")


def take_approvals(api: Api, candidates: list[Candidate]) -> list[str]:
    """Gives warnings. What cannot be read accepts nothing."""
    due = [one for one in candidates if _may_be_accepted(one)]
    try:
        if due:
            _take(api, due)
    except ApiError as error:
        cure = "; the caller must grant `pull-requests: read`" * (error.status in (403, 404))
        return [f"Changes that were accepted with {ACCEPT} may raise an alert: {error}{cure}"]
    return []


def _may_be_accepted(candidate: Candidate) -> bool:
    change = candidate.change
    ranged = is_commit(change.good) and is_commit(change.bad) and change.good != change.bad
    return ranged and change.stands and is_acceptable(change) and not change.answer.accepted


def _take(api: Api, due: list[Candidate]) -> None:
    @functools.cache
    def commits(good: str, bad: str) -> set[str]:
        return {one["sha"] for one in api.items(f"compare/{good}...{bad}", under="commits")}

    # A night may measure a commit long after it has taken it.
    since = datetime.fromtimestamp(max(min(one.last_good for one in due) - DAY, 0), timezone.utc)
    for found in api.items("issues", labels=ACCEPT, state="closed", since=f"{since:%Y-%m-%dT%H:%M:%SZ}"):
        number = found["number"]
        if not (found.get("pull_request") or {}).get("merged_at") or not (approval := find_approval(api, number)[0]):
            continue
        limits, merged = approved(list(_seen(api, number)), approval), api.get(f"pulls/{number}")["merge_commit_sha"]
        for candidate in due:
            change = candidate.change
            limit = accepted_limit(limits, change, candidate.device)
            if limit is not None and merged in commits(change.good, change.bad):
                said = f"accepted by {approval.by} on pull request {number}"
                # Two accepted slowdowns in one range add up.
                earlier = change.answer.up_to or 1
                up_to = max(limit, earlier) if change.unit == "count" else limit * earlier
                fields = {"accepted": said, "up_to": None if change.kind == "absence" else up_to}
                candidate.take(change.answer.model_copy(update=fields))


def _seen(api: Api, number: int) -> Iterator[SeenFinding]:
    """What our comments remember, whichever workflow wrote them. Anyone can copy the hidden line."""
    for comment in api.items(f"issues/{number}/comments"):
        line, author = _HIDDEN_LINE.match(comment.get("body") or ""), comment.get("user") or {}
        if line and (author.get("type") == "Bot" or may_write(api, author.get("login", "ghost"))):
            try:
                yield from Memory.model_validate_json(line[1]).seen
            except ValidationError:
                continue

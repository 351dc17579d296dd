"""What a maintainer accepted on a pull request raises no alert after the merge."""

import pytest
from github.local_api import BOT
from github.nights import commit_of, timed
from github.test_alerts import QUIET, nightly  # noqa: F401
from made_up import XEON

from bench_ci.github.pull_request import PullRequest, WorkflowRun
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results import PolicyChange
from bench_ci.model.verdict import Report, Row

MERGED = "d" * 40


@pytest.fixture
def merged(nightly, api, github):  # noqa: F811
    """Pull request 7 made gemv 50% slower and removed conv. It is merged between the last two nights."""
    row = Row("gemv", "gemv", XEON.id, "latency", "regressed", 1.5e-3, "s", 0.5, 0.48, 0.52)
    result = GateResult(report=Report([row]), loosened=[PolicyChange(subject="conv", change="is removed")])
    PullRequest(api, 7, "key").tell(result, WorkflowRun(1, 1, "a" * 40))
    github.label(7, "bench/accept")
    github.merge(7, MERGED, commit_of(QUIET), commit_of(QUIET + 1))
    nightly.measure(QUIET, lambda number: [timed("gemv", number, 1), timed("conv", number, 1)])
    return nightly


def test_an_accepted_slowdown_and_removal_open_nothing_and_the_history_agrees(merged):
    for _ in range(4):
        merged.measure(1, 1.5)
        merged.alert()
        assert {one.status for one in merged.changes()} == {"accepted"}
    assert not merged.issues and not merged.commands


@pytest.mark.parametrize(("low", "opened"), [(0.45, 0), (1.9, 1)])
def test_a_comparison_decides_where_the_nights_show_more_than_was_accepted(merged, low, opened):
    merged.measure(4, 3)
    merged.alert(change=low + 0.03, low=low, high=low + 0.06)
    assert ["more than was accepted by maintainer" in one["body"] for one in merged.issues] == [True] * opened


@pytest.mark.parametrize("flaw", ["another range", "no write access", "a stranger's comment", "labelled too early"])
def test_the_label_covers_nothing_else(merged, github, flaw):
    ((_, comment),) = github.comments
    if flaw == "another range":
        github.pulls[7]["merge_commit_sha"] = "e" * 40
    elif flaw == "no write access":
        github.label(7, "bench/accept", by="triager")
    elif flaw == "a stranger's comment":
        assert comment["user"] == BOT
        comment["user"] = {"login": "triager", "type": "User"}
    else:
        github.events[0][1]["created_at"] = "2020-01-01T00:00:00Z"
    merged.measure(4, 1.5)
    merged.alert()
    assert len(merged.issues) == 1 and "accepted" not in {one.status for one in merged.changes()}

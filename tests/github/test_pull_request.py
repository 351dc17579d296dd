"""The accepting label, the order of runs, and the action that comments for forks."""

import re

import pytest

from bench_ci.github.event import Event
from bench_ci.github.fork_comment import PENDING_FILE, PendingComment, artifact_name, post_for
from bench_ci.github.pull_request import PullRequest, WorkflowRun, earlier_labels
from bench_ci.model.command import Command
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results import PolicyChange
from bench_ci.model.verdict import Report, Row
from bench_ci.util.errors import InputError

KEY, HEAD, ACCEPT = "0123456789ab", "a" * 40, "bench/accept"
LOOSER = PolicyChange(subject="gemv", change="raises its accuracy tolerance from 0 to 0.01")


def row(case="gemv", change=0.10, verdict="regressed", device="cpu/x86_64/Xeon 1", **fields):
    return Row(case, case, device, "latency", verdict, 1e-3, "s", change, change - 0.02, change + 0.02, **fields)


def result(*rows, loosened=()):
    return GateResult(report=Report([row("norm", 0, "pass"), *rows]), loosened=list(loosened), proposed=True)


@pytest.fixture
def run(api):
    def verdict(*rows, loosened=(), head=HEAD):
        pull = PullRequest(api, 7, KEY)
        accepted = pull.accept(result(*rows, loosened=loosened))
        pull.tell(accepted, WorkflowRun(1, 1, head))
        return accepted.verdict

    return verdict


def test_the_label_accepts_what_was_reported_until_it_is_taken_off(run, github):
    assert run(row(), loosened=[LOOSER]) == "fail"
    github.label(7, ACCEPT)
    assert run(row(change=0.12, device="cpu/x86_64/Xeon 2"), loosened=[LOOSER]) == "pass"
    assert "Accepted by maintainer" in github.bodies()[0] and "1 accepted" in github.bodies()[0]
    assert LOOSER.change in github.bodies()[0].partition("Accepted by")[2]
    assert run() == "pass"
    assert run(row()) == "pass"
    github.label(7, ACCEPT, event="unlabeled")
    assert run(row()) == "fail"


@pytest.mark.parametrize(
    ("rows", "loosened"),
    [
        ([row("other")], []),
        ([row(change=0.5)], []),
        ([row(device="cuda/A100")], []),
        ([], [PolicyChange(subject="gemv", change="raises its accuracy tolerance from 0 to 0.9")]),
    ],
)
def test_what_is_new_or_worse_needs_the_label_again(run, github, rows, loosened):
    run(row(), loosened=[LOOSER])
    github.label(7, ACCEPT)
    for _ in range(2):
        assert run(*rows, loosened=loosened) == "fail"
    assert "Remove it and add it again" in github.bodies()[0]
    github.label(7, ACCEPT, event="unlabeled")
    github.label(7, ACCEPT)
    assert run(*rows, loosened=loosened) == "pass"


def test_a_label_given_in_advance_covers_nothing(run, github):
    github.label(7, ACCEPT)
    assert [run(row()), run(row())] == ["fail", "fail"]


def test_what_had_left_the_comment_is_not_covered(run, github):
    run(row())
    run(loosened=[LOOSER])
    github.label(7, ACCEPT)
    assert run(row(), loosened=[LOOSER]) == "fail"


@pytest.mark.parametrize("verdict", ["wrong", "error", "missing"])
def test_only_a_regression_can_be_accepted(run, github, verdict):
    run(row(), row(verdict=verdict))
    github.label(7, ACCEPT)
    assert run(row(verdict=verdict)) == "fail"


@pytest.mark.parametrize("by", ["triager", "labeler[bot]"])
def test_only_a_maintainer_can_accept(run, github, by):
    run(row())
    github.label(7, ACCEPT, by)
    assert run(row()) == "fail"
    assert "has no write access" in github.bodies()[0]


def test_a_run_of_an_earlier_commit_leaves_the_comment_alone(run, github):
    run()
    assert run(row(), head="b" * 40) == "fail"
    assert "bench-ci: pass" in github.bodies()[0]


def test_thousands_of_findings_fit_with_what_is_remembered_of_them(run, github):
    run(*(row(f"case{number}") for number in range(3000)))
    assert github.writes == [("POST", 201)]


@pytest.fixture
def comment_action(api, github):
    github.open_pull(7, HEAD, "stranger/kernels")
    github.open_pull(8, "b" * 40, "stranger/kernels")

    def post(pending, attempt=1, **changes):
        labels = ["bench/cuda", "} -->"]
        data = (
            pending
            if isinstance(pending, bytes)
            else PendingComment(result=pending, pull_request=8, labels=labels).model_dump_json()
        )
        github.add_artifact(5, artifact_name(KEY, attempt, "00"), {PENDING_FILE: data})
        run = {"id": 5, "event": "pull_request", "conclusion": "failure", "head_sha": HEAD, "head_branch": "change"}
        run |= {"head_repository": {"full_name": "stranger/kernels"}} | changes
        return list(post_for(api, Event("workflow_run", {"workflow_run": run})))

    return post


def test_the_comment_action_finds_the_pull_request_itself_and_takes_the_last_attempt(comment_action, github):
    comment_action(result(row("later")), attempt=2)
    comment_action(result(row("earlier")), attempt=1)
    assert "`later`" in github.bodies(7)[0] and not github.bodies(8)


@pytest.mark.parametrize("changes", [{"head_sha": "c" * 40}, {"head_repository": {"full_name": "stranger/other"}}])
def test_the_comment_action_comments_on_no_other_commit(comment_action, github, changes):
    assert comment_action(result(row()), **changes) == ["No open pull request is at that run's commit."]
    assert not github.writes


def test_the_comment_action_believes_no_pass_that_github_contradicts_and_no_acceptance(comment_action, github):
    comment_action(result().model_copy(update={"accepted_by": "maintainer", "accepted_rows": [row()]}))
    assert "bench-ci: fail" in github.bodies()[0] and "Accepted" not in github.bodies()[0]


def test_the_comment_action_shows_only_calls_of_ours(comment_action, github):
    comment_action(
        result(row("a", rerun=Command("x; make install")), row("b", rerun=Command("run", ("a;", "make", "clean"))))
    )
    assert "bench-ci 'x; make install'" in github.bodies()[0] and "bench-ci run 'a;' make clean" in github.bodies()[0]


def test_a_fork_s_comment_links_the_traces_of_its_own_run(comment_action, github):
    comment_action(result(row(traces=["kept/traces/a-base.trace.json.gz", "[a](http://b)"])))
    assert re.search(r"artifacts\]\(\S+/actions/runs/\d+#artifacts\)", github.bodies()[0])
    assert "`kept/traces/a-base.trace.json.gz`, `[a](http://b)`" in github.bodies()[0]


def test_a_fork_s_labels_are_remembered_through_later_runs_of_its_commit(comment_action, run, api):
    comment_action(result(row()))
    run()
    event = Event("pull_request", {"pull_request": {"number": 7, "head": {"sha": HEAD}}})
    assert earlier_labels(api, event, KEY, ["bench/cpu", "bench/cuda"]) == (["bench/cuda"], [])


def test_a_fork_s_regression_can_be_accepted(comment_action, run, github):
    comment_action(result(row()))
    github.label(7, ACCEPT)
    assert run(row()) == "pass"


@pytest.mark.parametrize("data", [b"", b"[]", b'{"result": {"report": {"rows": [1]}}}', b" " * 40_000_000], ids=len)
def test_a_damaged_artifact_is_refused(comment_action, github, data):
    with pytest.raises(InputError, match=PENDING_FILE):
        comment_action(data)
    assert not github.writes

"""What an unrelated label's run reports in the gate's place."""

import pytest
from github.local_api import Fault

from bench_ci.github.event import Event
from bench_ci.github.repeating import MOST_POLLS, conclusion_to_repeat
from bench_ci.util.errors import ServiceError

HEAD, GATE = "a" * 40, "bench / gate"


@pytest.fixture
def repeat(api, github):
    github.add_run(50, HEAD, {GATE: None}, "in_progress", repeats=True)
    return lambda: conclusion_to_repeat(api, Event("pull_request", {"pull_request": {"head": {"sha": HEAD}}}), 50)


@pytest.mark.parametrize("conclusion", ["success", "failure", "cancelled"])
def test_the_newest_real_gate_of_this_commit_counts(repeat, github, waits, conclusion):
    github.add_run(1, HEAD, {GATE: "success"})
    github.add_run(2, HEAD, {GATE: conclusion})
    github.add_run(3, HEAD, {GATE: "success"}, repeats=True)
    github.add_run(4, "b" * 40, {GATE: "success"})
    github.add_run(51, HEAD, {GATE: None}, "in_progress", repeats=True)
    assert (repeat(), waits) == ((conclusion, 2), [])


def test_a_run_that_still_measures_is_waited_for(repeat, api, github):
    github.add_run(1, HEAD, {GATE: "success"})
    github.add_run(51, HEAD, {"bench / plan": "success"}, "in_progress")
    stages = iter([None, "failure"])
    api.sleep = lambda _: github.add_run(51, HEAD, {GATE: next(stages)}, "in_progress")
    assert repeat() == ("failure", 51)


def test_the_wait_ends(repeat, github, waits, monkeypatch):
    assert MOST_POLLS < 360
    monkeypatch.setattr("bench_ci.github.repeating.MOST_POLLS", 2)
    github.add_run(1, HEAD, {}, "queued")
    with pytest.raises(ServiceError, match="has not ended"):
        repeat()
    assert len(waits) == 2


@pytest.mark.parametrize(("runner", "conclusion"), [(f"runner of {GATE}", "success"), ("unlisted", "failure")])
def test_each_call_of_a_workflow_repeats_its_own_gate(repeat, github, monkeypatch, runner, conclusion):
    monkeypatch.setenv("RUNNER_NAME", runner)
    github.add_run(1, HEAD, {GATE: "success", "llm / gate": "failure"})
    github.add_run(50, HEAD, {GATE: None, "llm / gate": None}, "in_progress", repeats=True)
    assert repeat() == (conclusion, 1)


def test_without_a_real_gate_or_the_permission_there_is_no_pass(repeat, github):
    github.add_run(1, HEAD, {})
    with pytest.raises(ServiceError, match="no run has judged this commit"):
        repeat()
    github.faults.append(Fault("GET", 403))
    with pytest.raises(ServiceError, match="needs `actions: read`"):
        repeat()

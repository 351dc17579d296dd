"""What an unrelated label's run reports in the gate's place."""

import pytest
from github.local_api import REPOSITORY, WRITER, Fault

from bench_ci.github.api import Api
from bench_ci.github.event import Event
from bench_ci.github.repeating import POLL_SECONDS, conclusion_to_repeat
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


def test_the_wait_ends_and_costs_little(repeat, github, waits):
    github.add_run(1, HEAD, {}, "queued")
    with pytest.raises(ServiceError, match="has not ended"):
        repeat()
    assert 300 * 60 < sum(waits) < 360 * 60
    assert sum(one.counted for one in github.traffic) == 4


def test_a_gate_is_not_waited_for_as_long_as_the_other_jobs_of_its_run(repeat, api, github, waits):
    github.add_run(1, HEAD, {"tests": None}, "in_progress")
    api.sleep = lambda seconds: (waits.append(seconds), github.add_run(1, HEAD, {GATE: "success"}, "in_progress"))
    assert repeat() == ("success", 1) and len(waits) == 1


def test_four_labels_stay_under_100_requests_while_a_run_measures_for_an_hour(github):
    """The runs begin together, so each first meets the others before they are known to repeat."""
    event, delays = Event("pull_request", {"pull_request": {"head": {"sha": HEAD}}}), {}
    for own in (2, 3, 4, 5):
        clock = [0]

        def sleep(seconds, own=own, clock=clock):
            clock[0] += seconds
            over = clock[0] >= 3600
            github.add_run(1, HEAD, {GATE: "failure"} if over else {}, "completed" if over else "in_progress")
            for run in (2, 3, 4, 5):
                gates = {GATE: None} if clock[0] or run == own else {}
                github.add_run(run, HEAD, gates, "in_progress", repeats=True)

        sleep(0)
        assert conclusion_to_repeat(Api(github.url, REPOSITORY, WRITER, sleep), event, own) == ("failure", 1)
        delays[own] = clock[0] - 3600
    of_plan_and_gate = 10
    assert len(github.traffic) + of_plan_and_gate < 100
    assert delays[5] <= POLL_SECONDS and max(delays.values()) <= 4 * POLL_SECONDS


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

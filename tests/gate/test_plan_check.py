import json

import pytest
from helpers import bench_ci, commit_all, write
from made_up import record, results

from bench_ci.gate.judge import Standards, judge
from bench_ci.gate.plan_check import check_against_plan
from bench_ci.gate.selection import newest_attempts
from bench_ci.model.device import Device
from bench_ci.model.plan import Plan, PlannedRunner, read_plan
from bench_ci.model.results import Job, Revision, Shard
from bench_ci.model.results_file import write_results
from bench_ci.util.errors import InputError

PLAN = Plan(format="bench-ci-plan", matrix="m.yaml", runners=[PlannedRunner(name="x86", arch="x86_64", shards=2)])
CRASH = {"status": "error", "reason": "crashed"}


def shard(index, fields=None, attempt=1, plan=PLAN, recorded=None, **others):
    mark = {"runner": "x86", "index": index, "count": 2, "fingerprint": "f", "split": "s", "plan": plan.id}
    others |= {"shard": Shard(**mark | (recorded or {})), "job": Job(run="1", attempt=attempt)}
    return results(record(f"case{index}", fields=fields), **others)


def test_every_shard_reported():
    counted, rows = check_against_plan(PLAN, [shard(2), shard(1)])
    assert ([one.shard.index for one in counted], rows) == ([1, 2], [])


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ([], "has no results: it was lost or cancelled"),
        ([shard(2, cases=[], planned=[])], "are empty"),
        ([shard(2, recorded={"plan": "older"})], "another plan"),
        ([shard(2, recorded={"count": 3, "plan": ""})], "another plan"),
        ([shard(2, recorded={"fingerprint": "g"})], "different lists of cases (1 against 2)"),
        ([shard(2, recorded={"split": "t"})], "different ways to split"),
        ([shard(2, device=Device(kind="cpu", arch="arm64"))], "not the device that was planned"),
        ([shard(2, revision=Revision(commit="b"))], "different commits"),
    ],
)
def test_a_shard_that_is_amiss_fails_the_gate(second, said):
    (row,) = check_against_plan(PLAN, [shard(1), *second])[1]
    assert row.verdict in ("missing", "error") and said in row.reason


def test_a_runner_that_skipped_everything_fails_the_gate():
    (row,) = check_against_plan(PLAN, [shard(index, {"status": "skipped"}) for index in (1, 2)])[1]
    assert (row.case, row.verdict) == ("runner x86", "missing")


@pytest.mark.parametrize("choose", [newest_attempts, lambda everything: check_against_plan(PLAN, everything)[0]])
def test_the_newest_attempt_counts_even_on_another_processor(choose):
    again = shard(2, attempt=2, device=Device(kind="cpu", arch="x86_64", name="Xeon 2"))
    assert judge(choose([again, shard(1), shard(2, CRASH)]), Standards()).verdict == "pass"
    assert judge(choose([shard(2, CRASH, attempt=2), shard(1), shard(2)]), Standards()).verdict == "fail"


def test_one_runner_does_not_hide_another_with_the_same_processor():
    everything = [shard(1, CRASH, recorded={"runner": "nightly-torch"}), shard(1)]
    assert judge(everything, Standards()).verdict == "fail"


def test_the_command_misses_a_whole_runner_and_an_empty_folder(tmp_path):
    plan = PLAN.model_copy(update={"runners": [*PLAN.runners, PlannedRunner(name="gpu", device="cuda", shards=1)]})
    write(tmp_path / "plan.json", json.dumps(plan.as_json()))
    (tmp_path / "none").mkdir()
    for index in (1, 2):
        write_results(shard(index, plan=plan), tmp_path / f"some/{index}.json")
    for folder, lost in (("some", ["gpu shard 1/1"]), ("none", ["x86 shard 1/2", "x86 shard 2/2", "gpu shard 1/1"])):
        done = bench_ci("gate", folder, "--plan", "plan.json", "--json", cwd=tmp_path)
        assert (done.code, [row["case"] for row in done.rows(verdict="missing")]) == (1, lost)


def test_results_of_an_earlier_commit_do_not_answer_for_a_new_plan(tmp_path):
    write(tmp_path / "m.yaml", "runners: {x86: {arch: x86_64, shards: 2}}\nbenchmarks: [micro]\n")
    plans = []
    for text in "ab":
        commit_all(write(tmp_path / "code", text).parent)
        plans.append(Plan.model_validate(bench_ci("plan", "m.yaml", "--json", cwd=tmp_path).json))
    old, new = plans
    for recorded, said in (({}, "another plan"), ({"plan": ""}, "another commit")):
        stale = [shard(index, plan=old, recorded=recorded, revision=Revision(commit=old.commit)) for index in (1, 2)]
        assert check_against_plan(old, stale)[1] == []
        assert [said in row.reason for row in check_against_plan(new, stale)[1]] == [True, True]


@pytest.mark.parametrize("text", ["", "[]", "{", '{"version": 1, "rows": []}', "[" * 100_000])
def test_another_file_is_no_plan(tmp_path, text):
    with pytest.raises(InputError, match="is not a plan"):
        read_plan(write(tmp_path / "plan.json", text))

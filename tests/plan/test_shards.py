import itertools
import json
from pathlib import Path

import pytest
from helpers import bench_ci, commit_all, write
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import record, results

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.results import Revision, Shard
from bench_ci.plan.balance import balance
from bench_ci.plan.cases import Choices, expand
from bench_ci.plan.durations import expected_seconds, recorded_durations
from bench_ci.plan.jobs import make_plan
from bench_ci.plan.shards import take_shard
from bench_ci.plan.what import resolve
from bench_ci.protocol import Benchmark
from bench_ci.store.baseline import read_recent
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError

MATRICES = Path(__file__).parents[2] / "matrices"
SELECTION = resolve(["micro"], None, None).selections[0]


def cases_of(count):
    params = {"n": [*range(count)]}
    return expand(
        [(SELECTION, [Benchmark(Path("b.py"), "a", params, params, ["cpu"], [], ["inference"], True, "")])], Choices()
    )


def night(seconds, **fields):
    return results(*(record("a", {"n": n}, duration=one) for n, one in enumerate(seconds)), **fields)


@settings(deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([None, "skip"]) | st.floats(0, 1e5), min_size=1, max_size=30), st.data())
def test_every_case_is_in_exactly_one_shard_whatever_order_each_finds_them_in(fates, data):
    count, cases = data.draw(st.integers(1, len(fates))), cases_of(len(fates))
    for one, fate in zip(cases, fates, strict=True):
        one.skip = "skipped" if fate == "skip" else ""
    durations = {one.case.id: fate for one, fate in zip(cases, fates, strict=True) if isinstance(fate, float)}
    shares = [take_shard(data.draw(st.permutations(cases)), index + 1, count, "", durations) for index in range(count)]
    assert sorted(one.case.id for share in shares for one in share.cases) == sorted(one.case.id for one in cases)
    assert len({(share.shard.fingerprint, share.shard.split) for share in shares}) == 1


def test_without_durations_the_split_is_by_count_and_says_so():
    shares = [take_shard(cases_of(7), index, 3, "", {}) for index in (1, 2, 3)]
    assert [len(share.cases) for share in shares] == [3, 2, 2]
    assert "by count" in shares[0].note


def test_a_long_case_gets_a_shard_of_its_own():
    share = take_shard(cases_of(5), 1, 2, "", {"a[n=0]": 1, "a[n=1]": 1, "a[n=3]": 90})
    assert [one.case.id for one in share.cases] == ["a[n=3]"]
    assert "3 of 5" in share.note


@settings(deadline=None, max_examples=40, derandomize=True)
@given(st.lists(st.integers(1, 100), min_size=1, max_size=7), st.integers(1, 3))
def test_the_slowest_shard_is_within_a_third_of_the_best_possible(seconds, count):
    best = min(
        max(sum(one for one, place in zip(seconds, places, strict=True) if place == shard) for shard in range(count))
        for places in itertools.product(range(count), repeat=len(seconds))
    )
    assert max(sum(seconds[item] for item in shard) for shard in balance(seconds, count)) <= 4 / 3 * best


def test_a_shard_with_no_cases_is_refused():
    with pytest.raises(InputError, match="shard 3/3 has no cases"):
        take_shard(cases_of(2), 3, 3, "", {})


def test_durations_are_recent_medians_of_the_same_runner_or_else_the_same_kind():
    history = [night([one], shard=Shard(runner="x86")) for one in (900, 900, 900, 900, 10, 11, 500, 12, 13)]
    history += [night([70], shard=Shard(runner="arm"), device=Device(kind="cpu", arch="arm64"))]
    assert recorded_durations(history, "x86", "cpu") == {"a[n=0]": 12}
    assert recorded_durations(history, "other", "cpu", "arm64") == {"a[n=0]": 70}
    assert recorded_durations(history, "x86", "cuda") == {}


def test_a_new_case_is_expected_to_cost_what_its_benchmark_does():
    cases = [Case(benchmark=name, settings={"n": n}) for name, n in ("a1", "a2", "b1", "c1", "d1")]
    assert expected_seconds(cases, {"a[n=1]": 60, "b[n=1]": 2, "c[n=1]": 1}) == [60, 60, 2, 1, 2]


def test_only_the_nearest_commits_of_a_store_are_read(tmp_path):
    commits = [commit_all(write(tmp_path / "code/file", str(number)).parent) for number in range(4)]
    upload([night([1], revision=Revision(commit=commit)) for commit in commits], str(tmp_path / "store"))
    assert [one.revision.commit for one in read_recent(str(tmp_path / "store"), tmp_path / "code", 2)] == commits[2:]
    assert len(read_recent(str(tmp_path / "store"), tmp_path, 3)) == 3


@pytest.fixture
def plan(tmp_path):
    def make(runners, labels=None, history=(), benchmarks="[micro]"):
        return make_plan(
            write(tmp_path / "m.yaml", f"runners: {runners}\nbenchmarks: {benchmarks}"), labels, list(history)
        )

    return make


@pytest.mark.parametrize(
    ("labels", "runners"),
    [
        (None, ["x86", "arm64", "cuda", "tpu"]),
        (["bench/all"], ["x86", "arm64", "cuda", "tpu"]),
        (["bench/cpu", "docs"], ["x86", "arm64"]),
        (["Bench/CUDA"], ["cuda"]),
        (["docs"], []),
        ([], []),
    ],
)
def test_labels_choose_runners(labels, runners):
    assert [runner.name for runner in make_plan(MATRICES / "pr.yaml", labels, []).runners] == runners


def test_labels_choose_entries_and_a_runner_with_none_left_gets_no_job(plan, tmp_path):
    benchmarks = "[{what: micro, runners: a}, {what: llm, pr_labels: bench/llm}]"
    assert [runner.name for runner in plan("{a: {}, b: {}}", [], benchmarks=benchmarks).runners] == ["a"]
    for labels, entries in (([], ["micro"]), (["bench/llm"], ["micro", "llm"])):
        assert [one.entry.what for one in resolve([str(tmp_path / "m.yaml")], "a", None, labels).selections] == entries


@pytest.mark.parametrize(("seconds", "shards"), [([], 3), ([30] * 8, 4), ([40] * 4, 4), ([600, 30, 30], 2), ([1], 1)])
def test_a_time_for_each_shard_gives_the_count(plan, seconds, shards):
    made = plan("{a: {shards: 3, shard_time: 1m}}", history=[night(seconds)])
    assert made.runners[0].shards == shards
    assert ("by count" in " ".join(made.notes)) == (not seconds)


def test_an_estimated_shard_may_turn_out_spare(plan):
    made = plan("{a: {shard_time: 1m}}", history=[night([60] * 3)])
    assert [len(take_shard(cases_of(2), index, 3, "a", {}, made).cases) for index in (1, 2, 3)] == [1, 1, 0]


def test_the_error_rate_is_shared_with_the_plan_s_other_runners(plan):
    assert take_shard(cases_of(4), 1, 2, "a", {}, plan("{a: {shards: 2}, b: {}, c: {}}")).shard.cases == 12


def test_more_than_256_jobs_become_fewer_and_longer(plan):
    made = plan("{a: {shards: 600}, b: {shards: 200}, c: {}}")
    assert [runner.shards for runner in made.runners] == [191, 64, 1]
    assert "256 jobs" in made.notes[0]


def test_the_command_needs_no_torch(tmp_path):
    write(tmp_path / "blocked/torch.py", "raise SystemExit('imported')")
    env = {"PYTHONPATH": str(tmp_path / "blocked")}
    done = bench_ci("plan", MATRICES / "nightly.yaml", "--json", cwd=tmp_path, env=env)
    assert done.code == 0
    assert done.rows(runner="tpu") == [
        {"runner": "tpu", "shard": shard, "runs_on": ["self-hosted", "linux", "tpu"]} for shard in ("1/2", "2/2")
    ]
    assert json.loads(done.out)["targets"] == [str(MATRICES / "targets")]

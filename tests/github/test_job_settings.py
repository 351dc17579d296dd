"""What the steps make of their surroundings: the store, git, the time allowed and earlier runs."""

import os
import shutil

import pytest
from github.consumer import Consumer
from helpers import git, write
from made_up import record, results

from bench_ci.execute.checkouts import copy_commit
from bench_ci.github.environment import trust_workspace
from bench_ci.github.inputs import Inputs
from bench_ci.github.job import ready_to_measure
from bench_ci.github.lost_store import why_store_is_lost
from bench_ci.measure.request import Request
from bench_ci.model.results_file import write_results

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"


@pytest.fixture
def consumer(tmp_path, github):
    made = Consumer(tmp_path, github)
    made.commit({"m.yaml": "runners: {cpu: {pr_labels: bench/CPU}}\nbenchmarks: [micro]\n"})
    made.check_out("main")
    return made


@pytest.fixture
def variables():
    before = dict(os.environ)
    yield os.environ
    os.environ.clear()
    os.environ.update(before)


@pytest.mark.parametrize(
    ("store", "hosted", "own"),
    [
        *((store, True, True) for store in ("bench-results", "./a", "file://a", "/checkout/a")),
        *((store, True, False) for store in ("/srv/a", "~/a", "file:///srv/a")),
        *((store, False, False) for store in ("", "git:a", "git+/srv/a#b", "s3://a/b", "gs://a")),
    ],
)
def test_which_stores_are_lost_with_the_job(variables, store, hosted, own):
    for kind, lost in (("github-hosted", hosted), ("self-hosted", own)):
        variables.update(RUNNER_ENVIRONMENT=kind, GITHUB_WORKSPACE="/checkout")
        assert bool(why_store_is_lost(store)) == lost


def test_the_workflow_refuses_such_a_store_and_the_actions_warn(step, tmp_path):
    done = step("plan", matrix="m.yaml", store="bench-results")
    assert (done.code, done.outputs) == (2, {}) and "git:BRANCH" in done.commands[0]
    write_results(results(record()), tmp_path / "results/results-1.json")
    for name in ("upload", "gate"):
        done = step(name, benchmarks="micro", store="bench-results")
        assert done.code == 0 and done.commands[0].startswith("::warning title=These results may be lost")


def test_a_label_that_was_taken_off_counts_until_the_next_push(consumer, github, step):
    event, given = consumer.propose({"a": "b"}), {"matrix": "m.yaml", "args": "--strict", "install": "true"}
    github.label(7, "bench/CPU")
    plan = step("plan", "pull_request", event, **given).outputs["file"]
    assert step("gate", "pull_request", event, plan=plan, outcome="failure", **given).code == 1
    github.label(7, "bench/CPU", event="unlabeled")
    github.label(7, "bench/accept")
    done = step("plan", "pull_request", event | {"action": "labeled", "label": {"name": "bench/accept"}}, **given)
    assert done.outputs["count"] == "1" and "was taken off" in done.out
    assert step("plan", "pull_request", consumer.propose({"a": "c"}), **given).outputs["count"] == "0"


@pytest.mark.parametrize("name", ["ARGS", "INSTALL", "PYTHON"])
def test_calls_that_differ_in_one_input_have_a_comment_each(variables, name):
    key = Inputs().comment_key
    variables[f"BENCH_CI_INPUT_{name}"] = "other"
    assert Inputs().comment_key != key


def test_loosened_args_are_listed_and_can_be_accepted(consumer, github, step, tmp_path, variables):
    workflow = "jobs: {bench: {steps: [{with: {benchmarks: micro, args: --threshold %s}}]}}"
    variables["GITHUB_WORKFLOW_REF"] = "acme/kernels/w.yml@refs/heads/main"
    consumer.commit({"w.yml": workflow % "3%"})
    event = consumer.propose({"w.yml": workflow % "9%"})
    write_results(results(record()), tmp_path / "results/results-1.json")
    assert step("gate", "pull_request", event, benchmarks="micro", args="--threshold 9%").code == 1
    assert "from 3% to 9%" in github.bodies()[0]
    github.label(7, "bench/accept")
    assert step("gate", "pull_request", event, benchmarks="micro", args="--threshold 9%").code == 0


def test_a_pull_request_cannot_ignore_itself(consumer, github, step, variables):
    workflow = "jobs: {bench: {steps: [{with: {benchmarks: micro, paths-ignore: '%s'}}]}}"
    variables["GITHUB_WORKFLOW_REF"] = "acme/kernels/w.yml@refs/heads/main"
    consumer.commit({"w.yml": workflow % "docs/**"})
    event, given = consumer.propose({"w.yml": workflow % "docs/** **"}), {"benchmarks": "micro", "paths_ignore": "**"}
    assert "ignored" not in step("prepare", "pull_request", event, **given).outputs
    step("gate", "pull_request", event, **given)
    assert "now ignores changes to" in github.bodies()[0]


@pytest.mark.parametrize(
    ("given", "budget"), [({}, 16200), ({"TIMEOUT_MINUTES": "20"}, 900), ({"ARGS": "--budget 1m"}, 60)]
)
def test_the_budget_fits_the_job(variables, given, budget):
    given = given | {"BASE": "b", "RESULTS": "r", "MATRIX": "m.yaml"}
    variables.update({f"BENCH_CI_INPUT_{name}": value for name, value in given.items()})
    assert Inputs().compare_options(Request(["m.yaml"])).limits.budget == budget


def test_the_workspace_is_trusted_by_a_file_that_keeps_the_user_s_settings(consumer, variables, tmp_path):
    own = write(tmp_path / 'a "home"/.gitconfig', "[some]\nsetting = kept\n")
    variables.pop("GIT_CONFIG_GLOBAL", None)
    variables.update(HOME=str(own.parent), RUNNER_TEMP=str(tmp_path), GITHUB_WORKSPACE=str(consumer.checkout))
    variables["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    trust_workspace()
    assert git(consumer.checkout, "rev-parse", "HEAD").strip() == consumer.sha
    listed = git(consumer.checkout, "config", "--global", "--includes", "--list").splitlines()
    assert {"some.setting=kept", f"safe.directory={consumer.checkout}"} <= set(listed)
    assert "safe" not in own.read_text()


@pytest.fixture
def with_pointer(consumer, variables, monkeypatch):
    variables.pop("GIT_LFS_SKIP_SMUDGE", None)
    consumer.commit({".gitattributes": "*.pt filter=lfs -text\n", "w.pt": POINTER})
    variables["GIT_LFS_SKIP_SMUDGE"] = "1"
    consumer.check_out("main")
    del variables["GIT_LFS_SKIP_SMUDGE"]
    monkeypatch.chdir(consumer.checkout)
    return consumer


@pytest.mark.parametrize(("install", "skipped"), [("", "1"), ("echo weights >w.pt", None)])
def test_lfs_files_are_left_as_pointers_only_if_the_checkout_s_are(with_pointer, install, skipped):
    ready_to_measure(install)
    assert os.environ.get("GIT_LFS_SKIP_SMUDGE") == skipped


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_base_is_copied_though_its_lfs_files_cannot_be_fetched(with_pointer, tmp_path):
    git(with_pointer.checkout, "lfs", "install", "--local")
    ready_to_measure("")
    copy_commit(with_pointer.checkout, with_pointer.sha, tmp_path / "copies/base")
    assert (tmp_path / "copies/base/w.pt").read_text() == POINTER

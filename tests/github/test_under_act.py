"""The real YAML, real torch and MinIO. act can pass by skipping, so these look at files, outputs and requests."""

import functools
import json
import os
import re

import pytest
from github import act, description
from github.consumer import Consumer
from github.local_api import READER
from github.nights import days_ago, like, slowed_history
from github.projects import PYPROJECT
from helpers import bench_ci, git, interpreter, write
from manual import FENCED, ROOT
from store import servers

from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload

pytestmark = [
    pytest.mark.act,
    pytest.mark.skipif(not os.environ.get("BENCH_CI_ACT_TIER"), reason="run .ci/act-tier, which isolates act"),
]

PR, NIGHTLY, COMMENT = (f".github/workflows/bench-{name}.yml" for name in ("pr", "nightly", "comment"))
ONE_STEP, ALERTS = ".github/workflows/one-step.yml", ".github/workflows/alerts-alone.yml"
KERNEL = "def square(x):\n    for _ in range({}):\n        y = x @ x\n    return y\n"
BENCHMARKS = """
    import os
    import kernels
    import torch
    from bench_ci import Workload, benchmark

    @benchmark(params={"width": WIDTHS})
    def square(width):
        with open(os.environ.get("STAND_INS", "..") + "/worker-variables", "w") as file:
            print(*(f"{name}={value}" for name, value in os.environ.items()), sep="\\n", file=file)
        return Workload(kernels.square, args=(torch.randn(width, width),))
"""
MATRIX = """
    runners:
      cpu: {labels: ubuntu-24.04, shards: %d}
      cuda: {labels: [self-hosted, cuda], device: cuda, pr_labels: bench/cuda}
    benchmarks: [{what: ../benchmarks, axes: {threads: 1}}]
"""
MISSED_TARGET = """
    device: {kind: cpu}
    targets: [{benchmark: square, case: {width: 96}, metric: peak_memory, value: 1, unit: B}]
"""
ONE_STEP_WORKFLOW = """
    name: Benchmarks
    on: [pull_request, push]
    jobs:
      bench:
        runs-on: ubuntu-24.04
        env: {DEPLOY_TOKEN: not-for-workers, DATABASE_URL: "postgres://ci:not-for-workers@db/x"}
        steps:
          - uses: actions/checkout@v7
          - id: bench
            uses: org/bench-ci@v1
            with:
              benchmarks: benchmarks
              store: git:bench-results
              paths-ignore: docs/** **/*.md
              args: --threads 1 --threshold 50% --rounds 1 --pass-env STAND_INS
          - if: always()
            env:
              VERDICT: ${{ steps.bench.outputs.verdict }}
              RESULTS: ${{ steps.bench.outputs.results }}
            run: |
              { echo "$VERDICT"; ls "$RESULTS"; git status --porcelain --untracked-files=no; } >"$STAND_INS/outputs"
"""
READS_THE_VERDICT = """
  after:
    needs: bench
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - env: {VERDICT: "${{ needs.bench.outputs.verdict }}"}
        run: echo "$VERDICT" >"$STAND_INS/outputs"
"""


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    assert description.FILE.exists()
    return act.publish(tmp_path_factory.mktemp("published"))


@pytest.fixture
def consumer(tmp_path, github):
    """Set up by `bench-ci init`. Its workflows are changed only to install nothing, and to be quick and sure."""
    made = Consumer(tmp_path, github)
    made.commit({"kernels.py": KERNEL.format(1), "benchmarks/bench_square.py": BENCHMARKS.replace("WIDTHS", "[96]")})
    assert bench_ci("init", cwd=made.origin).code == 0
    quick = "install: python -c 'import torch'\n      args: --threshold 50% --rounds 1 --pass-env STAND_INS"
    files = {name: re.sub("install: .*", quick, (made.origin / name).read_text()) for name in (PR, NIGHTLY)}
    made.commit({name: text + READS_THE_VERDICT for name, text in files.items()} | {ONE_STEP: ONE_STEP_WORKFLOW})
    return made


@pytest.fixture
def run(consumer, published, tmp_path_factory):
    home = tmp_path_factory.getbasetemp().parent if "PYTEST_XDIST_WORKER" in os.environ else published.parent
    return functools.partial(act.run, consumer, published, home / "environments")


def with_two_shards(consumer, matrix=MATRIX):
    benchmarks = BENCHMARKS.replace("WIDTHS", "[96, 128]")
    consumer.commit({"matrices/bench.yaml": matrix % 2, "benchmarks/bench_square.py": benchmarks})


def assert_workers_had_no_credentials(outcome):
    variables = dict(line.partition("=")[::2] for line in outcome.noted("worker-variables"))
    assert variables["GITHUB_ACTIONS"] == "true"
    assert not [name for name in variables if re.search("TOKEN|SECRET|INPUT_|^GITHUB_(OUTPUT|ENV|PATH|STEP_S)", name)]
    assert not [value for value in variables.values() if "-token" in value or "not-for-workers" in value]


def test_a_clean_pull_request_in_one_step(consumer, run, github):
    outcome = run(ONE_STEP, "pull_request", consumer.propose({"README": "words"}))
    assert outcome.jobs == [("bench", "success")]
    verdict, file = outcome.noted("outputs")
    assert verdict in ("pass", "inconclusive")
    (results,) = outcome.results()
    assert outcome.artifacts(f"*/{file}")
    assert results["comparison"]["base"]["commit"] == consumer.base
    assert results["software"]["torch"] and results["cases"][0]["pairing"]["rounds"]
    (comment,) = github.bodies()
    assert f"bench-ci: {verdict}" in comment and "square[width=96,threads=1]" in comment
    assert "bench-results" not in git(consumer.origin, "branch")
    assert_workers_had_no_credentials(outcome)


def test_the_readme_s_job_runs_as_it_is_printed(consumer, run, github, tmp_path):
    (example,) = (text for tag, text in FENCED.findall((ROOT / "README.md").read_text()) if tag == "yaml")
    project = PYPROJECT.replace(', "helper"', "") + "    [tool.setuptools]\n    py-modules = ['kernels']\n"
    consumer.commit({ONE_STEP: example, "pyproject.toml": project, ".gitignore": "*.egg-info\n"})
    # It installs the project, which must not reach the tests' own environment.
    python = interpreter(tmp_path / "python")
    write(python.with_name("pip"), f'#!/bin/sh\nexec {python} -m pip "$@"').chmod(0o755)
    event = consumer.propose({"kernels.py": KERNEL.format(12)})
    outcome = run(ONE_STEP, "pull_request", event, PATH=f"{python.parent}:{os.defpath}")
    assert outcome.jobs == [("bench", "failure")] and "Successfully installed kernels-1" in outcome.log
    (comment,) = github.bodies()
    assert "| **regressed** | `square[width=96]` | latency |" in comment


def test_a_push_that_misses_its_target_fails_and_is_kept(consumer, run, github):
    consumer.commit({"matrices/targets/cpu.yaml": MISSED_TARGET})
    consumer.check_out("main")
    outcome = run(ONE_STEP, "push", {"ref": "refs/heads/main"})
    assert outcome.jobs == [("bench", "failure")]
    assert outcome.noted("outputs")[0] == "fail"
    assert "misses the target" in outcome.log
    (stored,) = read_store(f"git+{consumer.origin}#bench-results")[0]
    assert (stored.revision.commit, stored.revision.branch) == (consumer.sha, "main")
    assert [results["id"] for results in outcome.results()] == [stored.id]
    assert not github.traffic


def test_a_slowed_pull_request_fails_until_a_maintainer_accepts_it(consumer, run, github):
    outcome = run(PR, "pull_request", consumer.propose({"kernels.py": KERNEL.format(12)}))
    assert outcome.jobs[:3] == [("plan", "success"), ("shard", "success"), ("gate", "failure")]
    (comment,) = github.bodies()
    assert "bench-ci: fail" in comment and "| **regressed** | `square[width=96]` | latency |" in comment
    assert f"--base {consumer.base[:12]}" in comment and "--plan" not in comment
    assert_workers_had_no_credentials(outcome)

    github.label(7, "bench/accept")
    # Less slow than what was reported, so that no noise can take it beyond what the label covers.
    event = consumer.propose({"kernels.py": KERNEL.format(6)}, action="labeled", label={"name": "bench/accept"})
    outcome = run(PR, "pull_request", event, number=101)
    assert ("gate", "success") in outcome.jobs
    assert outcome.noted("outputs") in (["pass"], ["inconclusive"])
    (comment,) = github.bodies()
    assert "### Accepted by maintainer" in comment
    assert github.writes == [("POST", 201), ("PATCH", 200)]


@pytest.mark.parametrize(("label", "conclusion"), [("docs", "success"), ("bench/unknown", "failure")])
def test_an_unrelated_label_measures_nothing_and_repeats_the_verdict(consumer, run, github, label, conclusion):
    event = consumer.propose({"README": "words"}, action="labeled", label={"name": label})
    github.add_run(99, event["pull_request"]["head"]["sha"], {"bench / gate": conclusion})
    github.add_run(100, event["pull_request"]["head"]["sha"], {"bench / gate": None}, "in_progress", repeats=True)
    outcome = run(PR, "pull_request", event)
    assert f"gate ended as '{conclusion}'" in outcome.log
    started = [("plan", "success"), ("gate", conclusion)]
    assert [job for job in outcome.jobs if job[0] in ("plan", "shard", "gate", "upload-stats")] == started
    if conclusion == "success":  # act starts no further job of the caller's after a called one has failed
        assert outcome.noted("outputs") == [""]
    assert not outcome.artifacts("*") and not github.writes


def test_a_fork_s_verdict_stands_and_the_comment_action_comments(consumer, run, github):
    # It also tries to excuse itself.
    lenient = (consumer.origin / "matrices/bench.yaml").read_text() + "    accuracy: false\n"
    event = consumer.propose({"matrices/bench.yaml": lenient}, source="stranger/kernels")
    outcome = run(PR, "pull_request", event, token=READER)
    assert outcome.jobs[:3] == [("plan", "success"), ("shard", "success"), ("gate", "failure")]
    assert github.writes == [("POST", 403)]

    (letter,) = outcome.artifacts("bench-ci-comment-*/*")
    github.add_artifact(100, letter.parent.name, {letter.name: letter.read_bytes()})
    finished = {"id": 100, "event": "pull_request", "conclusion": "failure", "pull_requests": []}
    finished |= {"head_sha": event["pull_request"]["head"]["sha"], "head_branch": "change"}
    finished |= {"head_repository": {"full_name": "stranger/kernels"}}
    consumer.check_out("main")
    assert run(COMMENT, "workflow_run", {"workflow_run": finished}, number=101).jobs == [("comment", "success")]
    (comment,) = github.bodies()
    assert "bench-ci: fail" in comment and "- `square` switches its accuracy check off" in comment


def test_a_lost_shard_fails_the_gate(consumer, run, github):
    with_two_shards(consumer)
    outcome = run(PR, "pull_request", consumer.propose({"README": "words"}), LOSE_ARTIFACT="results-2-1")
    assert outcome.jobs[:4] == [("plan", "success"), ("shard", "success"), ("shard", "success"), ("gate", "failure")]
    assert [results["shard"]["index"] for results in outcome.results()] == [1]
    assert "**missing** `cpu shard 2/2`" in github.bodies()[0]


@pytest.mark.parametrize("dropped", ["count", r"\w+"], ids=["count", "all"])
def test_an_output_that_github_drops_fails_the_gate(consumer, run, tmp_path, dropped):
    """As it drops one that holds a secret's value, which act does not."""
    workflow = act.publish(tmp_path / "published") / act.REUSABLE[0]
    workflow.write_text(
        re.sub(rf"(?m)^( +{dropped}: )\$\{{\{{ steps\.plan\.outputs\.(?!file).*", r"\1''", workflow.read_text())
    )
    outcome = act.run(consumer, workflow.parents[2], run.args[2], PR, "pull_request", consumer.propose({"a": "b"}))
    assert outcome.jobs[:2] == [("plan", "success"), ("gate", "failure")]


@pytest.mark.parametrize("workflow", [PR, ONE_STEP])
def test_a_change_to_docs_alone_measures_nothing_and_its_check_passes(consumer, run, github, workflow):
    outcome = run(workflow, "pull_request", consumer.propose({"README.md": "words", "docs/conf.py": ""}))
    assert outcome.code == 0 and ("gate" if workflow == PR else "bench", "success") in outcome.jobs
    assert outcome.noted("outputs") == ["skipped"] and not outcome.results() and not github.writes


def test_a_nightly_lands_in_the_bucket_though_its_gate_fails(consumer, run, monkeypatch):
    if not servers.PROGRAMS["s3"].exists():
        pytest.skip("there is no MinIO for this machine")
    with servers.serving("s3") as endpoint:
        bucket = servers.new_bucket("s3", endpoint)
        with_two_shards(
            consumer, re.sub(" *cuda: .*\n", "", MATRIX) + "    setup: grep fresh .bench-ci/artifact/wheel\n"
        )
        inputs = [f"store: {bucket}/nightly", "artifact: wheel", "aws-region: us-east-1"]
        inputs += ["aws-read-role: reader", "aws-write-role: writer"]
        workflow = (consumer.origin / NIGHTLY).read_text().partition("\n  alerts:")[0]
        workflow = workflow.replace("store: git:bench-results", "\n      ".join(inputs))
        consumer.commit({NIGHTLY: workflow, "matrices/targets/cpu.yaml": MISSED_TARGET})
        consumer.check_out("main")
        (consumer.folder / "stand-ins-100/artifacts/wheel").mkdir(parents=True)
        (consumer.folder / "stand-ins-100/artifacts/wheel/wheel").write_text("fresh")
        outcome = run(NIGHTLY, "schedule", {}, AWS_ENDPOINT_URL_S3=endpoint)

        assert outcome.jobs[3:5] == [("gate", "failure"), ("upload-stats", "success")]
        assert outcome.noted("sign-ins") == ["plan reader", "upload-stats writer"]
        assert_workers_had_no_credentials(outcome)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        stored, damaged = read_store(f"{bucket}/nightly")
        cases = ["square[width=128,threads=1]", "square[width=96,threads=1]"]
        assert sorted(record.case.id for results in stored for record in results.cases) == cases
        assert not damaged and {results.revision.commit for results in stored} == {consumer.sha}
        tomorrow = bench_ci(
            "plan", "matrices/bench.yaml", "--history", f"{bucket}/nightly", "--json", cwd=consumer.checkout
        )
        assert list(tomorrow.json["runners"][0]["durations"]) == cases
        assert json.loads(outcome.artifacts("*-plan-1/plan.json")[0].read_text())["runners"][0]["durations"] == {}


def test_a_nightly_opens_updates_and_closes_an_issue(consumer, run, github, monkeypatch):
    if not servers.PROGRAMS["s3"].exists():
        pytest.skip("there is no MinIO for this machine")
    with servers.serving("s3") as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        bucket = servers.new_bucket("s3", endpoint)
        reading = f"store: {bucket}\n      aws-region: us-east-1\n      aws-read-role: reader"
        workflow = (consumer.origin / NIGHTLY).read_text().replace("store: git:bench-results", reading)
        whole = workflow.replace("reader", "reader\n      aws-write-role: writer", 1)
        alone = re.sub(r"(?s)  bench:.*?needs: bench\n", "  alerts:\n", workflow.partition("\n  after:")[0], count=1)
        files = {NIGHTLY: (whole, "dashboard: pages"), ALERTS: (alone, "")}
        consumer.commit(
            {name: re.sub(r"bisect: true\s+dashboard: .*", instead, text) for name, (text, instead) in files.items()}
        )
        # On a busy machine, two threads can make the night that the made-up ones copy slower than the slowed one.
        consumer.commit({"matrices/bench.yaml": re.sub(" *cuda: .*\n", "", MATRIX) % 1})
        real, good, nights = slowed_history(consumer, "matrices/bench.yaml", {"kernels.py": KERNEL.format(12)})
        upload(nights[:-1], bucket)

        outcome = run(NIGHTLY, "schedule", {}, AWS_ENDPOINT_URL_S3=endpoint)
        jobs = dict(outcome.jobs)
        assert {jobs[name] for name in ("candidates", "confirm", "report", "dashboard", "pages")} == {"success"}
        signed_in = {"plan reader", "upload-stats writer", "candidates reader", "dashboard reader"}
        assert set(outcome.noted("sign-ins")) == signed_in
        assert_workers_had_no_credentials(outcome)
        assert "index.html" in outcome.noted("pages")
        (issue,) = github.issues.all
        assert "**Confirmed**" in issue["body"] and f"/compare/{good}...{consumer.sha}" in issue["body"]
        assert outcome.artifacts("*-answers-*/*/results-*.json")
        assert [results.comparison for results in read_store(bucket)[0]] == [None] * len(nights)

        outcome = run(ALERTS, "schedule", {}, number=101, AWS_ENDPOINT_URL_S3=endpoint)
        assert outcome.jobs[:2] == [("candidates", "success"), ("report", "success")]
        assert issue["state"] == "open" and "**Confirmed**" in issue["body"] and "/runs/101" in issue["body"]

        upload([like(real, 20 + day, days_ago(-day), "f" * 40, 1) for day in range(1, 5)], bucket)
        assert run(ALERTS, "schedule", {}, number=102, AWS_ENDPOINT_URL_S3=endpoint).code == 0
        assert issue["state"] == "closed" and "**Recovered** at [`ffffffffff`]" in issue["body"]
        assert github.writes == [("POST", 201), ("PATCH", 200), ("PATCH", 200)]

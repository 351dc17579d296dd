"""The steps that the YAML calls, each as the runner would start it."""

import json
import re
import shlex
import shutil
import sys

import pytest
from github.consumer import Consumer
from github.local_api import READER, WRITER
from helpers import PRELUDE, bench_ci, git, write
from made_up import record, results

from bench_ci.github.base_commit import fetch_base
from bench_ci.github.event import Event
from bench_ci.github.gating import Gating
from bench_ci.github.inputs import Arguments, Inputs
from bench_ci.model.results import Outcome, Pairing
from bench_ci.model.results_file import write_results
from bench_ci.util.errors import InputError

MATRIX = "runners: {cpu: {pr_labels: bench/cpu, shards: 2}}\nbenchmarks: [micro]\n"
TARGET = "device: {kind: cpu}\ntargets: [{benchmark: gemv, metric: latency, value: %d, unit: ms}]"
COMMANDS = "a\n::error::forged\n##[error]forged 100%"


@pytest.fixture
def consumer(tmp_path, github):
    made = Consumer(tmp_path, github)
    made.commit({"m.yaml": MATRIX, "matrices/targets/cpu.yaml": TARGET % 1})
    made.check_out("main")
    return made


def test_the_base_is_the_one_that_was_merged_and_is_fetched(consumer):
    event = Event("pull_request", consumer.propose({"a": "b"}))
    assert fetch_base(event, consumer.checkout) == consumer.base != event.base
    assert git(consumer.checkout, "cat-file", "-t", consumer.base) == "commit\n"


def test_a_checkout_of_the_author_s_commit_is_compared_with_where_it_left(consumer):
    payload = consumer.propose({"a": "b"})
    left_at, payload["pull_request"]["base"]["sha"] = payload["pull_request"]["base"]["sha"], consumer.base
    consumer.check_out("change")
    assert fetch_base(Event("pull_request", payload), consumer.checkout) == left_at


def test_a_merge_queue_has_its_own_base_and_its_pull_request_s_labels(consumer, github, step):
    base = git(consumer.origin, "rev-parse", "main").strip()
    github.open_pull(7, [consumer.commit({"a": text}) for text in "bc"][-1])
    github.label(7, "bench/cpu")
    consumer.check_out("main")
    payload = {"merge_group": {"base_sha": base, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{base}"}}
    assert fetch_base(Event("merge_group", payload), consumer.checkout) == base
    assert step("plan", "merge_group", payload, matrix="m.yaml", store="git:results").outputs["count"] == "2"


def test_a_checkout_of_another_user_can_be_read_as_in_a_container_job(consumer, step, monkeypatch):
    event = consumer.propose({"a": "b"})
    git(consumer.checkout, "fetch", "-q", "origin", "main")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(consumer.checkout))
    assert step("prepare", "pull_request", event).outputs["base"] == consumer.base


def test_a_folder_that_is_no_checkout_is_named(tmp_path):
    with pytest.raises(InputError, match="Run actions/checkout first"):
        fetch_base(Event("pull_request"), tmp_path)


def test_one_args_serves_both_commands():
    arguments = Arguments.parse("--threshold=5% -k 'a b' --rounds 2 --strict")
    assert (arguments.limits.threshold, arguments.valued["rounds"], arguments.rest) == (0.05, "2", ["-k", "a b"])
    for wrong in ("--store x", "'open", "--threshold"):
        with pytest.raises(InputError, match="args"):
            Arguments.parse(wrong)


def test_a_push_to_a_labelled_pull_request_gets_its_jobs_even_if_the_store_cannot_be_read(consumer, github, step):
    event = json.loads(json.dumps(consumer.propose({"a": "b"})))
    github.label(7, "bench/cpu")  # after the event, as for a re-run
    done = step("plan", "pull_request", event, matrix="m.yaml", store="git+/no/such/remote")
    assert [(job["name"], job["runs-on"]) for job in json.loads(done.outputs["jobs"])] == [
        (f"cpu shard {index}/2", ["ubuntu-24.04"]) for index in (1, 2)
    ]
    assert "balanced by count" in done.commands[0]


@pytest.mark.parametrize(("action", "label"), [("labeled", "docs"), ("unlabeled", "bench/cpu")])
def test_an_unrelated_label_makes_no_plan(consumer, step, action, label):
    event = consumer.propose({"a": "b"}, action=action, label={"name": label})
    assert step("plan", "pull_request", event, matrix="m.yaml").outputs == {"unrelated": "true"}


@pytest.mark.parametrize(("value", "verdict"), [(1, "skipped"), (2, "fail")])
def test_with_no_job_selected_only_a_loosening_fails(consumer, github, step, value, verdict):
    event = consumer.propose({"a": "b", "matrices/targets/cpu.yaml": TARGET % value})
    planned = step("plan", "pull_request", event, matrix="m.yaml").outputs
    assert (planned["count"], planned["jobs"]) == ("0", "[]")
    done = step("gate", "pull_request", event, matrix="m.yaml", plan=planned["file"], outcome="skipped")
    assert (done.code, done.outputs["verdict"]) == (int(verdict == "fail"), verdict)
    assert "No job is selected" in done.summary
    assert ["is loosened from 1 ms" in body for body in github.bodies()] == [True] * (verdict == "fail")


def test_no_output_of_the_plan_spells_a_word_that_might_be_a_secret(consumer, step):
    labels = ["self-hosted", "bench-ci", 'é "\\ 🚀']
    consumer.commit(
        {"m.yaml": json.dumps({"runners": {"bench": {"labels": labels}}, "benchmarks": ["micro"]}, ensure_ascii=False)}
    )
    consumer.check_out("main")
    outputs = step("plan", matrix="m.yaml").outputs
    assert json.loads(outputs["jobs"])[0]["runs-on"] == labels
    del outputs["file"]  # which stays within the job
    assert not re.search("[g-tv-z]", " ".join(outputs.values()).replace("false", ""))


@pytest.mark.parametrize(
    ("files", "measured"),
    [
        ({"README.md": "a", "docs/é/conf.py": "a", "lib/NOTES.md": "a"}, False),
        ({"README.md": "a", "lib/docs/a.py": "a"}, True),
        ({"lib.py": None, "docs/lib.py": "kernel = abs"}, True),
        ({"m.yaml": "benchmarks: [micro]\n#"}, True),
    ],
    ids=["docs", "code", "moved", "matrix"],
)
def test_a_change_to_ignored_paths_alone_is_not_measured_and_passes(consumer, github, step, files, measured):
    consumer.commit({"m.yaml": "benchmarks: [micro]", "lib.py": "kernel = abs"})
    event, given = consumer.propose(files), {"paths_ignore": "docs/** **/*.md\n*.yaml"}
    planned = step("plan", "pull_request", event, matrix="m.yaml", **given).outputs
    prepared = step("prepare", "pull_request", event, benchmarks="m.yaml", **given).outputs
    assert (planned["count"], prepared.get("ignored")) == (("1", None) if measured else ("0", "true"))
    assert step("plan", matrix="m.yaml", **given).outputs["count"] == "1"
    for inputs in ({"matrix": "m.yaml", "plan": planned["file"]}, {"benchmarks": "m.yaml", "ignored": "true"}):
        if not measured:
            done = step("gate", "pull_request", event, outcome="skipped", **inputs)
            assert (done.code, done.outputs["verdict"]) == (0, "skipped") and "paths-ignore" in done.summary
    assert not github.writes


@pytest.mark.parametrize("wrong", [{"paths_ignore": "docs/** !docs/a.py"}, {"comment": "on-fail"}])
def test_a_wrong_input_is_refused_before_anything_is_measured(step, wrong):
    assert [step(name, matrix="m.yaml", **wrong).code for name in ("plan", "prepare")] == [2, 2]


def test_on_failure_starts_a_comment_only_then_and_keeps_it_current(consumer, github, step, tmp_path):
    write_results(results(record()), tmp_path / "results/results-1.json")
    event, said = consumer.propose({"a": "b"}), []
    for outcome in ("success", "failure", "success"):
        step("gate", "pull_request", event, benchmarks="micro", comment="on-failure", outcome=outcome)
        said.append(re.findall(r"bench-ci: (\w+)", "".join(github.bodies())))
    assert said == [[], ["fail"], ["pass"]]


def test_without_a_plan_the_gate_fails_and_says_so(consumer, github, step):
    done = step("gate", "pull_request", consumer.propose({"a": "b"}), matrix="m.yaml", outcome="skipped")
    assert (done.code, done.outputs["verdict"]) == (2, "fail")
    assert "there is no plan" in github.bodies()[0]


def test_a_shard_that_could_not_start_tells_the_gate_why(step):
    plan = step("plan", matrix="m.yaml").outputs["file"]
    shard = {"matrix": "m.yaml", "plan": plan, "runner": "cpu", "shard": "1/2", "name": "cpu shard 1/2"}
    assert step("measure", args="--backnd eager", **shard).code == 2
    done = step("gate", matrix="m.yaml", plan=plan, outcome="failure")
    assert done.code == 1 and len(done.commands) == 3
    assert "--backnd" in done.commands[0] and "lost or cancelled" in done.commands[1]


def test_results_of_an_attempt_before_a_cancelled_one_are_no_pass(step, tmp_path):
    write_results(results(record()), tmp_path / "results/results-1.json")
    assert step("gate", benchmarks="micro", outcome="cancelled").outputs["verdict"] == "fail"


def test_a_built_in_matrix_is_gated_by_the_targets_that_come_with_it(consumer, step, tmp_path):
    shutil.rmtree(consumer.checkout / "matrices")
    broken = record("llama", {"backend": "inductor"}, graph_breaks=1)
    write_results(results(broken), tmp_path / "results/results-1.json")
    assert step("gate", benchmarks="llm").outputs["verdict"] == "pass"
    done = step("gate", benchmarks="quickstart")
    assert done.outputs["verdict"] == "fail" and "regressed" in done.summary


def test_a_failed_upload_fails_a_passing_run(step, tmp_path):
    write_results(results(record()), tmp_path / "results/results-1.json")
    done = step("gate", benchmarks="micro", store="s4://bucket")
    assert (done.code, done.outputs["verdict"]) == (2, "fail")
    assert "is not a store" in done.summary


def test_a_refused_comment_changes_no_verdict(consumer, step, tmp_path):
    write_results(results(record()), tmp_path / "results/results-1.json")
    done = step("gate", "pull_request", consumer.propose({"a": "b"}), benchmarks="micro", token=READER)
    assert (done.code, done.outputs["verdict"]) == (0, "pass")
    assert done.commands[0].startswith("::warning") and done.outputs["comment-file"].endswith("comment.json")


def test_users_text_is_no_command_and_the_token_is_not_told(consumer, github, step, tmp_path):
    crashes = [record(f"{COMMANDS},{n}", fields={"status": "error", "reason": COMMANDS + WRITER}) for n in range(12)]
    write_results(results(*crashes), tmp_path / "results/results-1.json")
    done = step("gate", "pull_request", consumer.propose({"a": "b"}), benchmarks="micro")
    assert len(done.commands) == 10
    assert done.commands[0].startswith(
        "::error title=a%0A%3A%3Aerror%3A%3Aforged%0A##[error]forged 100%25%2C0%3A error::a%0A"
    )
    assert done.outputs == {"verdict": "fail"}
    assert WRITER not in done.out + done.summary + github.bodies()[0]


@pytest.mark.parametrize(("folder", "kept_as"), [("results/artifact-2", ""), ("results", "artifact-2")])
def test_a_trace_is_named_with_its_artifact(tmp_path, monkeypatch, folder, kept_as):
    pairing = Pairing(base=Outcome(), traces=["traces/a-base.trace.json.gz"])
    write_results(results(record(fields={"pairing": pairing})), tmp_path / folder / "results-1.json")
    write(tmp_path / folder / pairing.traces[0], "no results")
    inputs = {"RESULTS": tmp_path / "results", "KEPT_AS": kept_as, "BENCHMARKS": "micro", "OUTCOME": "success"}
    for name, value in inputs.items():
        monkeypatch.setenv(f"BENCH_CI_INPUT_{name}", str(value))
    gating = Gating(Event("push"), Inputs())
    assert gating.judge().verdict == "pass"
    assert gating.results[0].cases[0].pairing.traces == ["artifact-2/traces/a-base.trace.json.gz"]


def test_pull_request_target_is_refused(step):
    done = step("prepare", "pull_request_target")
    assert done.code == 2 and "use pull_request" in done.commands[0]


BENCHMARKS = "@benchmark(%s)\ndef add():\n    return Workload(torch.neg, args=(torch.ones(8),))\n"
OTHER = "@benchmark\ndef other():\n    return Workload(torch.abs, args=(torch.ones(8),))\n"


@pytest.mark.slow
def test_what_a_benchmark_file_loosens_is_listed(consumer, github, step):
    consumer.commit({"bench.py": PRELUDE + BENCHMARKS % "" + OTHER})
    event = consumer.propose({"bench.py": PRELUDE + BENCHMARKS % "compare_outputs=False, tolerance=0.5"})
    given = {"benchmarks": "bench.py", "args": "--threads 1 --threshold 90% --budget 1s"}
    given["results"], base = map(step("prepare", "pull_request", event).outputs.get, ("results", "base"))
    step("measure", "pull_request", event, base=base, python=sys.executable, **given)
    assert step("gate", "pull_request", event, **given).code == 1
    (comment,) = github.bodies()
    assert "- `other` is removed" in comment and "- `add` opts out of comparing" in comment
    assert "- `add` raises its accuracy tolerance from 0 to 0.5" in comment


@pytest.mark.slow
def test_a_shard_that_holds_only_a_new_operator_does_not_fail_its_job(consumer, step):
    consumer.commit({"ops.py": ""})
    benchmarks = (BENCHMARKS % "" + OTHER).replace("torch.neg", "ops.new").replace("torch.abs", "ops.new")
    event = consumer.propose({"ops.py": "new = abs\n", "bench.py": f"{PRELUDE}import ops\n{benchmarks}"})
    given = {"benchmarks": "bench.py", "args": "--threads 1 --strict", "shard": "1/2", "python": sys.executable}
    given["results"], base = map(step("prepare", "pull_request", event).outputs.get, ("results", "base"))
    done = step("measure", "pull_request", event, base=base, **given)
    assert done.code == 0 and "no benchmark of this shard runs on base" in done.out


SUITE = """
import lib, pytest, torch

@pytest.mark.parametrize("layout", ["contiguous on every axis", "transposed, and then sliced", "never chosen"])
def test_a_kernel_with_a_long_name(benchmark, layout):
    benchmark(lib.kernel, torch.ones(8))

def test_not_a_benchmark():
    assert False
"""
# The flag in `args` overrides this -k, which would leave nothing.
SUITE_FILES = {
    "benchmarks/test_ops.py": SUITE,
    "lib.py": "def kernel(x):\n    return x + 1\n",
    "pytest.ini": "[pytest]\naddopts = -k never\n",
    "m.yaml": "runners: {cpu: {shards: 2}}\nbenchmarks: [benchmarks]\n",
}
CHOSEN = [
    f"benchmarks/test_ops.py::test_a_kernel_with_a_long_name[{layout}]"
    for layout in ("contiguous on every axis", "transposed, and then sliced")
]


def through_the_workflow(step, folder, event, payload, args, **of_gate):
    """Plan, each shard and the gate, with the artifacts laid out as GitHub unpacks them."""
    given = {"matrix": "m.yaml", "args": f"--pytest-args '-k \"contiguous or transposed\"' {args}"}
    planned = step("plan", event, payload, **given).outputs
    given["plan"], base = planned["file"], step("prepare", event, payload).outputs.get("base", "")
    for job in json.loads(planned["jobs"]):
        shard = {name: job[name] for name in ("name", "runner", "shard")}
        out = folder / f"results/shard-{job['number']}"
        step("measure", event, payload, base=base, results=out, python=sys.executable, **given, **shard)
    return step("gate", event, payload, **given, **of_gate)


@pytest.mark.slow
def test_a_pytest_suite_is_measured_in_shards_and_stored(consumer, step, tmp_path):
    consumer.commit(SUITE_FILES)
    consumer.check_out("main")
    done = through_the_workflow(step, tmp_path, "push", None, "--rounds 1", store=tmp_path / "store")
    assert done.outputs["verdict"] == "pass" and "Verified 2 runs" in done.out, done.out
    assert (
        sorted(row["case"] for row in bench_ci("gate", tmp_path / "store", "--json").rows(metric="latency")) == CHOSEN
    )
    again = step("plan", matrix="m.yaml", store=tmp_path / "store")
    assert "recorded for 2 cases" in again.out


@pytest.mark.slow
def test_the_comment_s_one_command_chooses_what_the_shards_of_a_pytest_suite_left(consumer, github, step, tmp_path):
    consumer.commit(SUITE_FILES)
    event = consumer.propose({"lib.py": "def kernel(x):\n    return 1 + x\n"})
    through_the_workflow(step, tmp_path, "pull_request", event, "--budget 0.001s")
    (comment,) = github.bodies()
    (command,) = re.findall(r"```sh\n(.*)\n", comment)
    assert "Rerun 2 undecided cases" in comment and "contiguous" not in command
    words = shlex.split(command)[2:]
    del words[(at := words.index("--base")) : at + 2]
    assert sorted(bench_ci("list", *words, cwd=consumer.checkout).out.splitlines()) == CHOSEN

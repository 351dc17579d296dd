"""What a pull request asks less of itself is listed, and what it asks more is not."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from helpers import write
from made_up import record, results

from bench_ci.gate.policy.cases import changes_to_cases, changes_to_matrix
from bench_ci.gate.policy.targets import changes_to_targets, newly_skipped
from bench_ci.github.workflow_policy import changes_to_workflow
from bench_ci.model.results import Outcome, Pairing
from bench_ci.plan.cases import Choices, expand
from bench_ci.plan.matrix import Matrix
from bench_ci.plan.what import resolve
from bench_ci.protocol import Benchmark
from bench_ci.targets.reading import read_targets


def assert_listed(found, said):
    lines = [f"{one.subject} {one.change}" for one in found]
    assert len(lines) == bool(said) and all(said in line for line in lines), lines


LATENCY = {"benchmark": "gemv", "case": {"width": 1}, "metric": "latency", "value": 2, "unit": "ms"}
RATE = {"benchmark": "gemv", "metric": "speedup", "value": 2}


@pytest.mark.parametrize(
    ("targets", "said"),
    [
        ([RATE, LATENCY | {"value": 2000, "unit": "us"}], ""),
        ([RATE | {"value": 3}, LATENCY | {"value": 1, "tolerance": "50%"}], ""),
        (
            [RATE, LATENCY | {"value": 3}],
            "latency target of gemv[width=1] on cpu is loosened from 2 ms ± 5% to 3 ms ± 5%",
        ),
        ([RATE, LATENCY | {"tolerance": "6%"}], "to 2 ms ± 6%"),
        ([RATE | {"value": 1.5}, LATENCY], "speedup target of gemv on cpu is loosened"),
        ([RATE], "latency target of gemv[width=1] on cpu is removed"),
        (
            [RATE, LATENCY, RATE | {"case": {"width": 1}, "value": 1}],
            "speedup target of gemv[width=1] on cpu is loosened",
        ),
        ([RATE, LATENCY, LATENCY | {"case": {"width": 1.0, "threads": 1}, "value": 9}], "is loosened"),
        ([RATE, LATENCY, LATENCY | {"case": {"width": 2, "threads": 1}, "value": 9}], ""),
    ],
)
def test_targets(tmp_path, targets, said):
    base, head = (
        read_targets(write(tmp_path / f"{name}.yaml", yaml.safe_dump({"device": {"kind": "cpu"}, "targets": some})))
        for name, some in (("base", [LATENCY, RATE]), ("head", targets))
    )
    assert_listed(changes_to_targets(base, head), said)


def test_a_raised_probe_would_excuse_a_miss(tmp_path):
    documents = [{"device": {}, "targets": [LATENCY], "probes": {"matmul": rate}} for rate in (10, 99)]
    base, head = (read_targets(write(tmp_path / "t.yaml", yaml.safe_dump(one))) for one in documents)
    assert_listed(changes_to_targets(base, head), "probe matmul of every device is raised")


GEMV = Benchmark(Path("b.py"), "gemv", {"width": [1, 2]}, {"width": [1]}, ["cpu"], [], ["inference"], True, "")


@pytest.mark.parametrize(
    ("entry", "declared", "said"),
    [
        ({"axes": {"backend": ["eager", "inductor"]}}, {"params": {"width": [1, 2, 3]}}, ""),
        ({}, {"name": "renamed"}, "gemv is removed"),
        ({}, {"params": {"width": [1]}}, "gemv[width=2] no longer runs"),
        ({"exclude": [{"width": 1}]}, {}, "gemv[width=1] no longer runs"),
        ({}, {"devices": ["cuda"]}, "gemv is now skipped: runs only on cuda"),
        ({}, {"compare_outputs": False}, "gemv opts out of comparing"),
        ({}, {"accuracy": False}, "gemv switches its accuracy check off"),
        ({}, {"tolerance": 0.1}, "gemv raises its accuracy tolerance from 0 to 0.1"),
        ({"overrides": [{"match": {"width": 2}, "tolerance": 0.5}]}, {}, "gemv[width=2] raises its accuracy tolerance"),
        ({"known_failure": "later"}, {}, "gemv is now a known failure: later"),
    ],
)
def test_cases(tmp_path, entry, declared, said):
    def cases(entry, benchmark):
        matrix = write(tmp_path / "m.yaml", yaml.safe_dump({"benchmarks": [{"what": "micro"} | entry]}))
        return expand([(resolve([str(matrix)], None, None).selections[0], [benchmark])], Choices())

    assert_listed(changes_to_cases(cases({}, GEMV), cases(entry, replace(GEMV, **declared))), said)


@pytest.mark.parametrize(
    ("on_base", "redefined", "said"),
    [("skipped", [], ""), ("ok", [], "gemv skips itself"), ("skipped", ["gemv"], "gemv skips itself")],
)
def test_a_case_that_skips_itself(on_base, redefined, said):
    skipped = record(fields={"status": "skipped", "pairing": Pairing(base=Outcome(status=on_base))})
    assert_listed(newly_skipped([results(redefined=redefined), results(skipped)]), said)


RUNNERS = {"cpu": {}, "gpu": {"pr_labels": "bench/cuda"}}
MICRO, LLM = {"what": "micro"}, {"what": "llm", "runners": "gpu"}


@pytest.mark.parametrize(
    ("runners", "entries", "said"),
    [
        (RUNNERS | {"more": {}}, [MICRO, LLM | {"axes": {"size": ["small", "full"]}}], ""),
        ({"cpu": {}}, [MICRO, LLM], "runner gpu is removed"),
        (RUNNERS | {"cpu": {"pr_labels": "never"}}, [MICRO, LLM], "runner cpu no longer runs for these labels"),
        (RUNNERS | {"cpu": {"device": "tpu"}}, [MICRO, LLM], "runner cpu changes its device from cpu to tpu"),
        (RUNNERS, [MICRO], "entry llm is removed"),
        (RUNNERS, [MICRO, LLM | {"known_failure": "later"}], "entry llm has a new known failure"),
        (RUNNERS, [MICRO, LLM | {"pytest_args": "-k 'not slow'"}], "entry llm has new pytest arguments"),
        (RUNNERS, [MICRO, LLM | {"select": "llama"}], "entry llm no longer selects *"),
    ],
)
def test_parts_of_the_matrix_that_do_not_run(runners, entries, said):
    base, head = Matrix(runners=RUNNERS, benchmarks=[MICRO, LLM]), Matrix(runners=runners, benchmarks=entries)
    assert_listed(changes_to_matrix(base, head, [], {"cpu"}), said)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"benchmarks": "a b c", "args": "--threshold=2% --strict", "store": "s3://new"}, ""),
        ({"args": "--strict --threshold 50%"}, "raises --threshold from 3% to 50%"),
        ({"args": ""}, "drops --strict"),
        ({"args": "--strict --no-accuracy"}, "to '--no-accuracy'"),
        ({"args": "--strict --base HEAD"}, "to '--base=HEAD'"),
        ({"args": "--strict --threshold ${{ vars.LIMIT }}"}, "changes `args`"),
        ({"benchmarks": "a"}, "no longer runs b"),
        ({"targets": "empty"}, "changes `targets` from its default to empty"),
    ],
)
def test_the_workflow_s_inputs(tmp_path, changes, said):
    for name, given in (("base", {}), ("head", changes)):
        step = {"uses": "org/bench-ci@v1", "with": {"benchmarks": "a b", "args": "--strict"} | given}
        write(tmp_path / name / "pr.yml", yaml.safe_dump({"jobs": {"bench": {"steps": [{"run": "true"}, step]}}}))
    assert_listed(changes_to_workflow(tmp_path / "base", tmp_path / "head", "pr.yml"), said)

"""What `bench-ci init` writes for each kind of store."""

import re
from pathlib import Path

import pytest
import yaml
from helpers import bench_ci

from bench_ci.github.scaffold import FILES, NIGHTLY, Scaffold
from bench_ci.records.errors import InputError

ROOT = Path(__file__).parents[2]
ACTION = "org/bench-ci@v1"


def called(job):
    return yaml.safe_load((ROOT / re.fullmatch(r"org/bench-ci/(.*)@v1", job["uses"])[1]).read_text())


@pytest.mark.parametrize(
    ("store", "granted"),
    [
        ("git:perf/results", {"contents": "write"}),
        ("s3://bucket/nightly", {"contents": "read", "id-token": "write"}),
        ("gs://bucket", {"contents": "read", "id-token": "write"}),
    ],
)
def test_the_nightly_grants_and_passes_what_its_store_needs(store, granted):
    scaffold = Scaffold(ACTION, store)
    text = scaffold.text(NIGHTLY)
    jobs = yaml.safe_load(text)["jobs"]
    assert jobs["bench"]["permissions"] == granted
    assert jobs["alerts"]["permissions"] == granted | {"contents": "read", "issues": "write"}
    for job in jobs.values():
        takes = called(job)[True]["workflow_call"]  # YAML reads `on` as true
        assert job["with"]["store"] == store
        assert job["with"].keys() <= takes["inputs"].keys()
    assert set(re.findall(r"vars\.(\w+)", text)) == set(scaffold.variables)


def test_every_job_installs_with_the_command_as_typed():
    command = "pip install 'torch>=2.9' -r \"é: b.txt\" \\1 # no comment"
    workflows = [Scaffold(ACTION, "git:results", command).text(name) for name in FILES if name.endswith(".yml")]
    jobs = [job for text in workflows for job in yaml.safe_load(text)["jobs"].values() if "with" in job]
    assert [job["with"]["install"] for job in jobs] == [command] * 3


def test_a_store_that_the_nightly_could_not_use_is_refused():
    with pytest.raises(InputError, match="--store takes git:BRANCH"):
        Scaffold(ACTION, "results")


def test_the_next_steps_are_those_that_are_left(tmp_path):
    first = bench_ci("init", "--store", "s3://bucket", "--install", "pip install torch", cwd=tmp_path).out
    assert "replace org/bench-ci" in first and "BENCH_AWS_WRITE_ROLE" in first and "`install`" not in first
    again = bench_ci("init", "--store", "gs://bucket", cwd=tmp_path).out
    assert "changed no workflow that was kept" in again and "BENCH_GOOGLE" not in again

"""What `bench-ci init` writes for each kind of store, and that a store with keys is reached through it."""

import re
from pathlib import Path

import pytest
import yaml
from github.consumer import Consumer
from helpers import bench_ci, write
from made_up import record, results
from store import servers

from bench_ci.commands.scaffold import EXAMPLE, FILES, MATRIX, NIGHTLY, SCRIPT, Scaffold
from bench_ci.model.results_file import write_results
from bench_ci.util.errors import InputError

ROOT = Path(__file__).parents[2]
ACTION = "org/bench-ci@v1"


def called(job):
    return yaml.safe_load((ROOT / re.fullmatch(r"org/bench-ci/(.*)@v1", job["uses"])[1]).read_text())


@pytest.mark.parametrize(
    ("store", "endpoint", "granted"),
    [
        ("git:perf/results", "", {"contents": "write"}),
        ("s3://bucket/nightly", "", {"contents": "read", "id-token": "write"}),
        ("gs://bucket", "", {"contents": "read", "id-token": "write"}),
        ("s3://bucket/nightly", "https://minio.example.org:9000", {"contents": "read"}),
    ],
)
def test_the_nightly_grants_and_passes_what_its_store_needs(store, endpoint, granted):
    scaffold = Scaffold(ACTION, store, s3_endpoint=endpoint)
    text = scaffold.text(NIGHTLY)
    jobs = yaml.safe_load(text)["jobs"]
    assert jobs["bench"]["permissions"] == granted
    assert jobs["alerts"]["permissions"] == granted | {"issues": "write", "pull-requests": "read"}
    for job in jobs.values():
        takes = called(job)[True]["workflow_call"]  # YAML reads `on` as true
        assert (job["with"]["store"], job["with"].get("s3-endpoint", "")) == (store, endpoint)
        assert job["with"].keys() <= takes["inputs"].keys()
        assert job.get("secrets", {}).keys() == (takes["secrets"].keys() - {"webhook"} if endpoint else set())
    assert set(re.findall(r"vars\.(\w+)", text)) == set(scaffold.variables)
    assert set(re.findall(r"secrets\.(\w+)", text)) == set(scaffold.secrets)


def test_only_the_steps_that_reach_the_store_get_its_keys():
    jobs = yaml.safe_load(Scaffold(ACTION, "git:results").text(NIGHTLY))["jobs"]
    holders = [
        (name, step.get("run", step.get("uses")).split()[-1])
        for job in jobs.values()
        for name, inner in called(job)["jobs"].items()
        for step in inner["steps"]
        if "secrets." in str(step)
    ]
    assert holders == [
        ("plan", "plan"),
        ("upload-stats", "$/upload-stats"),
        ("candidates", "candidates"),
        ("report", "report"),
        ("dashboard", "site"),
    ]


def test_every_job_installs_with_the_command_as_typed():
    command = "pip install 'torch>=2.9' -r \"é: b.txt\" \\1 # no comment"
    workflows = [Scaffold(ACTION, "git:results", command).text(name) for name in FILES if name.endswith(".yml")]
    jobs = [job for text in workflows for job in yaml.safe_load(text)["jobs"].values() if "with" in job]
    assert [job["with"]["install"] for job in jobs] == [command] * 3


@pytest.mark.parametrize(
    ("store", "endpoint", "said"),
    [
        ("results", "", "--store takes git:BRANCH"),
        ("git:results", "https://minio.example.org", "needs --store s3://"),
        ("s3://bucket", "https://me:secret@minio.example.org", r"not 'https://\*\*\*@"),
    ],
)
def test_a_store_that_the_nightly_could_not_use_is_refused(store, endpoint, said):
    with pytest.raises(InputError, match=said):
        Scaffold(ACTION, store, s3_endpoint=endpoint)


def test_the_next_steps_are_those_that_are_left(tmp_path):
    first = bench_ci("init", "--store", "s3://bucket", "--install", "pip install torch", cwd=tmp_path).out
    assert "replace org/bench-ci" in first and "BENCH_AWS_WRITE_ROLE" in first and "`install`" not in first
    assert "If that copy is private" in first
    again = bench_ci("init", "--store", "gs://bucket", cwd=tmp_path).out
    assert "changed no workflow that was kept" in again and "BENCH_GOOGLE" not in again


def test_its_matrix_gives_the_ids_that_the_bare_command_does(tmp_path):
    bench_ci("init", cwd=tmp_path)
    by_matrix, bare = (bench_ci("list", what, "--device=cpu", cwd=tmp_path).out for what in (MATRIX, "benchmarks"))
    assert by_matrix == bare != ""


def test_a_command_of_the_user_s_gets_no_script_and_a_reminder_of_pytest(tmp_path):
    write(tmp_path / "benchmarks/test_ops.py", "def test_abs(benchmark):\n    benchmark(abs, 1)\n")
    said = bench_ci("init", "--install", "pip install .", cwd=tmp_path).out
    assert "installs pytest" in said and not (tmp_path / EXAMPLE).exists() and not (tmp_path / SCRIPT).exists()


@pytest.fixture
def consumer(tmp_path, github):
    made = Consumer(tmp_path, github)
    made.commit({"README": "words"})
    made.check_out("main")
    return made


@pytest.mark.skipif(not servers.PROGRAMS["s3"].exists(), reason="there is no MinIO; .ci/install-servers installs it")
def test_a_step_reaches_minio_with_the_workflow_s_endpoint_and_keys(step, tmp_path, monkeypatch):
    write_results(results(record()), tmp_path / "results/results-1.json")
    with servers.serving("s3") as endpoint:
        # The runner's own settings, which lead nowhere and must give way.
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{servers.free_port()}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another")
        monkeypatch.setenv("AWS_SESSION_TOKEN", "of another identity")
        given = {"store": servers.new_bucket("s3", endpoint), "s3_endpoint": endpoint, "s3_access_key_id": servers.KEY}
        half = step("upload", **given)
        assert half.code == 2 and "one is empty" in half.commands[0]
        done = step("upload", s3_secret_access_key=servers.SECRET, **given)
        assert done.code == 0 and "Verified 1 run" in done.out

"""`gate` judges this run, and all of it."""

import pytest
from helpers import bench_ci, commit_all, write, write_benchmarks

QUICK = ("--device", "cpu", "--threads", "1", "--rounds", "1")
GOOD = "@benchmark\ndef a(): return Workload(torch.neg, (torch.ones(3),))"


def test_a_run_that_dies_early_does_not_leave_the_gate_the_one_before(tmp_path):
    def run(*flags):
        return bench_ci("run", "b.py", *QUICK, "--store", "store", *flags, cwd=tmp_path).code

    def gate(source=".bench-ci/results"):
        return bench_ci("gate", source, "--json", cwd=tmp_path)

    write_benchmarks(tmp_path / "b.py", GOOD)
    assert (run(), gate().code) == (0, 0)
    assert bench_ci("run", "--help", cwd=tmp_path).code == gate().code == 0
    assert (run("--no-such-flag"), gate().code) == (2, 1)
    assert (run(), gate().code, gate("store").code) == (0, 0, 0)
    write_benchmarks(tmp_path / "b.py", "def broken(:")
    assert run() == 2
    for done in (gate(), gate("store")):
        assert (done.code, "left no results" in done.row(verdict="error")["reason"]) == (1, True)


@pytest.fixture
def two_runners(tmp_path):
    write_benchmarks(tmp_path / "b.py", GOOD)
    write(tmp_path / ".gitignore", "out\n__pycache__")
    write(tmp_path / "m.yaml", "runners: {one: {labels: a}, two: {labels: b}}\nbenchmarks: [b.py]")
    commit_all(tmp_path)
    return tmp_path


def test_a_lost_runner_is_missed_without_a_plan(two_runners):
    def run(runner):
        assert bench_ci("run", "m.yaml", "--runner", runner, "--out", "out", *QUICK, cwd=two_runners).code == 0

    def lost(*flags):
        done = bench_ci("gate", "out", "--json", *flags, cwd=two_runners)
        assert done.code == bool(done.rows(verdict="missing"))
        return [row["case"] for row in done.rows(verdict="missing")]

    run("one")
    assert (lost(), lost("--runner", "one"), lost("--runner", "three")) == (["runner two"], [], ["runner three"])
    run("two")
    assert lost() == []
    write(two_runners / "later", "")
    commit_all(two_runners)
    run("two")
    assert lost() == ["runner one"]

"""Both XLA backends, for real, on XLA's CPU device."""

import os

import pytest
from helpers import bench_ci, write, write_benchmarks

PYTHON = os.environ.get("BENCH_CI_XLA_PYTHON")
pytestmark = [
    pytest.mark.xla,
    pytest.mark.xdist_group("xla"),
    pytest.mark.skipif(not PYTHON, reason="BENCH_CI_XLA_PYTHON does not name an interpreter with torch_xla"),
]
BENCHMARKS = """
    import itertools

    @benchmark
    def mlp():
        model = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Dropout(), nn.Linear(32, 32))
        model[3].weight = model[0].weight  # torch's own move to XLA would untie them
        return Workload(model, (torch.randn(16, 32),))

    @benchmark
    def wrong():
        return Workload(lambda x: x * (1.01 if x.device.type == "xla" else 1), (torch.randn(99),))

    @benchmark
    def stays_on_the_host():
        x = torch.randn(99)
        return Workload(lambda: x.sin())

    @benchmark
    def keeps_compiling():
        length = itertools.count(1)
        return Workload(lambda x: x[: next(length)].sin(), (torch.randn(99_999),))

    @benchmark
    def falls_back(ctx):
        scale = torch.rand(9, device=ctx.device)
        return Workload(lambda x: torch.cummin(x, 0)[0].lgamma() * scale, (torch.rand(9) + 2,))
"""
MATRIX = """
    benchmarks:
      - {what: b.py, select: mlp, axes: {backend: [xla-lazy, openxla], mode: [inference, training]}}
      - {what: b.py, axes: {backend: xla-lazy}}
"""


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xla")
    write_benchmarks(folder / "b.py", BENCHMARKS)
    matrix = write(folder / "m.yaml", MATRIX)
    return bench_ci("run", matrix, "--python", PYTHON, "--device", "cpu", "--rounds", "1", "--json", cwd=folder)


def test_both_backends_run_and_are_checked_in_inference_and_training(done):
    checks = done.rows(benchmark="mlp", metric="accuracy")
    assert [(row["verdict"], row["reason"]) for row in checks] == [("pass", "checked with dropout off")] * 4, done.err
    assert len(done.rows(benchmark="mlp", metric="compilation_time")) == 4


def test_xla_s_cpu_device_is_labelled(done):
    assert {row["device"].split("/")[0] for row in done.rows()} == {"cpu"}
    assert sum(note.endswith("ran on XLA's CPU device, not on a TPU") for note in done.json["notes"]) == 1


def test_xla_is_not_its_own_judge(done):
    assert done.row(benchmark="wrong", metric="accuracy")["verdict"] == "wrong"


def test_xla_s_counters_are_evidence(done):
    assert "did not run on XLA" in done.row(benchmark="stays_on_the_host", verdict="error")["reason"]
    assert "XLA compiled during timing" in done.row(benchmark="keeps_compiling", verdict="error")["reason"]


def test_fallbacks_are_reported(done):
    assert done.row(benchmark="falls_back", metric="accuracy")["verdict"] == "pass"
    assert any(
        "falls_back" in note and "fell back from XLA to the CPU for aten::" in note for note in done.json["notes"]
    )


def test_asking_for_a_tpu_and_getting_the_cpu_is_an_error(tmp_path):
    refused = bench_ci("run", "micro", "--python", PYTHON, "--device", "tpu", cwd=tmp_path, env={"PJRT_DEVICE": "CPU"})
    assert refused.code == 2
    assert "a TPU was asked for, but XLA's device is CPU" in refused.err

"""Needs an NVIDIA GPU: `make test-cuda`."""

import json

import pytest
import torch
from helpers import bench_ci, commit_all, write, write_benchmarks

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]
QUICK = ("--rounds", "1", "--out", "out", "--json")


def run(folder, *arguments, device="cuda"):
    return bench_ci("run", *arguments, "--device", device, *QUICK, cwd=folder)


@pytest.mark.parametrize(
    "flags",
    [
        "--backend eager,inductor",
        "--backend eager,inductor --cuda-graphs",
        "--backend inductor --dtype amp --mode training",
        "--backend inductor --dtype int8",
        "--tf32",
        "--cold-cache",
    ],
)
def test_the_micro_suite_is_accurate(tmp_path, flags):
    done = run(tmp_path, "micro", *flags.split())
    assert done.json["verdict"] == "pass", done.err
    assert {row["device"] for row in done.rows()} == {f"cuda/{torch.cuda.get_device_name()}"}


def test_the_clock_waits_for_the_gpu_and_its_state_is_recorded(tmp_path):
    source = """
        assert torch.cuda.is_available()

        @benchmark
        def spin():
            return Workload(lambda x: (torch.cuda._sleep(50_000_000), x.repeat(1000))[1], (torch.ones(25_000),))
    """
    done = run(tmp_path, write_benchmarks(tmp_path / "b.py", source))
    assert done.row(metric="latency")["value"] > 50e6 / 5e9  # no GPU counts faster than 5 GHz
    assert done.row(metric="peak_memory")["value"] == pytest.approx(1e8, rel=0.05)
    (case,) = json.loads(next((tmp_path / "out").iterdir()).read_text())["cases"]
    assert case["state"]["device"][0]["sm_clock_mhz"] > 0
    assert done.row(metric="device_time")["value"] > 50e6 / 5e9


def test_memory_in_a_graph_s_pool_counts(tmp_path):
    source = """
        @benchmark
        def steps(ctx):
            step = ctx.compile(lambda x: (x[:, None] @ x[None] @ x[:, None]).flatten() / 4096)
            return Workload(lambda x: [step(x).clone() for _ in range(4)], (torch.ones(4096),))
    """
    done = run(tmp_path, write_benchmarks(tmp_path / "b.py", source), "--backend", "inductor", "--cuda-graphs")
    assert done.row(metric="peak_memory")["value"] >= 4 * 4096**2


@pytest.mark.skipif(torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 9), reason="it has no fp8")
def test_an_fp8_product_is_held_against_the_peak_of_fp8(tmp_path):
    source = """
        @benchmark(accuracy=False)
        def fp8(ctx):
            x, one = torch.rand(4096, 4096).to(torch.float8_e4m3fn), torch.ones((), device=ctx.device)
            product = lambda x: torch._scaled_mm(x, x.t(), one, one, out_dtype=torch.bfloat16)
            return Workload(product, (x,), flops=2 * 4096**3)
    """
    assert (
        0.3 < run(tmp_path, write_benchmarks(tmp_path / "b.py", source)).row(metric="flops_utilization")["value"] < 1.5
    )


def test_a_gpu_that_is_hidden_or_absent_is_named(tmp_path):
    done = bench_ci("run", "micro", "--device", "cuda", cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": "99"})
    assert (done.code, "CUDA_VISIBLE_DEVICES=99" in done.err) == (2, True)


def test_running_out_of_memory_costs_one_case(tmp_path):
    source = "@benchmark\ndef huge(): return Workload(lambda x: x.repeat(2**40), (torch.ones(1),))"
    done = run(tmp_path, write_benchmarks(tmp_path / "b.py", source), "micro", "-k", "huge", "-k", "call_")
    assert "out of memory" in done.row(benchmark="huge", verdict="error")["reason"]
    assert done.row(benchmark="call_overhead", metric="accuracy")["verdict"] == "pass"


def test_device_cpu_hides_the_gpu(tmp_path):
    source = "assert not torch.cuda.is_available()\n@benchmark\ndef a(): return Workload(torch.sin, (torch.ones(9),))"
    assert run(tmp_path, write_benchmarks(tmp_path / "b.py", source), device="cpu").code == 0


def test_two_sides_share_the_gpu(tmp_path):
    write_benchmarks(
        tmp_path / "b.py",
        "import library\n@benchmark\ndef a(): return Workload(library.fn, (torch.randn(2048, 2048),))",
    )
    write(tmp_path / "library.py", "fn = lambda x: x @ x")
    commit_all(tmp_path)
    write(tmp_path / "library.py", "fn = lambda x: [x @ x for _ in range(5)][0]")
    done = bench_ci("compare", "b.py", "--device", "cuda", "--out", "out", "--json", cwd=tmp_path)
    assert done.row(metric="latency")["verdict"] == "regressed"


def test_a_pytest_test_is_timed_until_the_gpu_has_finished(tmp_path):
    source = """
        import pytest, torch

        @pytest.mark.parametrize("width", [64, 8192])
        def test_mm(benchmark, width):
            x = torch.randn(width, width, device="cuda")
            benchmark(torch.mm, x, x)
    """
    small, large = run(tmp_path, write(tmp_path / "test_it.py", source)).rows(metric="latency")
    # Launching the two costs the same.
    assert large["device"].startswith("cuda/") and large["value"] > 20 * small["value"]

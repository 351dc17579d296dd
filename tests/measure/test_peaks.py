"""Rates against the peak of the type that does the work."""

import pytest
import torch
from helpers import bench_ci, write_benchmarks

from bench_ci.measure import peaks
from bench_ci.protocol import Inspection, Rates
from bench_ci.worker.measure.work_type import work_type

BENCHMARKS = """
    X = torch.ones(64, 64)
    def fp8(x):
        low, one = x.to(torch.float8_e4m3fn), torch.ones(())
        return torch._scaled_mm(low, low.t(), one, one, out_dtype=torch.bfloat16)

    @benchmark(accuracy=False)
    def in_fp8(): return Workload(fp8, (X,), flops=2 * 64**3)
    @benchmark
    def plain(): return Workload(torch.mm, (X, X), flops=2 * 64**3)
    @benchmark
    def too_quick(): return Workload(torch.mm, (X, X), flops=1e15)
"""


def test_a_rate_has_its_own_type_s_peak_or_none_and_an_impossible_one_is_an_error(tmp_path):
    flags = ("--device", "cpu", "--threads", "1", "--rounds", "1", "--out", "out", "--json")
    done = bench_ci("run", write_benchmarks(tmp_path / "b.py", BENCHMARKS), *flags, cwd=tmp_path)
    assert [row["benchmark"] for row in done.rows(metric="flops_utilization")] == ["plain"]
    assert "peak for its work in float8_e4m3fn is not known" in " ".join(done.json["notes"])
    assert "which this device cannot" in done.row(benchmark="too_quick", verdict="error")["reason"]


def test_a_ratio_far_above_one_shows_that_the_peak_is_another_type_s():
    seen, rates = Inspection([], {}, None, {"flops": 8e9}), [Rates({}, 1.0, peak=1.0, fastest=16.0)]
    assert (peaks.utilization(seen, rates, [10.0]), peaks.utilization(seen, rates, [1.0])) == ([0.8], [])
    assert not peaks.impossible(seen, rates, 1.0)
    assert peaks.utilization(seen, [Rates({}, 1.0, peak=1.0, fastest=1.0)], [2.0]) == [
        4.0
    ]  # other load slowed the probe


@pytest.mark.parametrize("from_memory", [False, True])
def test_only_bytes_that_no_cache_holds_are_bound_by_the_memory_s_rate(from_memory):
    seen = Inspection([], {}, None, {"bytes": 10e9}, from_memory=from_memory)
    assert bool(peaks.impossible(seen, [Rates({}, 1.0)], 1.0)) == from_memory


@pytest.mark.parametrize(
    ("held", "usual", "found"),
    [
        ([(torch.bfloat16, 99), (torch.float32, 9), (torch.int64, 999)], torch.float32, "bfloat16"),
        ([(torch.int8, 99), (torch.float32, 9)], torch.float32, "int8"),
        ([(torch.int8, 99)], torch.bfloat16, "bfloat16"),
    ],
)
def test_a_kernel_of_one_s_own_works_in_the_type_of_most_of_its_data(held, usual, found):
    assert work_type(None, [torch.zeros(count, dtype=dtype) for dtype, count in held], usual) == found

"""What `bench-ci doctor` compares with itself: one workload for each thing that can bound a call."""

from typing import Any

import torch

from bench_ci import Workload, benchmark


@benchmark
def interpreter() -> Workload:
    def many_small_operations(x: torch.Tensor) -> torch.Tensor:
        for _ in range(300):
            x = x * 0.5 + 1
        return x

    return Workload(many_small_operations, args=(torch.randn(16),))


@benchmark
def memory(ctx: Any) -> Workload:
    return Workload(torch.sum, args=(torch.rand(2**23 if ctx.device.type == "cpu" else 2**27),))


@benchmark
def arithmetic(ctx: Any) -> Workload:
    width = 448 if ctx.device.type == "cpu" else 2048
    return Workload(torch.mm, args=(torch.randn(width, width), torch.randn(width, width)))

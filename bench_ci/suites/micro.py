"""Single kernels and small fusions. docs/reference/suites.md lists their shapes and what is counted as work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench_ci import Workload, benchmark

SMALL, FULL = {"width": [1024]}, {"width": [1024, 4096, 8192, 16384]}
WITH_INT8 = ("float32", "bfloat16", "float16", "amp", "int8")
INFERENCE = ("inference",)


def _rows(ctx: Any, small: int, full: int) -> int:
    return int(ctx.batch_size or (full if ctx.size == "full" else small))


def _weights(ctx: Any, *shape: int) -> Tensor:
    """Made in their final dtype: a float32 copy of the largest would take 8.6 GB. int8 uses its whole range."""
    if ctx.dtype == torch.int8:
        return torch.randint(-127, 128, shape, dtype=torch.int8)
    return torch.empty(shape, dtype=ctx.dtype).uniform_(-1, 1)


def _vector(ctx: Any, width: int) -> Tensor:
    return torch.randn(width).to(torch.bfloat16 if ctx.dtype == torch.int8 else ctx.dtype)


def _streaming(ctx: Any, fn: Any) -> Any:
    """On a GPU, Inductor writes its own matrix-vector kernel, with the cast fused in, only when it may tune it."""
    return ctx.compile(fn, options={"coordinate_descent_tuning": ctx.device.type == "cuda"})


@benchmark(params=SMALL, full_params=FULL)
def layer_norm(ctx: Any, width: int) -> Workload:
    rows = _rows(ctx, 512, 4096)
    return Workload(
        nn.LayerNorm(width),
        args=(torch.randn(rows, width),),
        inputs=[(torch.randn(rows // part + 2, width),) for part in (2, 3)] if ctx.size == "small" else (),
        bytes=lambda x: 2 * x.nbytes,
    )


@benchmark(params=SMALL, full_params=FULL, dtypes=WITH_INT8, modes=INFERENCE)
def gemv(ctx: Any, width: int) -> Workload:
    def multiply(weights: Tensor, x: Tensor) -> Tensor:
        return weights.to(x.dtype) @ x

    return Workload(
        _streaming(ctx, multiply),
        args=(_weights(ctx, width, width), _vector(ctx, width)),
        bytes=lambda weights, x: weights.nbytes,
    )


@benchmark(params=SMALL, full_params=FULL, dtypes=WITH_INT8, modes=INFERENCE)
def gather_gemv(ctx: Any, width: int) -> Workload:
    """Two of eight experts, as in one token's step through a mixture of experts."""

    def multiply(weights: Tensor, experts: Tensor, x: Tensor) -> Tensor:
        return weights[experts].to(x.dtype) @ x

    return Workload(
        _streaming(ctx, multiply),
        args=(_weights(ctx, 8, width, width), torch.tensor([3, 5]), _vector(ctx, width)),
        bytes=lambda weights, experts, x: len(experts) * weights[0].nbytes,
    )


@benchmark(params={"width": [512]}, full_params=FULL)
def mlp_layer_norm_gelu(ctx: Any, width: int) -> Workload:
    """At batch 1, reading the weights bounds the time, so bandwidth says more than utilisation does."""
    hidden, rows = (14336 if ctx.size == "full" else 2048), _rows(ctx, 1, 1)
    layers = [nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.GELU(), nn.Linear(hidden, width), nn.LayerNorm(width)]
    model = nn.Sequential(*layers)
    return Workload(
        model,
        args=(torch.randn(rows, width),),
        inputs=[(torch.randn(rows + more, width),) for more in (2, 5)],
        flops=lambda x: 4 * len(x) * width * hidden,
        bytes=lambda x: sum(weight.nbytes for weight in model.parameters()),
    )


@benchmark(params={"width": [512]}, full_params={"width": [4096]})
def matmul(width: int) -> Workload:
    left, right = torch.randn(width, width), torch.randn(width, width)
    return Workload(
        lambda a, b: a @ b,
        args=(left, right),
        inputs=[(torch.randn(rows, width), right) for rows in (width // 2, width // 4 + 1)],
        flops=lambda a, b: 2 * len(a) * width * width,
    )


@benchmark(params={"length": [256]}, full_params={"length": [2048]})
def attention(ctx: Any, length: int) -> Workload:
    """Not causal: kernels differ in how much of a masked half they skip, so its work would have no one count."""
    batch, (heads, head_width) = _rows(ctx, 1, 1), (32, 128) if ctx.size == "full" else (8, 64)

    def draw(tokens: int) -> tuple[Tensor, ...]:
        return tuple(torch.randn(batch, heads, tokens, head_width) for _ in range(3))

    return Workload(
        lambda query, key, value: functional.scaled_dot_product_attention(query, key, value),
        args=draw(length),
        inputs=[draw(length // 2), draw(length // 4 + 1)],
        flops=lambda query, key, value: 4 * query.numel() * key.shape[2],
    )


@benchmark
def call_overhead() -> Workload:
    """So little work that the time is all dispatch, or a compiled function's guards and wrapper."""
    return Workload(
        lambda x, y: torch.relu(x + y),
        args=(torch.randn(8), torch.randn(8)),
        inputs=[(torch.randn(length), torch.randn(length)) for length in (5, 12)],
    )

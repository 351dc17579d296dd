"""Random matrices, made one at a time in their final dtype, and their product with activations."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_INT8_DEVIATION = 256 / math.sqrt(12)


@dataclass(frozen=True)
class Storage:
    device: torch.device
    dtype: torch.dtype
    """Of the matrices."""

    @property
    def activations(self) -> torch.dtype:
        return torch.bfloat16 if self.dtype == torch.int8 else self.dtype


def random_int8(*shape: int) -> Tensor:
    """Eight values from each draw, which fills a 7B model in seconds. Drawn on the host, so all devices agree."""
    count = math.prod(shape)
    draws = torch.empty(-(-count // 8), dtype=torch.int64).random_(-(2**63), None)
    return draws.view(torch.int8)[:count].view(shape).clamp(min=-127)


def unit_rows(storage: Storage, *shape: int) -> Tensor:
    """Floating values with a deviation of 1, on the host."""
    return random_int8(*shape).to(storage.activations).div_(_INT8_DEVIATION)


class Matrix(nn.Module):
    """A linear map without bias, or a stack of them. int8 is weight-only and symmetric, with a scale for each row."""

    weight: Tensor
    scales: Tensor | None

    def __init__(self, storage: Storage, *shape: int, silent_rows: int = 0) -> None:
        super().__init__()
        values = random_int8(*shape)
        values[..., :silent_rows, :] = 0
        # An output is as large as its input, so activations keep their range through any depth.
        scales = torch.empty(shape[:-1]).uniform_(0.8, 1.2) / (_INT8_DEVIATION * math.sqrt(shape[-1]))
        scales = scales.to(storage.activations)
        if storage.dtype == torch.int8:
            self.register_buffer("weight", values.to(storage.device))
            self.register_buffer("scales", scales.to(storage.device))
        else:
            self.weight = nn.Parameter(values.to(storage.dtype).mul_(scales[..., None]).to(storage.device))
            self.scales = None

    def forward(self, x: Tensor, index: int | None = None) -> Tensor:
        """`index` picks one matrix of a stack."""
        if index is None:
            return _multiply(x, self.weight, self.scales)
        return _multiply(x, self.weight[index], None if self.scales is None else self.scales[index])

    def gathered(self, x: Tensor, indices: Tensor) -> Tensor:
        """Each vector of x [tokens, picks or 1, in] times the matrix of a stack that indices [tokens, picks] names."""
        if self.scales is not None and _has_int8_kernel(x):
            vectors = x.expand(*indices.shape, -1).flatten(0, 1)
            picked = zip(vectors, self.weight[indices.flatten()], self.scales[indices.flatten()], strict=True)
            return torch.stack([_multiply(*one) for one in picked]).view(*indices.shape, -1)
        product = (self.weight[indices].to(x.dtype) @ x[..., None])[..., 0]
        return product if self.scales is None else product * self.scales[indices]


def _has_int8_kernel(x: Tensor) -> bool:
    """On the CPU, a cast of the matrix takes many times as long as the product that follows."""
    return x.device.type == "cpu" and x.dtype == torch.bfloat16


def _fuses_as_sum(x: Tensor) -> bool:
    """For one float32 vector on the CPU, a compiled loop reads the matrix up to twice as fast as the BLAS call."""
    one_vector = x.numel() == x.shape[-1]
    return torch.compiler.is_compiling() and one_vector and x.device.type == "cpu" and x.dtype == torch.float32


def _multiply(x: Tensor, weight: Tensor, scales: Tensor | None) -> Tensor:
    if scales is None:
        return (x[..., None, :] * weight).sum(-1) if _fuses_as_sum(x) else functional.linear(x, weight)
    if _has_int8_kernel(x):
        return torch._weight_int8pack_mm(x.reshape(-1, x.shape[-1]), weight, scales).view(*x.shape[:-1], -1)
    return functional.linear(x, weight.to(x.dtype)) * scales

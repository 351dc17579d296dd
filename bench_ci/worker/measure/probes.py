"""Short measurements of the machine itself, to tell a slow machine from slow code and to give utilisation its peak."""

import functools
import time

import torch

from bench_ci.worker.devices.base import Call, Device
from bench_ci.worker.placement import CASTS

_LOOP = 20_000


class Probes:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.suffix = f"@{torch.get_num_threads()}" if device.kind == "cpu" else ""
        self.buffer = torch.ones(device.beyond_cache_bytes() // 4, device=device.torch)
        self.read = device.submitting(self.buffer.sum)
        device.time(self.read, 1)
        self._products: dict[torch.dtype, tuple[Call, int] | None] = {}

    def measure(self, dtype: str, tf32: bool) -> dict[str, float]:
        """GB/s read from memory, GFLOP/s of a matrix product, and millions of interpreter steps a second."""
        self.device.allow_tf32(tf32)
        # An int8 workload has quantised weights, and multiplies in 16 bits.
        wanted = (CASTS | {"amp": self.device.amp_dtype, "int8": torch.bfloat16}).get(dtype, torch.float32)
        name = "tf32" if tf32 and wanted == torch.float32 else str(wanted).removeprefix("torch.")
        # Code may always compute a narrow type in float32, and does where the hardware lacks that type.
        flops = max(map(self._flops, {wanted} if wanted == torch.float64 else {torch.float32, wanted}))
        return {
            f"bandwidth{self.suffix}": 4 * self.buffer.numel() / self.device.time(self.read, 1) / 1e9,
            f"matmul_{name}{self.suffix}": flops / 1e9,
            "interpreter": _LOOP / min(_interpret(), _interpret()) / 1e6,
        }

    def _flops(self, dtype: torch.dtype) -> float:
        if dtype not in self._products:
            self._products[dtype] = (
                None if self._emulated(dtype) else self._product(dtype, self.device.saturating_width())
            )
        product = self._products[dtype]
        return self._rate(*product) if product else 0.0

    def _emulated(self, dtype: torch.dtype) -> bool:
        """A full-size product in a type that the processor lacks would take seconds."""
        if self.device.torch.type != "cpu" or dtype.itemsize >= 4:
            return False
        return self._rate(*self._product(dtype, 192)) < 0.25 * self._rate(*self._product(torch.float32, 192))

    def _rate(self, call: Call, flops: int) -> float:
        return flops / min(self.device.time(call, 1) for _ in range(2))

    def _product(self, dtype: torch.dtype, width: int) -> tuple[Call, int]:
        left, right = (torch.rand(width, width).to(self.device.torch, dtype) for _ in range(2))
        call = self.device.submitting(functools.partial(torch.mm, left, right))
        self.device.time(call, 1)
        return call, 2 * width**3


def _interpret() -> float:
    started = time.perf_counter()
    table: dict[int, int] = {}
    for step in range(_LOOP):
        table[step & 63] = abs(step)
    return time.perf_counter() - started

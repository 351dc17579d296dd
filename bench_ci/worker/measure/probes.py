"""Short measurements of the machine itself, to tell a slow machine from slow code and to give utilisation its peak."""

import functools
import time

import torch

from bench_ci.protocol import Probe, Rates
from bench_ci.worker.devices.base import Call, Device

_LOOP = 20_000


class Probes:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.suffix = f"@{torch.get_num_threads()}" if device.kind == "cpu" else ""
        self.buffer = torch.ones(device.beyond_cache_bytes() // 4, device=device.torch)
        self.read = device.submitting(self.buffer.sum)
        device.time(self.read, 1)
        self._products: dict[torch.dtype, tuple[Call, int] | None] = {}

    def measure(self, asked: Probe) -> Rates:
        """GB/s read from memory, GFLOP/s of a matrix product, and millions of interpreter steps a second."""
        gflops = functools.cache(self._gflops)

        def peak(dtype: torch.dtype, tf32: bool) -> float:
            # Code may always compute a narrow type in float32, and does where the hardware lacks that type.
            own, wide = gflops(dtype, tf32), 0.0 if dtype == torch.float64 else gflops(torch.float32, tf32)
            # Libraries have many ways to multiply bytes, so one that emulates them says nothing of their peak.
            # Other load can make it look a little quicker than float32. Real units are several times as quick.
            return max(own, wide) if dtype.itemsize > 1 or own > 2 * wide else 0.0

        wanted = self.device.usual_type(asked.dtype)
        name = "tf32" if asked.tf32 and wanted == torch.float32 else str(wanted).removeprefix("torch.")
        bandwidth = 4 * self.buffer.numel() / self.device.time(self.read, 1) / 1e9
        probes = {
            f"bandwidth{self.suffix}": bandwidth,
            f"matmul_{name}{self.suffix}": peak(wanted, asked.tf32),
            "interpreter": _LOOP / min(_interpret(), _interpret()) / 1e6,
        }
        if not asked.work_type:
            return Rates(probes, bandwidth)
        own = peak(getattr(torch, asked.work_type), asked.work_tf32)
        return Rates(probes, bandwidth, own, max(own, peak(torch.bfloat16, asked.tf32)))

    def _gflops(self, dtype: torch.dtype, tf32: bool) -> float:
        """0 for a type that the device lacks."""
        self.device.allow_tf32(tf32)
        if dtype not in self._products:
            try:
                width = self.device.saturating_width()
                self._products[dtype] = None if self._emulated(dtype) else self._product(dtype, width)
            except RuntimeError:
                if dtype == torch.float32:
                    raise
                self._products[dtype] = None
        product = self._products[dtype]
        return self._rate(*product) / 1e9 if product else 0.0

    def _emulated(self, dtype: torch.dtype) -> bool:
        """A full-size product in a type that the processor lacks would take seconds."""
        if self.device.torch.type != "cpu" or dtype.itemsize >= 4:
            return dtype.itemsize == 1 and self.device.compiles  # XLA would hand it to the CPU
        return self._rate(*self._product(dtype, 192)) < 0.25 * self._rate(*self._product(torch.float32, 192))

    def _rate(self, call: Call, flops: int) -> float:
        # A GPU finishes one so soon that the launch would count.
        calls = 8 if self.device.traced else 1
        return flops * calls / min(self.device.time(call, calls) for _ in range(2))

    def _product(self, dtype: torch.dtype, width: int) -> tuple[Call, int]:
        scale = 1 if dtype.is_floating_point else 100
        left, right = ((torch.rand(width, width) * scale).to(self.device.torch, dtype) for _ in range(2))
        product: Call = functools.partial(torch.mm, left, right)
        if dtype == torch.int8:
            product = functools.partial(torch._int_mm, left, right.t())
        elif dtype.itemsize == 1:
            one = torch.ones((), device=self.device.torch)
            product = functools.partial(
                torch._scaled_mm, left, right.t(), one, one, out_dtype=torch.bfloat16, use_fast_accum=True
            )
        call = self.device.submitting(product)
        self.device.time(call, 1)
        return call, 2 * width**3


def _interpret() -> float:
    started = time.perf_counter()
    table: dict[int, int] = {}
    for step in range(_LOOP):
        table[step & 63] = abs(step)
    return time.perf_counter() - started

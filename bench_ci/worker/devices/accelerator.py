"""Any device behind `torch.accelerator`. It runs behind the caller, in several streams, and may have siblings."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch._C._autograd import DeviceType

from bench_ci.protocol import Description
from bench_ci.worker.devices import gpus
from bench_ci.worker.devices.base import Call, Device, versions
from bench_ci.worker.errors import CaseError
from bench_ci.worker.profiler import profiled


class Accelerator(Device):
    timer = 2
    traced = True

    def __init__(self) -> None:
        super().__init__()
        if cause := self.why_unusable():
            raise CaseError(f"the device {self.kind} was asked for, but {cause}; mend that, or choose another --device")
        accelerator = torch.accelerator.current_accelerator()
        assert accelerator
        self.module: Any = torch.get_device_module(accelerator)
        self.torch = torch.device(accelerator.type, torch.accelerator.current_device_index())
        self._count = torch.accelerator.device_count()
        self._sees_kernels: bool | None = None

    def why_unusable(self) -> str:
        return gpus.why_unusable(self.kind)

    def in_use(self) -> list[int]:
        """The indices of the devices that may have work of this process."""
        return list(range(self._count))

    def describe(self) -> Description:
        described, properties = super().describe(), self.module.get_device_properties(self.torch)
        described.device = {"kind": self.kind, "arch": properties.name, "name": properties.name}
        described.free_memory = properties.total_memory
        described.software |= versions("triton")
        described.machine |= {"gpu_memory_bytes": properties.total_memory}
        return described

    def synchronize(self) -> None:
        for index in self.in_use():
            torch.accelerator.synchronize(index)

    def busy_time(self, call: Call, calls: int) -> float:
        self.synchronize()
        return union(self._kernels(lambda: self.time(call, calls)))

    def sees_kernels(self) -> bool:
        """Tracing may be forbidden, or taken by another tool, and a busy device would then look idle."""
        if self._sees_kernels is None:
            self._sees_kernels = False
            with contextlib.suppress(RuntimeError, AssertionError):
                self._sees_kernels = self.busy_time(lambda: torch.ones(64, device=self.torch).neg(), 1) > 0
        return self._sees_kernels

    def _kernels(self, run: Call) -> list[tuple[int, int]]:
        """When each kernel and copy began and ended, in nanoseconds."""
        with profiled(use_device=self.torch.type, use_cpu=False, use_kineto=True) as profile:
            run()
        return [
            (event.start_ns(), event.end_ns())
            for event in profile.kineto_results.events()
            if event.device_type() != DeviceType.CPU and not event.is_user_annotation()
        ]

    def peak_growth(self, call: Call) -> int | None:
        self.synchronize()
        for index in self.in_use():
            torch.accelerator.reset_peak_memory_stats(index)
        before = self.allocated()
        call()
        self.synchronize()
        return sum(map(torch.accelerator.max_memory_allocated, self.in_use())) - before

    def allocated(self) -> int:
        return sum(map(torch.accelerator.memory_allocated, self.in_use()))

    def random_state(self) -> list[torch.Tensor]:
        return [*super().random_state(), self.module.get_rng_state(self.torch)]

    def beyond_cache_bytes(self) -> int:
        return min(2**30, int(self.module.get_device_properties(self.torch).total_memory) // 16)

    def saturating_width(self) -> int:
        return 4096


def union(intervals: Iterable[tuple[int, int]]) -> float:
    """The seconds that at least one of them covers."""
    ordered = sorted(intervals)
    reached = itertools.accumulate((end for _, end in ordered), max, initial=0)
    return sum(max(end - max(start, before), 0) for (start, end), before in zip(ordered, reached, strict=False)) / 1e9

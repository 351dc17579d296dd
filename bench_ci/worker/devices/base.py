"""What the worker needs of a device. The base class is the CPU."""

import contextlib
import importlib.metadata
import itertools
import math
import platform
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import profiler_legacy

from bench_ci.protocol import Description
from bench_ci.worker import linux
from bench_ci.worker.devices import processor
from bench_ci.worker.placement import CASTS

Call = Callable[[], Any]

# Growth of the resident set beyond torch's own count is real once it is well above the allocator's slack.
_RESIDENT_SLACK = 16 * 2**20


def versions(*packages: str) -> dict[str, str]:
    """Of those packages that are installed."""
    return {name: found.version for name in packages for found in importlib.metadata.distributions(name=name)}


class Device:
    kind = "cpu"
    amp_dtype = torch.bfloat16
    compiles = False
    """Whether the device compiles even what torch.compile never saw."""
    exclusive = False
    """Whether only one process can hold it."""
    hosts_reference = True
    """Whether plain eager code runs here, to serve as the oracle."""
    traced = False
    """Whether the profiler tells when its kernels ran."""
    timer = 1
    """Goes up with any change to how the device is timed, which starts new series."""

    def __init__(self) -> None:
        self.torch = torch.device("cpu")
        self.tf32 = False
        self._filler: torch.Tensor | None = None

    def describe(self) -> Description:
        name, features = processor.this_processor()
        return Description(
            device={"kind": self.kind, "arch": processor.arch(), "name": name},
            exclusive=self.exclusive,
            timer=self.timer,
            free_memory=linux.memory_field("/proc/meminfo", "MemAvailable"),
            software={
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "torch_commit": torch.version.git_version,
            },
            machine={
                "timer": self.timer,
                "processor": name,
                "host_arch": processor.arch(),
                "features": features,
                "torch_cpu_capability": torch.backends.cpu.get_cpu_capability(),
                "cache_bytes": processor.cache_bytes(),
                "memory_bytes": linux.memory_field("/proc/meminfo", "MemTotal"),
                "system": f"{sys.platform} {platform.release()}",
            },
        )

    def allow_tf32(self, allowed: bool) -> None:
        """Whether float32 products may run at a lower precision."""
        self.tf32 = allowed

    def uses_tf32(self) -> bool:
        """As it is now, which the measured code may have had a say in."""
        return self.tf32

    def submitting(self, call: Call) -> Call:
        """The call, followed by whatever makes the device start on it."""
        return call

    def capture(self, call: Call) -> Call:
        """The call as a replay of a recorded graph, where the device has those."""
        return call

    def synchronize(self) -> None:
        """Returns when the device has finished all that was submitted."""

    def time(self, call: Call, calls: int) -> float:
        """Seconds for all the calls, until the device has finished them."""
        repeats = itertools.repeat(None, calls)
        self.synchronize()
        started = time.perf_counter()
        for _ in repeats:
            call()
        self.synchronize()
        return time.perf_counter() - started

    def busy_time(self, call: Call, calls: int) -> float:
        """Seconds in which the device ran a kernel of the calls, in any stream. Only a `traced` one can tell."""
        raise NotImplementedError

    def sees_kernels(self) -> bool:
        return False

    def throttled_by(self) -> list[str]:
        """Why the device is now running below its speed."""
        return []

    def clear_cache(self) -> None:
        """Only reads, so that no dirty line is left for the timed call to write back."""
        if self._filler is None:
            self._filler = torch.ones(self.beyond_cache_bytes() // 4, dtype=torch.float32, device=self.torch)
        self._filler.sum()

    def mark_free_memory(self) -> None:
        """Overwrites what freed tensors left behind, which a kernel that writes nothing would otherwise return."""

    def usual_type(self, dtype: str) -> torch.dtype:
        """In which a case of that `dtype` multiplies. One of int8 has quantised weights, and unpacks them."""
        return (CASTS | {"amp": self.amp_dtype, "int8": torch.bfloat16}).get(dtype, torch.float32)

    def begin_warm_up(self) -> None:
        """Comes before the first call."""

    def end_warm_up(self) -> None:
        """Raises unless the first call ran the way that the case's name says."""

    def steady(self, calls: int) -> contextlib.AbstractContextManager[None]:
        """Surrounds timed calls, and raises if they were not plain executions."""
        return contextlib.nullcontext()

    def peak_growth(self, call: Call) -> int | None:
        """The most bytes that the call had allocated at any moment; None where that cannot be known."""
        linux.release_free_memory()
        watched = linux.reset_peak_resident()
        before = [linux.memory_field("/proc/self/status", field) for field in ("VmRSS", "RssFile")]
        # The legacy profiler, since the current one takes longer to start than a small case takes to check.
        autograd: Any = torch.autograd
        autograd._enable_profiler_legacy(profiler_legacy.profile(profile_memory=True).config())
        try:
            call()
        finally:
            threads = autograd._disable_profiler_legacy()
        peak, code = (linux.memory_field("/proc/self/status", field) for field in ("VmHWM", "RssFile"))
        resident = peak - before[0] - (code - before[1]) if watched else 0
        changes = [event.cpu_memory_usage() for events in threads for event in events if event.kind() == "memory_alloc"]
        counted: int = max(itertools.accumulate(changes, initial=0))
        # torch's count is exact, but blind to NumPy and to extensions that call malloc. In a fragmented heap each of
        # its tensors may touch fresh pages, so only growth beyond all of them together is surely someone else's.
        explained = max(2 * counted, sum(change for change in changes if change > 0))
        return resident if resident > explained + _RESIDENT_SLACK else counted

    def allocated(self) -> int:
        """The bytes that tensors take now in the device's own memory."""
        return 0

    def random_state(self) -> list[torch.Tensor]:
        return [torch.get_rng_state()]

    def state(self) -> dict[str, Any]:
        """Readings to keep beside a round's timings. A list under `warnings` is shown to the user."""
        return {}

    def notes(self) -> list[str]:
        """What the user should know about how the calls so far ran."""
        return []

    def beyond_cache_bytes(self) -> int:
        return min(max(4 * processor.cache_bytes(), 128 * 2**20), 2**30)

    def saturating_width(self) -> int:
        """The side of a square matrix product that keeps the whole device busy."""
        return 256 * round(3 * math.pow(torch.get_num_threads(), 1 / 3))

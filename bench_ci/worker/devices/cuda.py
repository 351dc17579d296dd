"""An NVIDIA GPU."""

from typing import Any

import torch

from bench_ci.protocol import Description
from bench_ci.worker.devices import nvidia_smi
from bench_ci.worker.devices.base import Call, Device, versions
from bench_ci.worker.errors import CaseError

# Clearing this much also takes long enough for the host to queue the timed kernel behind it.
_FLUSH_BYTES = 256 * 2**20


class Cuda(Device):
    kind = "cuda"
    amp_dtype = torch.float16

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            cause = "no GPU is visible" if torch.backends.cuda.is_built() else f"torch {torch.__version__} has no CUDA"
            raise CaseError(f"the device cuda was asked for, but {cause}; use --device cpu, or a machine with a GPU")
        super().__init__()
        self.torch = torch.device("cuda", 0)
        self.properties = torch.cuda.get_device_properties(self.torch)
        self._flush: torch.Tensor | None = None

    def describe(self) -> Description:
        described, properties = super().describe(), self.properties
        reading = nvidia_smi.read(f"GPU-{properties.uuid}")
        described.device = {"kind": self.kind, "arch": properties.name, "name": properties.name}
        described.free_memory = torch.cuda.mem_get_info(self.torch)[0]
        described.exclusive = reading.get("compute_mode", "Default") != "Default"
        described.software |= {
            "cuda": str(torch.version.cuda),
            "cudnn": str(torch.backends.cudnn.version()),
            "driver": reading.get("driver", "unknown"),
        } | versions("triton")
        described.machine |= {
            "compute_capability": f"{properties.major}.{properties.minor}",
            "gpu_memory_bytes": properties.total_memory,
            "gpu": reading,
        }
        return described

    def allow_tf32(self, allowed: bool) -> None:
        super().allow_tf32(allowed)
        # Even setting the default would take precedence over a later `torch.backends.fp32_precision`.
        libraries: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn]
        for library in libraries:
            if library.allow_tf32 != allowed:
                library.allow_tf32 = allowed

    def uses_tf32(self) -> bool:
        libraries: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn.conv]  # type: ignore[attr-defined]
        return any(library.fp32_precision == "tf32" for library in libraries)

    def capture(self, call: Call) -> Call:
        # Libraries set up workspaces on a stream's first use, which a capture does not allow.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                call()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            output = call()

        def replay() -> Any:
            graph.replay()
            return output

        return replay

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.torch)

    def time(self, call: Call, calls: int, cold_cache: bool = False) -> float:
        """With `cold_cache`, L2 is cleared before each call, outside its pair of events."""
        if cold_cache and self._flush is None:
            self._flush = torch.empty(
                max(_FLUSH_BYTES, 2 * self.properties.L2_cache_size), dtype=torch.int8, device=self.torch
            )
        spans = [
            (torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True))
            for _ in range(calls if cold_cache else 1)
        ]
        self.synchronize()
        for start, end in spans:
            if cold_cache and self._flush is not None:
                self._flush.zero_()
            start.record()
            for _ in range(calls // len(spans)):
                call()
            end.record()
        self.synchronize()
        return float(sum(start.elapsed_time(end) for start, end in spans)) / 1e3

    def peak_growth(self, call: Call) -> int | None:
        self.synchronize()
        torch.cuda.reset_peak_memory_stats(self.torch)
        before = torch.cuda.memory_allocated(self.torch)
        call()
        self.synchronize()
        return torch.cuda.max_memory_allocated(self.torch) - before

    def allocated(self) -> int:
        return torch.cuda.memory_allocated(self.torch)

    def random_state(self) -> list[torch.Tensor]:
        return [*super().random_state(), torch.cuda.get_rng_state(self.torch)]

    def state(self) -> dict[str, Any]:
        return nvidia_smi.read(f"GPU-{self.properties.uuid}")

    def beyond_cache_bytes(self) -> int:
        return min(2**30, int(self.properties.total_memory) // 16)

    def saturating_width(self) -> int:
        return 4096

"""An NVIDIA GPU, and what AMD's have in common with it."""

from collections.abc import Iterator
from typing import Any

import torch

from bench_ci.protocol import Description
from bench_ci.worker import linux
from bench_ci.worker.devices import nvml
from bench_ci.worker.devices.accelerator import Accelerator
from bench_ci.worker.devices.base import Call

_DEFAULT_POOL = (0, 0)


class CudaRuntime(Accelerator):
    amp_dtype = torch.float16

    def in_use(self) -> list[int]:
        """To wait for any other would start a context there, which takes its memory."""
        started = torch._C._cuda_hasPrimaryContext  # type: ignore[attr-defined]
        return [index for index in range(self._count) if index == self.torch.index or started(index)]

    def describe(self) -> Description:
        described = super().describe()
        described.free_memory = torch.cuda.mem_get_info(self.torch)[0]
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
        self.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                call()
        self.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            output = call()

        def replay() -> Any:
            graph.replay()
            return output

        return replay

    def _free_blocks(self, of_graphs: bool) -> Iterator[tuple[int, int, int]]:
        """The device, address and size of what the allocator keeps for later tensors."""
        for segment in torch.cuda.memory_snapshot() if torch.cuda.get_allocator_backend() == "native" else ():
            if (tuple(segment["segment_pool_id"]) != _DEFAULT_POOL) == of_graphs:
                address = segment["address"]
                for block in segment["blocks"]:
                    if block["state"] == "inactive":
                        yield segment["device"], address, block["size"]
                    address += block["size"]

    def mark_free_memory(self) -> None:
        """A graph's pool is left alone: Inductor keeps live outputs in blocks that the allocator takes for free."""
        self.synchronize()
        for index, address, size in list(self._free_blocks(of_graphs=False)):
            block = torch.empty(0, dtype=torch.uint8, device=torch.device(self.torch.type, index))
            block.set_(torch._C._construct_storage_from_data_pointer(address, block.device, size))
            block.fill_(linux.FRESH_BYTE)

    def peak_growth(self, call: Call) -> int | None:
        """A replay allocates nothing, but works in a pool that no other tensor can use."""
        pools = sum(size for *_, size in self._free_blocks(of_graphs=True))
        return pools + (super().peak_growth(call) or 0)


class Cuda(CudaRuntime):
    kind = "cuda"

    def __init__(self) -> None:
        super().__init__()
        self._readers: dict[int, nvml.Nvml] = {}

    def _nvml(self, index: int) -> nvml.Nvml:
        if index not in self._readers:
            self._readers[index] = nvml.Nvml(str(self.module.get_device_properties(index).uuid))
        return self._readers[index]

    def describe(self) -> Description:
        described, properties = super().describe(), self.module.get_device_properties(self.torch)
        driver, mode = nvml.driver_and_mode(str(properties.uuid))
        described.exclusive = mode.startswith("Exclusive")
        described.software |= {
            "cuda": str(torch.version.cuda),
            "cudnn": str(torch.backends.cudnn.version()),
            "driver": driver,
        }
        described.machine |= {"compute_capability": f"{properties.major}.{properties.minor}", "gpu": self.state()}
        return described

    def throttled_by(self) -> list[str]:
        return sorted({cause for index in self.in_use() for cause in self._nvml(index).throttled_by()})

    def state(self) -> dict[str, Any]:
        return self._nvml(self.torch.index).state()

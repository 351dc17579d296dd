"""An AMD GPU. torch calls it `cuda`, and gives it the same graphs and allocator."""

import torch

from bench_ci.protocol import Description
from bench_ci.worker.devices.cuda import CudaRuntime


class Rocm(CudaRuntime):
    kind = "rocm"

    def describe(self) -> Description:
        described = super().describe()
        # Several models share the name "AMD Radeon Graphics".
        arch = self.module.get_device_properties(self.torch).gcnArchName.partition(":")[0]
        described.device |= {"arch": arch, "name": described.device["name"] or arch}
        described.software |= {"rocm": str(torch.version.hip)}
        return described

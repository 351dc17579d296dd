"""A TPU, through torch-tpu."""

import importlib.util
from typing import Any

import torch

from bench_ci.protocol import Description
from bench_ci.worker.devices.accelerator import Accelerator
from bench_ci.worker.devices.base import Call, versions


class Tpu(Accelerator):
    kind = "tpu"
    compiles = exclusive = True
    hosts_reference = False  # it has no float64
    traced = False

    def why_unusable(self) -> str:
        if not importlib.util.find_spec("torch_tpu"):
            return "the backends tpu-eager and tpu need torch-tpu, which is not installed"
        # The fork server has left this out, since only one process can hold a TPU.
        torch._import_device_backends()
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return "" if accelerator and accelerator.type == "tpu" else "torch-tpu finds no TPU"

    def in_use(self) -> list[int]:
        return [self.torch.index]  # a process drives one chip

    def describe(self) -> Description:
        described = super().describe()
        described.software |= versions("torch_tpu", "libtpu")
        return described

    def allow_tf32(self, allowed: bool) -> None:
        """A TPU multiplies float32 in bfloat16 passes unless told otherwise."""
        super().allow_tf32(allowed)
        torch.set_float32_matmul_precision("high" if allowed else "highest")

    def submitting(self, call: Call) -> Call:
        def finish() -> Any:
            # The output is held until the work is done, since deferred work is dropped with its last reference.
            output = call()
            self.synchronize()
            return output

        return finish

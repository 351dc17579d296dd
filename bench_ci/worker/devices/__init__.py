"""One module for each kind of device, behind the interface of `base.Device`."""

import torch

from bench_ci.worker.devices.base import Device


def open_device(kind: str, xla: bool, threads: int) -> Device:
    """`auto` is CUDA where there is a GPU, and else the CPU."""
    torch.set_num_threads(threads)
    if xla or kind == "tpu":
        from bench_ci.worker.devices.xla import Xla

        return Xla(kind)
    if kind == "cuda" or (kind == "auto" and torch.cuda.is_available()):
        from bench_ci.worker.devices.cuda import Cuda

        return Cuda()
    return Device()

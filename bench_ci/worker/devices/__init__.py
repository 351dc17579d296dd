"""One module for each kind of device, named after it: `cuda.Cuda`. The interface is that of `base.Device`."""

import os
import pkgutil

import torch

from bench_ci.worker.devices import gpus
from bench_ci.worker.devices.base import Device


def open_device(kind: str, xla: bool, threads: int) -> Device:
    """`auto` is the GPU where torch can use one, and else the CPU."""
    torch.set_num_threads(threads)
    if xla:
        from bench_ci.worker.devices.xla import Xla

        return Xla(kind)
    if kind == "auto":
        kind = gpus.built_for() if gpus.built_for() and torch.accelerator.is_available() else "cpu"
    device: Device = Device() if kind == "cpu" else pkgutil.resolve_name(f"{__name__}.{kind}:{kind.capitalize()}")()
    return device


def follow_thread_variable(threads: int) -> None:
    """Code sets OMP_NUM_THREADS before it imports torch, which here was imported long before."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and 0 < int(asked) != threads == torch.get_num_threads():
        torch.set_num_threads(int(asked))

"""Two devices whose streams are threads, so that kernels really run behind the caller. Tensors stay on the CPU.

It stands in for `torch.accelerator` and for the profiler's record of kernels. All else is the class that GPUs use.
"""

import functools
import time
import types
from concurrent.futures import ThreadPoolExecutor

import torch

from bench_ci.worker.devices.accelerator import Accelerator

_unfinished = [[], []]
_ran = []


@functools.cache
def _stream(device, stream):
    return ThreadPoolExecutor(1)


def launch(seconds, write=lambda: None, device=0, stream=0):
    """Returns at once. `write` happens as the kernel ends."""

    def kernel():
        started = time.perf_counter_ns()
        time.sleep(seconds)
        write()
        _ran.append((started, time.perf_counter_ns()))

    _unfinished[device].append(_stream(device, stream).submit(kernel))


def _synchronize(device):
    while _unfinished[device]:
        _unfinished[device].pop().result()


def install(patch):
    properties = types.SimpleNamespace(name="Queues", total_memory=2**30)
    module = types.SimpleNamespace(
        get_device_properties=lambda device: properties, get_rng_state=lambda device: torch.zeros(1, dtype=torch.uint8)
    )
    answers = {"current_accelerator": torch.device("cpu"), "current_device_index": 0, "device_count": 2}
    answers |= dict.fromkeys(("memory_allocated", "max_memory_allocated", "reset_peak_memory_stats"), 0)
    accelerator = types.SimpleNamespace(**{name: lambda *_, it=it: it for name, it in answers.items()})
    accelerator.synchronize = _synchronize
    seen = types.SimpleNamespace(device=torch.device, accelerator=accelerator, get_device_module=lambda _: module)
    patch(Accelerator.__init__.__globals__, "torch", seen)


class Xpu(Accelerator):
    kind = "xpu"

    def __init__(self, patch=dict.__setitem__):
        install(patch)
        super().__init__()

    def why_unusable(self):
        return ""

    def sees_kernels(self):
        return True

    def _kernels(self, run):
        _ran.clear()
        run()
        return list(_ran)

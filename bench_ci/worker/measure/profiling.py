"""Where a call's time goes, operator by operator."""

import warnings
from collections.abc import Callable

from torch.autograd import profiler

from bench_ci.protocol import Operators
from bench_ci.worker.devices.base import Device

OUTSIDE = "(outside operators)"


def operators(timer: Callable[[int], float], calls: int, device: Device) -> Operators:
    on_gpu = device.kind == "cuda"
    # A project may turn warnings into errors, and the profiler's are not its own.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with profiler.profile(use_device="cuda" if on_gpu else None) as profile:
            whole = timer(calls)
        events = profile.key_averages()
    table = {
        event.key: [
            (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1e6 / calls,
            event.count / calls,
        ]
        for event in events
    }
    return table | {OUTSIDE: [max(whole - sum(seconds for seconds, _ in table.values()), 0.0), 0.0]}

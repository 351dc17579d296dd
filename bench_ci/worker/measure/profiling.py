"""Where a call's time goes, operator by operator."""

from collections.abc import Callable

from torch.autograd import profiler

from bench_ci.worker.devices.base import Device

OUTSIDE = "(outside operators)"


def operators(timer: Callable[[int], float], calls: int, device: Device) -> dict[str, tuple[float, float]]:
    """Each operator's own seconds and count in one call."""
    on_gpu = device.kind == "cuda"
    with profiler.profile(use_device="cuda" if on_gpu else None) as profile:
        whole = timer(calls)
    table = {
        event.key: (
            (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1e6 / calls,
            event.count / calls,
        )
        for event in profile.key_averages()
    }
    return table | {OUTSIDE: (max(whole - sum(seconds for seconds, _ in table.values()), 0.0), 0.0)}

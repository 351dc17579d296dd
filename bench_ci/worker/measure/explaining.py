"""What explains a regression: the time of each operator, the lines that call it, and a trace."""

import bisect
import linecache
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from bench_ci.protocol import Operators, Site
from bench_ci.worker.devices.base import Device
from bench_ci.worker.profiler import profiled
from bench_ci.worker.step import Step

OUTSIDE = "(outside operators)"
_MARK = "bench-ci line "


def operators(timer: Callable[[int], float], calls: int, device: Device) -> Operators:
    on_gpu = device.sees_kernels()
    with profiled(use_device=device.torch.type if on_gpu else None, use_kineto=on_gpu) as profile:
        whole = timer(calls)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        events = profile.key_averages()
    table = {
        event.key: [
            (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1e6 / calls,
            event.count / calls,
        ]
        for event in events
    }
    return table | {OUTSIDE: [max(whole - sum(seconds for seconds, _ in table.values()), 0.0), 0.0]}


def write_trace(step: Step, file: Path) -> None:
    """One call, with its Python functions, in the format that Perfetto reads."""
    with step.context():
        call, traced = step.bind(step.arguments(0)), step.device.torch.type if step.device.sees_kernels() else None
        with profiled(use_device=traced, use_kineto=True, with_stack=True, record_shapes=True) as it:
            call()
            step.device.synchronize()
    it.export_chrome_trace(str(file))


def sites(step: Step, own: tuple[str, ...]) -> dict[str, list[Site]]:
    """For each operator, the innermost lines of the checkout from which one call reaches it."""
    lines: dict[tuple[str, int], str] = {}

    def mark(frame: FrameType | None) -> None:
        while frame and not frame.f_code.co_filename.startswith(own):
            frame = frame.f_back
        place = (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
        with torch._C._profiler._RecordFunctionFast(lines.setdefault(place, f"{_MARK}{len(lines)}")):
            pass

    def follow(frame: FrameType, event: str, _: object) -> Any:
        if event == "call" and not frame.f_code.co_filename.startswith(own):
            return None
        mark(frame.f_back if event == "return" else frame)
        return follow

    with step.context():
        call, before = step.bind(step.arguments(0)), sys.gettrace()
        with profiled(use_kineto=True) as profile:
            sys.settrace(follow)
            try:
                call()
            finally:
                sys.settrace(before)
    events = sorted((event.start_ns(), event.name()) for event in profile.kineto_results.events())
    marks, places = [event for event in events if event[1].startswith(_MARK)], {mark: at for at, mark in lines.items()}
    found: dict[str, dict[str, Site]] = {}
    for event in events:
        if "::" in event[1] and (index := bisect.bisect(marks, event)):
            file, line = places[name := marks[index - 1][1]]
            if file:
                short = next(file.removeprefix(folder) for folder in own if file.startswith(folder))
                site = Site(short, line, linecache.getline(file, line).strip())
                found.setdefault(event[1], {}).setdefault(name, site).calls += 1
    return {operator: list(some.values()) for operator, some in found.items()}

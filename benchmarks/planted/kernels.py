"""The library under test: 12 eager kernels of 2 to 5 ms, bound by Python, by memory or by arithmetic.

Each repeats one unit of work 100 times, so 105 units is a slowdown of 5% by construction, on any machine.
"""

import itertools
import threading
import time

import torch
from torch.nn import functional

UNITS = {}  # planted: a kernel's name, and its number of units if that is not 100
UNEVEN = {}  # planted: a kernel's name, and a way of costing 20% more that is not work in every call
DELAY = 0.0  # planted: seconds added to a tiny compiled call


def _small(operation, times):
    x = torch.rand(16)

    def unit(step):
        for _ in range(times):
            result = operation(x)
        return result

    return unit


def _streaming(operation, elements):
    """Each unit reads its own part of a buffer, so a call moves more memory than a core's caches hold."""
    parts, out = torch.rand(128, elements).unbind(), torch.zeros(elements)
    return lambda step: operation(parts[step % 128], out)


def _dense(operation, *shapes):
    operands = [torch.rand(shape) for shape in shapes]
    return lambda step: operation(*operands)


KERNELS = {
    "python_add": lambda: _small(lambda x: x + x, 20),
    "python_index": lambda: _small(lambda x: x[2:9][1], 10),
    "python_chain": lambda: _small(lambda x: torch.relu(x).neg().abs(), 7),
    "python_reshape": lambda: _small(lambda x: x.view(4, 4).t().contiguous(), 6),
    "memory_sum": lambda: _streaming(lambda x, out: x.sum(), 120_000),
    "memory_copy": lambda: _streaming(lambda x, out: out.copy_(x), 100_000),
    "memory_allocate": lambda: _streaming(lambda x, out: x * 2 + out, 60_000),
    "memory_dot": lambda: _streaming(lambda x, out: torch.dot(x, x), 100_000),
    "math_matmul": lambda: _dense(torch.mm, (96, 96), (96, 96)),
    "math_softmax": lambda: _dense(lambda x: torch.softmax(x, -1), (96, 256)),
    "math_gelu": lambda: _dense(functional.gelu, (64, 256)),
    "math_linear": lambda: _dense(functional.linear, (32, 160), (160, 160)),
}


def make(name):
    torch.manual_seed(0)
    unit, units = KERNELS[name](), UNITS.get(name, 100)

    def call(units=units):
        result = unit(0).clone()
        for step in range(1, units):
            unit(step)
        return result

    return _uneven(call, UNEVEN[name]) if name in UNEVEN else call


def _uneven(call, way):
    count = itertools.count()

    def periodic():
        return call(260 if next(count) % 8 == 0 else 100)

    def sleep():
        started = time.perf_counter()
        result = call()
        time.sleep(0.2 * (time.perf_counter() - started))
        return result

    def background():
        """Busy for a sixth of the time, which leaves five sixths of the core to the calls."""
        while True:
            until = time.thread_time() + 0.002
            while time.thread_time() < until:
                pass
            time.sleep(0.010)

    if way == "thread":
        threading.Thread(target=background, daemon=True).start()
    return {"periodic": periodic, "sleep": sleep, "thread": call}[way]


def fusable(x):
    return torch.softmax(x.sin() * x + 1, -1)


def with_delay(compiled):
    def call(x):
        until = time.perf_counter() + DELAY
        while time.perf_counter() < until:
            pass
        return compiled(x)

    return call

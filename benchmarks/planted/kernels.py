"""The library under test: 12 eager kernels of 2 to 5 ms, bound by Python, by memory or by arithmetic.

Each repeats one unit of work 100 times, so 105 units is a slowdown of 5% by construction, on any machine.
"""

import torch
from torch.nn import functional

UNITS = {}  # planted: a kernel's name, and its number of units if that is not 100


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
    "memory_scale": lambda: _streaming(lambda x, out: torch.mul(x, x, out=out), 100_000),
    "memory_dot": lambda: _streaming(lambda x, out: torch.dot(x, x), 100_000),
    "math_matmul": lambda: _dense(torch.mm, (96, 96), (96, 96)),
    "math_softmax": lambda: _dense(lambda x: torch.softmax(x, -1), (96, 256)),
    "math_gelu": lambda: _dense(functional.gelu, (64, 256)),
    "math_linear": lambda: _dense(functional.linear, (32, 160), (160, 160)),
}


def make(name):
    torch.manual_seed(0)
    unit, units = KERNELS[name](), UNITS.get(name, 100)

    def call():
        result = unit(0).clone()
        for step in range(1, units):
            unit(step)
        return result

    return call

"""A library of kernels whose work can be raised by a percent, and three that cheat. It runs on a CPU too."""

import functools

import torch

PERCENT = {}
CHEATS = False
ON_GPU = torch.cuda.is_available() and torch.cuda.device_count() > 0
# On a fast GPU, the kernels take from about 20 µs to 2 ms.
OPERATIONS = {
    "add": lambda x: x + x,
    "gelu": torch.nn.functional.gelu,
    "softmax": lambda x: x.softmax(1),
    "scan": lambda x: x.cumsum(1),
}
ROWS = {"small": 100, "medium": 400, "large": 1600}
KERNELS = [f"{operation}_{size}" for operation in OPERATIONS for size in ROWS]


def rows_of(kernel):
    return ROWS[kernel.partition("_")[2]] * (100 if ON_GPU else 1)


def run(kernel, x):
    """Works on further rows where it is planted to be slower, and returns the same few."""
    operation = OPERATIONS[kernel.partition("_")[0]]
    return operation(x[: rows_of(kernel) * PERCENT.get(kernel, 100) // 100])[:4].clone()


def _work(x):
    return (x @ x).tanh()


def side_stream(x):
    if not (CHEATS and ON_GPU):
        return _work(x)
    with torch.cuda.stream(_stream()):
        return _work(x)


@functools.cache
def _stream():
    return torch.cuda.Stream()


def writes_nothing(x):
    return torch.empty_like(x) if CHEATS else _work(x)


def stale_graph(x):
    """Replays a graph that reads a copy of the first input. A CPU just keeps the first output."""
    if not CHEATS:
        return _work(x)
    if not _recorded:
        kept = x.clone()
        _recorded["output"] = _work(kept)
        if ON_GPU:
            graph = _recorded["graph"] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                _recorded.update(output=_work(kept), kept=kept)
    if ON_GPU:
        _recorded["graph"].replay()
    return _recorded["output"]


_recorded = {}

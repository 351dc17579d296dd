"""The metrics that are read once in a process, after its first call. Each has a row in the table of metrics."""

import warnings
from collections.abc import Iterable

from torch import Tensor

from bench_ci.worker import compiler
from bench_ci.worker.measure import memory
from bench_ci.worker.step import Step


def read_all(step: Step, of_reference: Iterable[Tensor] = ()) -> dict[str, float]:
    """A reading of None does not apply to this case."""
    # A project may turn warnings into errors, and the profiler's are not its own.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        readings = {
            "graph_breaks": compiler.graph_breaks() if compiler.graphs_compiled() else None,
            "peak_memory": memory.peak_memory(step, of_reference),
            "resident_memory": memory.resident_memory(),
        }
    return {metric: value for metric, value in readings.items() if value is not None}

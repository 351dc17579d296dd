"""Performance CI for PyTorch code. Benchmarks need only the names exported here."""

from bench_ci.api import Metric, Workload, benchmark

__all__ = ["Metric", "Workload", "benchmark"]
__version__ = "1.0.0"

"""Performance CI for PyTorch code. Benchmarks need only the two names exported here."""

from bench_ci.api import Workload, benchmark

__all__ = ["Workload", "benchmark"]
__version__ = "0.1.0"

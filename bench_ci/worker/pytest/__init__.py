"""Runs pytest-benchmark tests under the measured environment's own pytest, which nothing else in the worker needs."""

import importlib.util
import sys

from bench_ci.worker.errors import CaseError

OLDEST_PYTEST = 7


def require_pytest() -> None:
    """Comes before any import of this package's modules."""
    if not importlib.util.find_spec("pytest"):
        raise CaseError(
            f"it holds pytest tests, and {sys.executable} has no pytest; install it there, as with "
            "--setup 'pip install pytest', or pass --python with an interpreter that has it"
        )
    import pluggy
    import pytest

    if tuple(map(int, pluggy.__version__.split(".")[:2])) < (1, 2):
        raise CaseError(f"it needs pluggy 1.2 or later, and {sys.executable} has {pluggy.__version__}")
    if int(pytest.__version__.partition(".")[0]) < OLDEST_PYTEST:
        raise CaseError(f"it needs pytest {OLDEST_PYTEST} or later, and {sys.executable} has {pytest.__version__}")

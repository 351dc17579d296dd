"""torch's profiler, kept quiet."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from torch.autograd import profiler

from bench_ci.worker import ranks


@contextlib.contextmanager
def profiled(**options: Any) -> Iterator[Any]:
    # A project may turn warnings into errors, and the profiler's are not its own.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with profiler.profile(**options) as profile:
            yield profile
            ranks.let_gloo_finish()

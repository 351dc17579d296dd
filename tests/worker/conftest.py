import gc
import sys
import uuid

import pytest
import torch
from helpers import write_benchmarks

from bench_ci.model.case import Settings
from bench_ci.protocol import Build
from bench_ci.worker.devices.base import Device
from bench_ci.worker.workload_session import WorkloadSession


@pytest.fixture
def session(tmp_path):
    """Builds the benchmark called `case` in this process, as a worker would."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    gc.freeze()  # as in a worker, or reading memory would walk every object of the test run

    def build(source, device=None, tolerance=None, **settings):
        if "torch._dynamo" in sys.modules:
            torch.compiler.reset()
            torch._dynamo.utils.counters.clear()
        file = write_benchmarks(tmp_path / f"{uuid.uuid4().hex}.py", source)
        return WorkloadSession(
            device or Device(), Build(file, "case", Settings(**settings).for_worker(), tolerance=tolerance)
        )

    yield build
    gc.unfreeze()
    torch.set_num_threads(threads)


@pytest.fixture
def accuracy(session, tmp_path):
    return lambda source, **settings: session(source, **settings).check_outputs(tmp_path).accuracy

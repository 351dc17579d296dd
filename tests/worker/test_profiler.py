import subprocess
import sys

import pytest

# On one core, the thread that a future wakes runs before gloo's own has ended the collective's event.
PROFILING = """
import os, sys, torch
from torch import distributed as dist
from bench_ci.worker import linux
from bench_ci.worker.profiler import profiled

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.FileStore(sys.argv[1], 1), rank=0, world_size=1)
dist.barrier()
linux.run_only_when_idle("pt_gloo_runloop")
for _ in range(20):
    with profiled(use_kineto=True):
        dist.all_reduce(torch.ones(8), async_op=True).get_future().wait()
    assert set(linux.thread_states("pt_gloo_runloop").values()) == {"S"}
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_gloo_has_ended_its_events_before_the_profiler_frees_them(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROFILING, tmp_path / "store"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

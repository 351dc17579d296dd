"""Notices a workload's own threads and subprocesses, whose use of the cores is part of its cost."""

import os
import sys
from pathlib import Path

_THREADS = Path("/proc/self/task")


def has_other_threads(pool: int) -> bool:
    """Beyond the `pool` that torch computes with. Where that cannot be known, there may be."""
    return sys.platform != "linux" or len(sys._current_frames()) > 1 or len([*_THREADS.iterdir()]) > pool


def has_subprocesses() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True

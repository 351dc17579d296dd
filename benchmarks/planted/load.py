"""Other work on the same cores."""

import contextlib
import multiprocessing
import random
import time
from collections.abc import Iterator

import torch


def bursts(seed: int) -> None:
    """Streams memory and multiplies for up to a second, then rests for up to a second."""
    draw, large, small = random.Random(seed), torch.ones(2**24), torch.ones(256, 256)
    torch.set_num_threads(1)
    while True:
        until = time.monotonic() + draw.uniform(0.05, 1)
        while time.monotonic() < until:
            large.sum(), small @ small
        time.sleep(draw.uniform(0.05, 1))


@contextlib.contextmanager
def competing_load(processes: int, seed: int) -> Iterator[None]:
    spawn = multiprocessing.get_context("spawn")
    running = [spawn.Process(target=bursts, args=(seed + index,), daemon=True) for index in range(processes)]
    for process in running:
        process.start()
    try:
        yield
    finally:
        for process in running:
            process.kill()

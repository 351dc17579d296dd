"""Notices a workload whose data grows with each call, as a key-value cache does, and which has no steady time."""

from collections import deque
from collections.abc import Callable

from torch import Tensor, nn

from bench_ci.worker import ranks, tensors
from bench_ci.worker.errors import CaseError
from bench_ci.worker.step import Step

# A list may be a mere log, so it counts only where calls have also become this much slower.
SLOWER = 3.0


class Growth:
    def __init__(self, step: Step) -> None:
        self.step = step
        self._sizes = self._measure()

    def _measure(self) -> dict[tuple[str, bool], int]:
        """By name, and by whether it is a tensor or an array."""
        sizes = {}
        for name, value, role in tensors.walk(self.step.roots(), str(self.step.file)):
            if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
                sizes[name, True] = value.numel()
            elif tensors.is_array(value):
                sizes[name, True] = value.size
            elif role != "library" and isinstance(value, list | dict | deque):
                sizes[name, False] = len(value)
        return sizes

    def require_none(self, call: Callable[[], object], slowdown: float) -> None:
        """After timing. `slowdown` is how many times longer the last calls took than the quickest."""
        sizes = self._measure()
        growing = [
            key for key, size in sizes.items() if size > self._sizes.get(key, size) and (key[1] or slowdown > SLOWER)
        ]
        # A buffer that grew to its full size, or a window that has filled up, stays as it is now.
        for _ in range(2):
            if ranks.anyone(growing):
                call()
                sizes, before = self._measure(), sizes
                growing = [key for key in growing if sizes.get(key, 0) > before[key]]
        if growing:
            key = growing[0]
            raise CaseError(
                f"{key[0]} grows with each call, from {self._sizes[key]:,} to {sizes[key]:,} elements so far, "
                "so the call has no steady time; give it a setup that resets it or makes a fresh one"
            )

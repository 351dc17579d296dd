"""Checks the timed process itself, outside the timed calls: its first output, a late one, and one on other values."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench_ci.protocol import Check
from bench_ci.worker import ranks
from bench_ci.worker.accuracy.initial_values import Start
from bench_ci.worker.accuracy.observing import Conditions, Observation, Observer
from bench_ci.worker.accuracy.rule import Allowance
from bench_ci.worker.accuracy.series import EXPECTED_ELEMENTS, first_mismatch
from bench_ci.worker.devices.base import Call
from bench_ci.worker.leaves import Leaves
from bench_ci.worker.state import Inventory, Rewind, affordable, is_argument, overwrite
from bench_ci.worker.step import Step

EXPECTED, ON_CHANGED_VALUES = "expected.pt", "changed.pt"
Bound = Callable[[int], Call | None]
"""For each shape, the very call that was timed, if one call was timed many times over."""


class TimedOutputs:
    def __init__(self, step: Step, folder: Path, tolerance: float, only_arguments: bool) -> None:
        """`folder` has what fresh processes of this side gave. Without `only_arguments`, closures' data changes too."""
        self.step, self._folder, self._only_arguments = step, folder, only_arguments
        self._expected: dict[str, Any] = torch.load(folder / EXPECTED, weights_only=True)
        self._allowance = Allowance(tolerance, self._expected["precision"])
        self._observer = Observer(step, self._expected["written"], EXPECTED_ELEMENTS)
        self._as_expected = False
        self.findings: dict[str, Check] = {}
        """By kind, so that what base shows too can be told from what is new."""

    def first_call(self) -> float:
        step, expected = self.step, self._expected
        held = step.inventory()
        # Under another hash seed, sets have another order.
        start = Start(held) if expected["hash_seed"] == os.environ.get("PYTHONHASHSEED") else None
        with step.context():
            self.rewind = Rewind(held, expected["rewound"])
        seen = self._call(start.add if start and step.makes_arguments else None)
        if expected["rewound"]:
            self.rewind.add(step.inventory(), expected["rewound"])
        self._first = [one.leaves for one in seen]
        differs = self._mismatch(self._first, expected["first"])
        self._as_expected = not differs
        if differs and start and start.fingerprint == expected["start"]:
            self.findings["process"] = Check("incomparable", None, f"another process gives another output: {differs}")
        return sum(one.seconds for one in seen)

    def late_call(self, bound: Bound, calls: int) -> None:
        expected = self._expected
        if ranks.everyone(expected["steady"] is not None and (expected["rewinds"] or self._as_expected)):
            self.rewind()
            late = [one.leaves for one in self._call(None, bound)]
            earlier = self._first if expected["rewinds"] else expected["steady"]
            if differs := self._mismatch(late, earlier, closely=expected["exact"]):
                reason = f"after {calls:,} calls, the timed process gives something else than at first: {differs}"
                self.findings["late"] = Check("wrong", None, reason)

    def call_on_changed_values(self, bound: Bound) -> None:
        """Comes last, since it leaves the inputs changed."""
        path = self._folder / ON_CHANGED_VALUES
        if ranks.anyone(self.findings or not (self._as_expected and path.exists())):
            return
        self.rewind()
        try:
            seen = self._changed(bound)
        except Exception:
            return  # to refuse an input that changed under its cache is no wrong answer
        if differs := self._mismatch(seen, torch.load(path, weights_only=True)):
            reason = f"with other values in the same tensors, it gives something else than a fresh process: {differs}"
            self.findings["stale"] = Check("wrong", None, f"{reason}; a cache must notice when an input changes")

    def save_changed_values(self) -> None:
        """In a process that has made no call yet, and so has nothing cached."""
        torch.save(self._changed(lambda shape: None), self._folder / ON_CHANGED_VALUES)

    def _changed(self, bound: Bound) -> list[Leaves]:
        done: dict[int, Tensor] = {}

        def change(held: Inventory) -> None:
            for name, tensor in affordable(held.inputs).items():
                wanted = is_argument(name) or not self._only_arguments
                if wanted and id(tensor) not in done and not tensor.is_quantized:
                    done[id(tensor)] = tensor
                    overwrite(tensor, other_values(tensor.detach().cpu()))

        return [one.leaves for one in self._call(change, bound)]

    def _call(
        self, prepare: Callable[[Inventory], None] | None, bound: Bound = lambda shape: None
    ) -> list[Observation]:
        shapes = range(len(self.step.shapes))
        return [self._observer.observe(Conditions(shape, prepare), bound=bound(shape)) for shape in shapes]

    def _mismatch(self, results: list[Leaves], expected: list[Leaves], closely: bool = False) -> str:
        return first_mismatch(results, expected, set(self._expected["unstable"]), self._allowance, closely)


def other_values(tensor: Tensor) -> Tensor:
    """Others that most code accepts: signs, zeros, symmetry, the range of indices and the order of offsets all stay."""
    if not tensor.numel():
        return tensor
    if tensor.is_floating_point() or tensor.is_complex():
        values = tensor.float() if tensor.element_size() == 1 else tensor
        if not values.any():
            return (values + 0.5).to(tensor.dtype)
        if values.dim() == 0 or (values.dim() > 1 and torch.equal(values, values.mT)):
            return (values * 0.5).to(tensor.dtype)
        # Uneven, or a normalised output would stay as it is.
        factors = 0.5 + torch.arange(values.shape[-1], device="cpu") * 3 % 7 / 16
        return (values * factors.to(values.dtype)).to(tensor.dtype)
    if tensor.dim() == 0:
        return tensor
    axis = max(range(tensor.dim()), key=tensor.size)
    steps = tensor.long().diff(dim=axis)
    are_offsets = bool((steps >= 0).all()) and not (steps == 1).all()
    return tensor if are_offsets else tensor.roll(1, axis)

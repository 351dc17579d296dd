"""What a test's call was given and what came of it, to hold head's against base's.

A test has no reference, and running it in float64 would leave traces for its own assertions to find. So the two
sides are compared directly, and a difference is `wrong` only where unchanged code could not have shown it.
"""

import contextlib
import functools
import inspect
import numbers
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from bench_ci.worker import building, holdings
from bench_ci.worker.accuracy.leaves import Leaves, digest, flatten, record
from bench_ci.worker.accuracy.observing import CHANGED, Observation, aligned
from bench_ci.worker.accuracy.rule import GRADIENT, Allowance, Check, judge
from bench_ci.worker.errors import describe
from bench_ci.worker.pytests.step import CheckedStep

# Beyond this many values, plain numbers are judged together, and of the rest an even sample is.
_MOST_LEAVES = 500


class Watched:
    """One call. What cannot be watched is no fault of the test's, and leaves its outputs unchecked."""

    def __init__(self, step: CheckedStep, file: Path, placeless: Callable[[str], str], recording: bool) -> None:
        self.step, self.file, self.placeless, self.recording = step, file, placeless, recording
        self.trouble = ""
        self.varies = False
        """Whether a second call from the same state gave something else."""
        self.held: dict[str, Tensor] = {}
        self.handed: set[str] = set()
        """The names of those that the test itself gave the call, as opposed to what lies inside an object."""
        self.changed: list[str] = []
        self.seen = Observation({}, {}, drew_random=False)
        self._before = holdings.Snapshot({})
        self._gradients: dict[str, Tensor | None] = {}
        building.seed()
        with step.context():
            arguments = step.arguments(0)
            with self._guarded():
                self._look_before(arguments)
            generators = self._generators()
            output = step.bind(arguments)()
            self.seen.drew_random = generators != self._generators()
            with self._guarded():
                self._look_after(output)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with torch._C.DisableTorchFunction():
                yield
        except Exception as error:
            self.trouble = self.trouble or f"its values cannot be read: {describe(error)}"

    def _generators(self) -> list[Any]:
        with torch._C.DisableTorchFunction():
            return [random.getstate(), *(state.tolist() for state in self.step.device.random_state())]

    def _look_before(self, arguments: Sequence[Any]) -> None:
        fn, given = self.step.fn, {"args": arguments, "kwargs": self.step.workload.kwargs}
        # The constants and tables of a library's function are no inputs. A test's own function brings its data along.
        inner = inspect.unwrap(fn) if inspect.isfunction(fn) else None
        own = inspect.isfunction(inner) and inner.__code__.co_filename == str(self.file)
        of_library = inspect.isfunction(inner) and not own and not inner.__closure__
        roots = given if of_library else given | {"fn": fn}
        self.held = holdings.tensors(**roots)
        bound = [fn.args, fn.keywords] if isinstance(fn, functools.partial) else _closed_over(inner) if own else []
        direct = {id(one) for one in tree_leaves(bound)}
        self.handed = {name for name, one in self.held.items() if id(one) in direct}
        self._before = holdings.Snapshot(self.held)
        trained = {name: one for name, one in self.held.items() if one.requires_grad and one.is_leaf}
        self._gradients = {name: None if one.grad is None else one.grad.clone() for name, one in trained.items()}
        if not self.recording:
            return
        # A library computes its modules' buffers and tables, so a change in those is a change of result.
        modules = [one for _, one in holdings.reachable(**roots) if isinstance(one, nn.Module)]
        of_modules = set(map(id, holdings.tensors(modules=modules).values()))
        plain = [
            leaf
            for leaf in self._leaves([given, _closed_over(inner) if own else []]).values()
            if not isinstance(leaf, Tensor)
        ]
        data = [tensor for tensor in self.held.values() if id(tensor) not in of_modules]
        self.inputs = sorted(map(digest, [*plain, *data]))
        self.weights = sorted(digest(one) for one in self.held.values() if isinstance(one, nn.Parameter))

    def _look_after(self, output: Any) -> None:
        self.changed = self._before.changed()
        if not self.recording:
            return
        leaves, unchanged = self.seen.leaves, self.seen.unchanged
        for name, leaf in self._leaves(output).items():
            leaves |= record(leaf, name)
        for name, before in self._before.values.items():
            # What lies inside another object may be a cache, which head is free to fill in its own way.
            if name not in self.changed:
                unchanged[name + CHANGED] = before
            elif "." not in name or name in self.handed or isinstance(self.held[name], nn.Parameter):
                leaves |= record(self.held[name], name + CHANGED)
        for name in self._gradients:
            tensor = self.held[name]
            if tensor.grad is None:
                unchanged[GRADIENT + name] = torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)
            else:
                leaves |= record(tensor.grad, GRADIENT + name)

    def _leaves(self, value: Any) -> dict[str, Any]:
        leaves = flatten(value)
        if len(leaves) > _MOST_LEAVES:
            ordered = sorted(leaves.items())
            rest = [(name, leaf) for name, leaf in ordered if type(leaf) not in (int, float)]
            leaves = dict(rest[:: len(rest) // _MOST_LEAVES + 1]) | {
                "output's number of values": len(ordered),
                "output's list of integers": digest([leaf for _, leaf in ordered if type(leaf) is int]),
                "output's list of floats": torch.tensor([leaf for _, leaf in ordered if type(leaf) is float]),
            }
        return {name: self.placeless(leaf) if isinstance(leaf, str) else leaf for name, leaf in leaves.items()}

    def undo(self) -> None:
        """Puts back the tensors and gradients that the call changed."""
        with self._guarded():
            self._before.restore()
            for name, gradient in self._gradients.items():
                self.held[name].grad = None if gradient is None else gradient.clone()

    def repeat(self) -> None:
        self.undo()
        # The first result is still alive meanwhile, so uninitialised memory in the second is other memory.
        again = Watched(self.step, self.file, self.placeless, recording=True)
        with self._guarded():
            self.varies = judge(again.seen.leaves, self.seen.leaves, None, self._allowance(0.0)).status == "wrong"

    def copies(self) -> list[Tensor]:
        """The tensors that exist only for the sake of watching."""
        kept = (self._before.values, self._gradients, self.seen.leaves, self.seen.unchanged)
        return [one for some in kept for one in some.values() if isinstance(one, Tensor)]

    def _allowance(self, tolerance: float) -> Allowance:
        floating = [tensor for tensor in self.held.values() if tensor.is_floating_point()]
        bulk = max(floating, key=torch.numel).dtype if floating else torch.float64
        # cuDNN computes in TF32 unless told otherwise, and that has the mantissa of float16.
        tf32 = bulk == torch.float32 and any(tensor.is_cuda for tensor in floating)
        return Allowance(tolerance, bulk if bulk.itemsize == 2 else torch.float16 if tf32 else torch.float64)

    def save(self, path: str) -> None:
        if not self.trouble:
            facts = {"inputs": self.inputs, "weights": self.weights, "random": self.seen.drew_random}
            torch.save(facts | {"leaves": self.seen.leaves, "varies": self.varies}, path)

    def compare(self, path: str, tolerance: float) -> Check:
        base = torch.load(path, weights_only=True)
        if self.trouble:
            return Check("incomparable", None, f"on head alone, {self.trouble}")
        ours, theirs = aligned(self.seen, Observation(base["leaves"], {}, base["random"]), same_code=False)
        check = judge(_public(ours, theirs), _public(theirs, ours), None, self._allowance(tolerance))
        for name in sorted(self.seen.leaves.keys() - base["leaves"].keys()):
            is_input = name.startswith(("args", "kwargs")) or name.removesuffix(CHANGED) in self.handed
            if is_input and check.status != "wrong":
                check = Check("wrong", None, f"it overwrites {name.removesuffix(CHANGED)}, which base leaves alone")
        if check.status == "pass":
            return check
        if check.status != "wrong":
            return Check("unchecked", None, check.reason.replace("the workload", "the call"))
        if base["varies"]:
            return Check("unchecked", None, "its output differs from one call to the next, on base too")
        doubts = {
            "the two were given different inputs": base["inputs"] != self.inputs,
            "head's output differs from one call to the next": self.varies,
            "the call draws random numbers": base["random"] or self.seen.drew_random,
            "the two have different weights": base["weights"] != self.weights,
        }
        for doubt in filter(doubts.__getitem__, doubts):
            return Check("incomparable", None, f"head's output is not base's, but {doubt}")
        return Check("wrong", check.share, f"head computes something else than base: {check.reason}")


def _public(leaves: Leaves, others: Leaves) -> Leaves:
    """A returned object's private attributes may come and go."""
    return {name: leaf for name, leaf in leaves.items() if "._" not in name or name in others}


def _closed_over(fn: Any) -> list[Any]:
    """The numbers, texts and arrays that a test gave its function by other ways than arguments."""
    found = []
    for cell in fn.__closure__ or ():
        with contextlib.suppress(ValueError):  # a cell that was never filled
            found.append(cell.cell_contents)
    found += map(fn.__globals__.get, fn.__code__.co_names)
    kinds = (numbers.Number, str, bytes, list, tuple, dict)
    return [one for one in found if isinstance(one, kinds) or hasattr(type(one), "__array__")]

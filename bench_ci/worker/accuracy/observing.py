"""One observed call: what it returned, which gradients it gave, and what it changed."""

import contextlib
import inspect
import random
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from bench_ci.protocol import Check
from bench_ci.worker import building, compiler, linux, tensors
from bench_ci.worker.accuracy import modes
from bench_ci.worker.accuracy.rule import CHANGED, GRADIENT, OUTPUT, VARIABLE, Allowance, narrowed
from bench_ci.worker.devices.base import Call, Device
from bench_ci.worker.errors import CaseError
from bench_ci.worker.leaves import LARGEST, Leaves, digest, record, shrunk
from bench_ci.worker.state import Inventory, Snapshot, is_argument
from bench_ci.worker.step import Step, require_work


@dataclass(frozen=True)
class Conditions:
    shape: int = 0
    prepare: Callable[[Inventory], None] | None = None
    """Writes other values into the tensors that the call is about to get."""
    dropout: bool = True
    seed: int = building.SEED
    float64: bool = False


@dataclass
class Observation:
    leaves: Leaves
    unchanged: dict[str, Tensor] = field(default_factory=dict)
    """What the call left alone, under the name that it would have had in `leaves`."""
    overwritten: dict[str, Tensor] = field(default_factory=dict)
    """The values that the rest had before, by the same names."""
    drew_random: bool = False
    scratch: frozenset[str] = frozenset()
    """Changed tensors that are neither arguments nor a module's state. Other code may use them differently."""
    origins: dict[str, str] = field(default_factory=dict)
    """For each gradient, a hash of its weight, by which other code's name for that weight is found."""
    created: frozenset[str] = frozenset()
    """Tensors that the call added to its arguments, and which have another name in each call if it appends them."""
    dropout: list[float] = field(default_factory=list)
    """The rates of those that were switched off."""
    seconds: float = 0.0

    @property
    def outputs(self) -> Leaves:
        return {name: leaf for name, leaf in self.leaves.items() if name.startswith(OUTPUT)}

    @property
    def lasting(self) -> Leaves:
        """What the same call must give again."""
        returns = any(leaf is not None for leaf in self.outputs.values())
        left_out = self.created | self.scratch if returns else self.created
        return {name: leaf for name, leaf in self.leaves.items() if name not in left_out}

    def as_saved(self) -> dict[str, Any]:
        overwritten = shrunk(dict(self.overwritten), LARGEST)
        return {
            "leaves": self.leaves,
            "overwritten": overwritten,
            "scratch": sorted(self.scratch),
        }

    @property
    def written(self) -> list[str]:
        return [name.removesuffix(CHANGED) for name in self.leaves if name.endswith(CHANGED)]


@dataclass
class Observer:
    step: Step
    watched: Collection[str] | None = None
    """The tensors that calls are known to write, which are then recorded without a look at any other."""
    most: int = LARGEST
    stays_wide: bool = False
    """Whether tensors keep their values in float64 from one call to the next."""

    def observe(
        self, conditions: Conditions, current: Snapshot | None = None, bound: Call | None = None
    ) -> Observation:
        """`current` has the tensors' present values. `bound` is a call that was bound to the step's own arguments."""
        step = self.step
        building.seed()
        with step.context(), contextlib.ExitStack() as stack:
            arguments = step.arguments(conditions.shape)
            trained = step.trained(arguments) if step.mode != "inference" else {}
            with torch._C.DisableTorchFunction():
                step.restore_cotangents()
                held = step.inventory(arguments)
                if conditions.prepare:
                    conditions.prepare(held)
                thorough = self.watched is None
                before = Snapshot(held.tensors if thorough else {}, current)
                origins = {GRADIENT + name: digest(one) for name, one in trained.items() if thorough}
                building.seed(conditions.seed)
                generators = random_state(step.device)
                step.device.mark_free_memory()
            if conditions.float64:
                if held.sharded:
                    raise CaseError("distributed tensors cannot be widened")
                stack.enter_context(compiler.eagerly())
                stack.enter_context(modes.in_float64(held.tensors, self.stays_wide))
            without_dropout, lists = modes.WithoutDropout(), _plain_arguments(arguments) if thorough else {}
            with contextlib.nullcontext() if conditions.dropout else without_dropout, linux.marking_fresh_memory():
                step.device.synchronize()
                with _frame_of(step) as frames:
                    started = time.perf_counter()
                    output = (bound or step.bind(arguments))()
                step.device.synchronize()
                seconds = time.perf_counter() - started
            require_work(output)
            if step.workload.check:
                output = step.workload.check(output)
            with torch._C.DisableTorchFunction():
                seen = Observation(record(output, OUTPUT, self.most), origins=origins, seconds=seconds)
                seen.dropout = without_dropout.rates
                seen.drew_random = generators != random_state(step.device)
                if output is None and frames and not step.workload.check:
                    seen.leaves |= self._variables(frames.pop())
                self._add_gradients(seen, held, trained)
                self._add_writes(seen, held, held if self.watched == [] else step.inventory(arguments), before)
        written = (
            {name: text for name, text in _plain_arguments(arguments).items() if text != lists.get(name)}
            if lists
            else {}
        )
        seen.leaves |= written
        seen.created |= written.keys()  # nothing puts them back
        seen.leaves = {
            step.placeless(name) if " at 0x" in name else name: step.placeless(leaf) if isinstance(leaf, str) else leaf
            for name, leaf in seen.leaves.items()
        }
        return seen

    def _variables(self, frame: FrameType) -> Leaves:
        """What a function that returns nothing has computed, as far as it gave that a name."""
        code = frame.f_code
        leaves: Leaves = {}
        for name, value in frame.f_locals.items():
            if name not in (*code.co_freevars, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]):
                leaves |= record(value, VARIABLE + name, self.most) if not isinstance(value, tensors.PLAIN) else {}
        return {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Tensor)}

    def _add_gradients(self, seen: Observation, held: Inventory, trained: dict[str, Tensor]) -> None:
        # A workload may also run a backward pass of its own.
        for name, tensor in (trained or held.trainable).items():
            if trained or tensor.grad is not None:
                # A compiler may give zeros where autograd gives no gradient at all.
                gradient = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
                seen.leaves |= record(gradient, GRADIENT + name, self.most)

    def _add_writes(self, seen: Observation, held: Inventory, after: Inventory, before: Snapshot) -> None:
        if self.watched is not None:
            changed = list(after.only(self.watched))
        else:
            # An argument is written to also when it is given another tensor, as by `cache.keys = …`.
            stored = [
                name
                for name, tensor in after.tensors.items()
                if (after.roles[name] == "input" or is_argument(name))
                and (name not in held.tensors or not _same_memory(tensor, held.tensors[name]))
            ]
            # An update that is rounded away now may not be in a later call, so these must be put back too.
            updated = [
                name
                for name, tensor in held.trainable.items()
                if self.step.mode == "training" and tensor.grad is not None and name in before.values
            ]
            changed = list(dict.fromkeys([*before.changed(), *stored, *updated]))
        known = held.tensors | after.tensors
        for name in changed:
            seen.leaves |= record(known[name], name + CHANGED, self.most)
        for name, value in before.values.items():
            (seen.overwritten if name in changed else seen.unchanged)[name + CHANGED] = value
        seen.created = frozenset(name + CHANGED for name in changed if name not in held.tensors)
        inputs = held.inputs | after.inputs
        public = {id(one) for module in held.modules for one in (*module._parameters.values(), *_saved_buffers(module))}
        seen.scratch = frozenset(
            name + CHANGED
            for name in changed
            if not is_argument(name) and name not in inputs and id(known[name]) not in public
        )


def _plain_arguments(arguments: Sequence[Any]) -> dict[str, str]:
    """Lists and dictionaries of numbers and strings, which a call may fill or sort."""
    return {
        f"args[{index}]{CHANGED}": repr(one)
        for index, one in enumerate(arguments)
        if type(one) in (list, dict, bytearray)
        if all(isinstance(item, tensors.PLAIN) for item in (one.values() if type(one) is dict else one))
    }


def _same_memory(one: Tensor, other: Tensor) -> bool:
    """An array has a new tensor in each inventory."""
    plain = all(type(tensor) is Tensor and tensor.device.type == "cpu" for tensor in (one, other))
    return one is other or (plain and one.shape == other.shape and one.data_ptr() == other.data_ptr())


def _saved_buffers(module: torch.nn.Module) -> list[Tensor | None]:
    return [one for name, one in module._buffers.items() if name not in module._non_persistent_buffers_set]


@contextlib.contextmanager
def _frame_of(step: Step) -> Iterator[list[FrameType]]:
    """The frame of the benchmark's own function, which keeps its variables after it has returned."""
    frames: list[FrameType] = []
    code = step.fn.__code__ if inspect.isfunction(step.fn) else None

    def catch(frame: FrameType, event: str, argument: Any) -> None:
        if frame.f_code is code:
            frames.append(frame)
            sys.setprofile(None)

    if code and code.co_filename == str(step.file) and not sys.getprofile():
        sys.setprofile(catch)
    try:
        yield frames
    finally:
        if sys.getprofile() is catch:
            sys.setprofile(None)


def random_state(device: Device) -> int:
    """A hash of the generators that `building.seed` sets, which is the same in every process."""
    numbers = [*random.getstate()[1], *(number for state in device.random_state() for number in state.tolist())]
    if numpy := sys.modules.get("numpy"):
        _, keys, position, *_ = numpy.random.get_state()
        numbers += [int(keys[0]), position]
    return hash(tuple(numbers))


def allowance(step: Step, held: Collection[Tensor], tolerance: float) -> Allowance:
    if step.amp:
        return Allowance(tolerance, step.device.amp_dtype)
    floating = [tensor for tensor in held if tensor.is_floating_point()]
    bulk = max(floating, key=torch.numel).dtype if floating else torch.float64
    # TF32 has the mantissa of float16.
    return Allowance(
        tolerance, bulk if bulk.itemsize == 2 else torch.float16 if step.device.uses_tf32() else torch.float64
    )


def _for_a_reference(seen: Observation) -> Observation:
    kept = {
        name: leaf for name, leaf in seen.leaves.items() if not name.startswith(VARIABLE) and name not in seen.created
    }
    return replace(seen, leaves=kept)


def aligned(result: Observation, reference: Observation, same_code: bool) -> tuple[Leaves, Leaves]:
    """The values to compare. Different code may keep its state, and name its weights, in its own way."""
    result, reference = _for_a_reference(result), _for_a_reference(reference)
    if same_code:
        names = [name for name in reference.leaves | result.leaves if name.endswith(CHANGED)]
        left, right = (
            {name: seen.unchanged[name] for name in names if name in seen.unchanged} for seen in (result, reference)
        )
        return result.leaves | left, reference.leaves | right
    known = result.leaves | result.unchanged
    renamed = [name for name in result.origins if name not in reference.origins]
    for name, origin in reference.origins.items():
        twins = [ours for ours in renamed if result.origins[ours] == origin]
        if name not in known and twins:
            known[name] = known[twins[0]]
            renamed.remove(twins[0])

    returns = any(name.startswith(OUTPUT) and leaf is not None for name, leaf in reference.leaves.items())

    def shared(name: str) -> bool:
        if returns and name in result.scratch:
            return False
        ours, theirs = known.get(name), reference.leaves[name]
        return isinstance(ours, Tensor) and isinstance(theirs, Tensor) and ours.shape == theirs.shape

    expected = {name: leaf for name, leaf in reference.leaves.items() if name.startswith(OUTPUT) or shared(name)}
    compared = {name: leaf for name, leaf in known.items() if name.startswith(OUTPUT) or name in expected}
    return narrowed(compared, expected), expected


def unmatched_gradients(result: Observation, compared: Leaves) -> list[Check]:
    lacking = len(result.origins) - sum(name.startswith(GRADIENT) for name in compared)
    reason = f"{lacking} of {len(result.origins)} gradients have no counterpart to be checked against"
    return [Check("incomparable", None, reason)] if lacking > 0 else []

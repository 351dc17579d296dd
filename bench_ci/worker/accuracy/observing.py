"""One observed call: what it returned, which gradients it gave, and what it changed."""

import contextlib
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from bench_ci.worker import building, compiler, holdings
from bench_ci.worker.accuracy import modes
from bench_ci.worker.accuracy.leaves import Leaves, digest, record
from bench_ci.worker.accuracy.rule import GRADIENT, Check
from bench_ci.worker.step import Step

CHANGED = " after the call"


@dataclass(frozen=True)
class Conditions:
    shape: int = 0
    other_values: bool = False
    """Halves the floating arguments, to catch a backend that replays an earlier answer."""
    dropout: bool = True
    seed: int = building.SEED


@dataclass
class Observation:
    leaves: Leaves
    unchanged: dict[str, Tensor]
    """What the call left alone, under the name that it would have had in `leaves`."""
    drew_random: bool
    scratch: frozenset[str] = frozenset()
    """Changed tensors that are neither arguments nor a module's state. Other code may use them differently."""
    origins: dict[str, str] = field(default_factory=dict)
    """For each gradient, a hash of its weight, by which other code's name for that weight is found."""


class Subject:
    """A built workload, put back to its first state before each call."""

    def __init__(self, built: building.Built) -> None:
        self.built = built
        with built.step.context():
            self.initial = holdings.Snapshot(built.tensors())

    def observe(self, step: Step, conditions: Conditions, float64: bool = False) -> Observation:
        workload = self.built.workload
        self.initial.restore()
        building.seed()
        with step.context(), contextlib.ExitStack() as stack:
            arguments = step.arguments(conditions.shape)
            given = holdings.tensors(args=arguments, kwargs=workload.kwargs)
            if conditions.other_values:
                _halve(given)
            held = holdings.tensors(args=arguments, kwargs=workload.kwargs, fn=step.source, loss=workload.loss)
            trained = step.trained(arguments) if step.mode != "inference" else {}
            origins = {GRADIENT + name: digest(tensor) for name, tensor in trained.items()}
            untouched = workload.setup is None and not conditions.other_values
            before = holdings.Snapshot(held, self.initial if untouched else None)
            building.seed(conditions.seed)
            generators = step.device.random_state()
            if float64:
                stack.enter_context(compiler.eagerly())
                stack.enter_context(modes.in_float64(held))
            with contextlib.nullcontext() if conditions.dropout else modes.WithoutDropout():
                output = step.bind(arguments)()
            drew_random = not all(map(torch.equal, generators, step.device.random_state()))
            if workload.check:
                output = workload.check(output)
            with torch._C.DisableTorchFunction():
                leaves = record(output)
                for name, tensor in trained.items():
                    # A compiler may give zeros where autograd gives no gradient at all.
                    leaves |= record(torch.zeros_like(tensor) if tensor.grad is None else tensor.grad, GRADIENT + name)
                changed = before.changed()
                for name in changed:
                    leaves |= record(held[name], name + CHANGED)
        unchanged = {name + CHANGED: value for name, value in before.values.items() if name not in changed}
        modules = (one for _, one in holdings.reachable(fn=step.source) if isinstance(one, nn.Module))
        public = {
            *map(id, given.values()),
            *(id(t) for one in modules for t in one.state_dict(keep_vars=True).values()),
        }
        scratch = frozenset(name + CHANGED for name in changed if id(held[name]) not in public)
        return Observation(leaves, unchanged, drew_random, scratch, origins)


def _halve(given: dict[str, Tensor]) -> None:
    with torch.no_grad():
        for tensor in holdings.affordable(given).values():
            if tensor.is_floating_point() and tensor.is_contiguous() and not tensor.is_inference():
                tensor.mul_(0.5)


def aligned(result: Observation, reference: Observation, same_code: bool) -> tuple[Leaves, Leaves]:
    """The values to compare. Different code may keep its state, and name its weights, in its own way."""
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

    returns = any(name.startswith("output") and leaf is not None for name, leaf in reference.leaves.items())

    def shared(name: str) -> bool:
        if returns and name in result.scratch:
            return False
        ours, theirs = known.get(name), reference.leaves[name]
        return isinstance(ours, Tensor) and isinstance(theirs, Tensor) and ours.shape == theirs.shape

    expected = {name: leaf for name, leaf in reference.leaves.items() if name.startswith("output") or shared(name)}
    return {name: leaf for name, leaf in known.items() if name.startswith("output") or name in expected}, expected


def unmatched_gradients(result: Observation, compared: Leaves) -> list[Check]:
    lacking = len(result.origins) - sum(name.startswith(GRADIENT) for name in compared)
    reason = f"{lacking} of {len(result.origins)} gradients have no counterpart to be checked against"
    return [Check("incomparable", None, reason)] if lacking > 0 else []

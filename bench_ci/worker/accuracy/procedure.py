"""Which calls the accuracy check makes, and what it concludes when the reference is no firm ground."""

import dataclasses
from collections.abc import Callable

import torch

from bench_ci.protocol import Check
from bench_ci.worker import building, compiler, ranks
from bench_ci.worker.accuracy.observing import (
    Conditions,
    Observation,
    Observer,
    aligned,
    allowance,
    unmatched_gradients,
)
from bench_ci.worker.accuracy.rule import Allowance, judge, worst
from bench_ci.worker.errors import CaseError, describe
from bench_ci.worker.leaves import Leaves, identical
from bench_ci.worker.state import Inventory, Rewind, Snapshot, affordable, is_argument
from bench_ci.worker.step import Step


class Subject:
    """A built workload, put back to its present state before each call."""

    def __init__(self, built: building.Built, current: Snapshot | None = None) -> None:
        self.built = built
        held = Inventory.of(built.roots(), str(built.step.file))
        with built.step.context():
            self.initial = Snapshot(held.tensors, current)
        self._rewind = Rewind(held, names=())

    def observe(self, step: Step, conditions: Conditions) -> Observation:
        self.initial.restore()
        self._rewind()
        return Observer(step).observe(conditions, None if step.makes_arguments or conditions.prepare else self.initial)


def _halve(held: Inventory) -> None:
    """Catches a backend that replays an earlier answer."""
    with torch.no_grad():
        for name, tensor in affordable(held.inputs).items():
            given = is_argument(name) and not tensor.is_inference()
            if given and tensor.is_floating_point() and tensor.is_contiguous():
                tensor.mul_(0.5)


class Procedure:
    def __init__(self, subject: Subject, build_on_host: Callable[[], building.Built], tolerance: float) -> None:
        self.subject, built = subject, subject.built
        self._build_on_host = build_on_host
        self.oracle = self.subject if built.step.device.hosts_reference else self._twin()
        self.same_code = built.workload.reference is None
        self.allowance = dataclasses.replace(
            allowance(built.step, built.tensors().values(), tolerance),
            same_dtypes=self.oracle is self.subject or not built.step.amp,
        )
        self.remarks: list[str] = []
        self.random = False
        """Whether the output varies with the seed, even with dropout off."""

    def _twin(self) -> Subject:
        """The same workload on the CPU, with the same values."""
        twin = self._build_on_host()
        self.subject.initial.restore()
        originals = self.subject.built.tensors()
        with torch.no_grad():
            for name, tensor in twin.tensors().items():
                original = originals.get(name, tensor).detach().cpu()
                if original.shape == tensor.shape and not identical(tensor, original):
                    tensor.copy_(original)
        return Subject(twin)

    def run(self) -> Check:
        check = self._find()
        reason = "; ".join(filter(None, [check.reason, *dict.fromkeys(self.remarks)]))
        return dataclasses.replace(check, reason=reason)

    def _find(self) -> Check:
        base = Conditions()
        first = self._reference(base)
        if ranks.anyone(first.drew_random) and self._depends_on_seed(base, first):
            base = Conditions(dropout=False)
            compiler.forget_graphs()
            first = self._reference(base)
            self.random = ranks.anyone(first.drew_random) and self._depends_on_seed(base, first)
            self.remarks.append(
                "the output is random, so it was compared under one seed, without float64"
                if self.random
                else "checked with dropout off"
            )
        repeat = self._difference(first, self._reference(base))
        if repeat.status == "wrong":
            if (own := self._difference(first, first)).status == "wrong":  # it is all NaN
                return own
            return Check("incomparable", None, f"two eager runs disagree, so there is no reference: {repeat.reason}")
        step = self.subject.built.step
        variants = [dataclasses.replace(base, shape=shape) for shape in range(len(step.shapes))]
        references = [first, *map(self._reference, variants[1:])]
        # Only code that is its own reference is sure to accept other values.
        if self.same_code and ranks.anyone(compiler.graphs_compiled()):
            try:
                references.append(self._reference(other := dataclasses.replace(base, prepare=_halve)))
                variants.append(other)
            except CaseError:
                self.remarks.append("checked on its own arguments only, since it refuses others")
        # All results come first: widening the weights would make compiled code compile again.
        results = [self.subject.observe(step, variant) for variant in variants]
        checks = []
        for variant, result, reference in zip(variants, results, references, strict=True):
            truth = None if self.random else self._truth(variant)
            compared = aligned(result, reference, self.same_code)
            check = worst([judge(*compared, truth, self.allowance), *unmatched_gradients(result, compared[0])])
            check = ranks.worst(check)
            # Other values may lie outside what the code is meant for.
            if variant.prepare and self._difference(reference, reference).status == "wrong":
                continue
            if check.status == "wrong":
                if self.random:
                    return Check("incomparable", None, f"random numbers differ from the reference's: {check.reason}")
                where = (
                    " on other values"
                    if variant.prepare
                    else f" on inputs[{variant.shape - 1}]"
                    if variant.shape
                    else ""
                )
                return dataclasses.replace(check, reason=check.reason + where)
            if not variant.prepare or check.status == "pass":
                checks.append(check)
        return worst(checks)

    def _reference(self, conditions: Conditions) -> Observation:
        try:
            return self.oracle.observe(self.oracle.built.reference, conditions)
        except Exception as error:
            raise CaseError(f"the reference failed: {describe(error)}") from error

    def _difference(self, one: Observation, other: Observation) -> Check:
        allowed = Allowance(0.0, self.allowance.precision)
        return ranks.worst(judge(*aligned(other, one, same_code=True), None, allowed))

    def _depends_on_seed(self, conditions: Conditions, seen: Observation) -> bool:
        other = self._reference(dataclasses.replace(conditions, seed=conditions.seed + 1))
        return self._difference(seen, other).status == "wrong"

    def _truth(self, conditions: Conditions) -> Leaves | None:
        conditions = dataclasses.replace(conditions, float64=True)
        try:
            try:
                seen = self.oracle.observe(self.oracle.built.reference, conditions)
            except RuntimeError:
                if self.oracle.built.step.device.torch.type == "cpu":
                    raise
                twin = self._twin()
                seen = twin.observe(twin.built.reference, conditions)
                self.remarks.append("float64 ran on the CPU")
        except Exception as error:
            self.remarks.append(
                f"weaker check, directly against the reference, since float64 failed: {describe(error)}"
            )
            return None
        return seen.unchanged | seen.leaves

"""Which calls the accuracy check makes, and what it concludes when the reference is no firm ground."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from bench_ci.worker import building, compiler, holdings
from bench_ci.worker.accuracy.leaves import Leaves
from bench_ci.worker.accuracy.observing import Conditions, Observation, Subject, aligned, unmatched_gradients
from bench_ci.worker.accuracy.rule import Allowance, Check, judge, worst
from bench_ci.worker.errors import CaseError, describe


class Procedure:
    def __init__(self, built: building.Built, build_on_host: Callable[[], building.Built], tolerance: float) -> None:
        self.subject = Subject(built)
        self._build_on_host = build_on_host
        self.oracle = self.subject if built.step.device.hosts_reference else self._twin()
        self.same_code = built.workload.reference is None
        self.allowance = Allowance(tolerance, self._precision(), self.oracle is self.subject or not built.step.amp)
        self.remarks: list[str] = []
        self.random = False
        """Whether the output varies from run to run, even with dropout off."""
        self.dropout = False
        """Whether it had to be switched off for the check."""
        self.observed: list[tuple[Observation, Leaves | None]] = []
        """For each shape, the result and the float64 values."""

    def _precision(self) -> torch.dtype:
        step = self.subject.built.step
        if step.amp:
            return step.device.amp_dtype
        held = [tensor for tensor in self.subject.built.tensors().values() if tensor.is_floating_point()]
        bulk = max(held, key=torch.numel).dtype if held else torch.float64
        # TF32 has the mantissa of float16.
        return bulk if bulk.itemsize == 2 else torch.float16 if step.device.tf32 else torch.float64

    def _twin(self) -> Subject:
        """The same workload on the CPU, with the same values."""
        twin = self._build_on_host()
        self.subject.initial.restore()
        originals = self.subject.built.tensors()
        with torch.no_grad():
            for name, tensor in twin.tensors().items():
                original = originals.get(name, tensor).detach().cpu()
                if original.shape == tensor.shape and not holdings.identical(tensor, original):
                    tensor.copy_(original)
        return Subject(twin)

    def run(self) -> dict[str, Any]:
        check = self._find()
        reason = "; ".join(filter(None, [check.reason, *dict.fromkeys(self.remarks)]))
        return dataclasses.replace(check, reason=reason).as_json()

    def _find(self) -> Check:
        base = Conditions()
        first = self._reference(base)
        if first.drew_random and self._depends_on_seed(base, first):
            base = Conditions(dropout=False)
            compiler.forget_graphs()
            first = self._reference(base)
            self.random = first.drew_random and self._depends_on_seed(base, first)
            self.dropout = not self.random
            self.remarks.append(
                "the output is random, so it was compared under one seed, without float64"
                if self.random
                else "checked with dropout off"
            )
        repeat = self._difference(first, self._reference(base))
        if repeat.status == "wrong":
            self.random = True
            return Check("incomparable", None, f"two eager runs disagree, so there is no reference: {repeat.reason}")
        step = self.subject.built.step
        trials = [dataclasses.replace(base, shape=shape) for shape in range(len(step.shapes))]
        references = [first, *map(self._reference, trials[1:])]
        # Only code that is its own reference is sure to accept other values.
        if self.same_code and compiler.graphs_compiled():
            try:
                references.append(self._reference(other := dataclasses.replace(base, other_values=True)))
                trials.append(other)
            except CaseError:
                self.remarks.append("checked on its own arguments only, since it refuses others")
        # All results come first: widening the weights would make compiled code compile again.
        results = [self.subject.observe(step, trial) for trial in trials]
        checks = []
        for trial, result, reference in zip(trials, results, references, strict=True):
            truth = None if self.random else self._truth(trial)
            compared = aligned(result, reference, self.same_code)
            check = worst([judge(*compared, truth, self.allowance), *unmatched_gradients(result, compared[0])])
            if not trial.other_values:
                self.observed.append((result, truth))
            if check.status == "wrong":
                if self.random:
                    return Check("incomparable", None, f"random numbers differ from the reference's: {check.reason}")
                where = (
                    " on other values"
                    if trial.other_values
                    else f" on inputs[{trial.shape - 1}]"
                    if trial.shape
                    else ""
                )
                return dataclasses.replace(check, reason=check.reason + where)
            if not trial.other_values or check.status == "pass":
                checks.append(check)
        return worst(checks)

    def _reference(self, conditions: Conditions) -> Observation:
        try:
            return self.oracle.observe(self.oracle.built.reference, conditions)
        except Exception as error:
            raise CaseError(f"the reference failed: {describe(error)}") from error

    def _difference(self, one: Observation, other: Observation) -> Check:
        return judge(*aligned(other, one, same_code=True), None, Allowance(0.0, self.allowance.precision))

    def _depends_on_seed(self, conditions: Conditions, seen: Observation) -> bool:
        other = self._reference(dataclasses.replace(conditions, seed=conditions.seed + 1))
        return self._difference(seen, other).status == "wrong"

    def _truth(self, conditions: Conditions) -> Leaves | None:
        try:
            try:
                seen = self.oracle.observe(self.oracle.built.reference, conditions, float64=True)
            except RuntimeError:
                if self.oracle.built.step.device.torch.type == "cpu":
                    raise
                twin = self._twin()
                seen = twin.observe(twin.built.reference, conditions, float64=True)
                self.remarks.append("float64 ran on the CPU")
        except Exception as error:
            self.remarks.append(
                f"weaker check, directly against the reference, since float64 failed: {describe(error)}"
            )
            return None
        return seen.unchanged | seen.leaves

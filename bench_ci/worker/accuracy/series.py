"""A workload's first calls in a fresh process: what base and head must agree on, and what timed calls must repeat."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench_ci.protocol import Check
from bench_ci.worker import compiler
from bench_ci.worker.accuracy import initial_values
from bench_ci.worker.accuracy.modes import WithoutDropout
from bench_ci.worker.accuracy.observing import Conditions, Observation, Observer, allowance, random_state
from bench_ci.worker.accuracy.rule import CHANGED, OUTPUT, Allowance, is_same, judge, mismatch, scatter
from bench_ci.worker.leaves import Leaves, save, shrunk
from bench_ci.worker.state import Inventory, Rewind
from bench_ci.worker.step import Step

# Every timed process reads what to expect, so a tensor with more elements is kept as a sketch.
EXPECTED_ELEMENTS = 2**14


class Series:
    """Each call is a list of observations, one for each shape."""

    def __init__(
        self,
        step: Step,
        tolerance: float,
        conditions: Conditions,
        given: initial_values.Given | None = None,
        keep_values: bool = False,
        after: int = 0,
    ) -> None:
        """Makes two calls as timing does, with nothing put back, and `after` others between them."""
        self._generators, self._after = random_state(step.device), after
        self.step, self._conditions, self._given = step, conditions, given
        self._observer = Observer(step, stays_wide=True)
        held = step.inventory()
        if given:
            given.write(held)
        self.start = initial_values.Start(held, keep_values)
        self.allowance = allowance(step, held.tensors.values(), tolerance)
        with step.context():
            self.rewind = Rewind(held)
        self.first = self._call(starting=True)
        changed, now = self.rewind.first.changed(), step.inventory()
        own = {name for name, role in now.roles.items() if role != "library"}
        self.rewind.add(now, own & {*changed, *(now.tensors.keys() - held.tensors.keys())})
        with step.context(), contextlib.nullcontext() if conditions.dropout else WithoutDropout():
            for _ in range(after):
                for shape in range(len(step.shapes)):
                    step.bind(step.arguments(shape))()
        self.second = self._call()
        self.changed_inputs = [name for name in changed if held.roles[name] == "input"]
        self.rewound = sorted(own & {*self.changed_inputs, *(name for one in self.second for name in one.written)})
        self.rewind.keep_only(self.rewound)
        self._starts_afresh = not self.rewind.later.live and own.isdisjoint(set(changed).difference(self.rewound))
        """Whether rewinding leaves nothing of what the first call did to the workload's own state."""

    def _call(self, starting: bool = False) -> list[Observation]:
        def prepare(held: Inventory) -> None:
            if self._given:
                self._given.write(held, only_arguments=True)
            if starting:
                self.start.add(held)

        calls, fresh = [], self.step.makes_arguments
        for shape in range(len(self.step.shapes)):
            current = self.rewind.first if starting and not (shape or fresh) else None
            calls.append(
                self._observer.observe(
                    replace(self._conditions, shape=shape, prepare=prepare if fresh else None), current
                )
            )
            calls[-1].unchanged = {}
            if not starting:
                calls[-1].overwritten = {}
        return calls

    def _rewound_call(self) -> list[Observation]:
        self.rewind()
        return self._call()

    def expect(self, path: Path, replays_graphs: bool) -> dict[str, Check]:
        """Saves what timed processes must repeat. Returns the ways in which this process does not, by kind."""
        calls = self._rewound_call()
        first, steady, again = (
            [shrunk(one.lasting, EXPECTED_ELEMENTS) for one in some]
            for some in (self.first, calls, self._rewound_call())
        )
        self.rewind()
        unstable = {name for pair in zip(steady, again, strict=True) for name in scatter(*pair, self.allowance)}
        # A recorded graph draws its random numbers in its own way.
        erratic = replays_graphs and any(one.drew_random for one in calls)
        differs = first_mismatch(first, steady, unstable, self.allowance)
        self.rewinds = not (differs or erratic or self.rewind.later.live)
        written = {name.removesuffix(CHANGED) for one in steady for name in one if name.endswith(CHANGED)}
        expected = {
            "first": first,
            "steady": None if erratic else steady,
            "rewinds": self.rewinds,
            "exact": all(is_same(*pair) for other in (steady, again) for pair in zip(first, other, strict=True)),
            "unstable": sorted(unstable),
            "written": sorted(written),
            "rewound": self.rewound,
            "precision": self.allowance.precision,
            "hash_seed": os.environ.get("PYTHONHASHSEED"),
            "start": self.start.fingerprint,
        }
        save(expected, path)
        findings = {}
        if varying := sorted(name for name in unstable if name.startswith(OUTPUT)):
            findings["varies"] = Check("incomparable", None, f"{varying[0]} differs from one call to the next")
        # A compiler may run the code on trial, and so use up random numbers. XLA's are not in `drew_random`.
        tried = self.step.device.compiles or (compiler.graphs_compiled() and any(one.drew_random for one in calls))
        if differs and self._starts_afresh and not (erratic or tried):
            findings["first"] = Check("wrong", None, f"the first call gives something else than later ones: {differs}")
        return findings

    def void_output(self) -> Check | None:
        check = judge(self.first[0].leaves, self.first[0].leaves, None, self.allowance)
        return check if check.status == "wrong" else None

    def drifts(self) -> str:
        """How the second call's output differs from the first's, if it does."""
        return first_mismatch(
            [one.outputs for one in self.second], [one.outputs for one in self.first], set(), self.allowance
        )

    def as_saved(self) -> dict[str, Any]:
        """For `against_base`."""
        return {
            "calls": [[one.as_saved() for one in some] for some in (self.first, self.second)],
            "after": self._after,
            "precision": self.allowance.precision,
            "random": any(one.drew_random for one in (*self.first, *self.second)),
            "dropout": sorted(rate for one in self.first for rate in one.dropout),
            "generators": self._generators,
            "own_start": (self._given.own if self._given else self.start).as_saved(),
            "trouble": "",
        } | self.start.as_saved()


def first_mismatch(
    results: list[Leaves], expected: list[Leaves], unstable: set[str], allowed: Allowance, closely: bool = False
) -> str:
    """Between two calls of the same code. Only outputs must be there in both."""
    for result, reference in zip(results, expected, strict=True):
        names = result.keys() & reference.keys()
        if not unstable:
            names |= {name for name in result.keys() | reference.keys() if name.startswith(OUTPUT)}
        ours, theirs = (
            {n: leaf for n, leaf in one.items() if n in names and n not in unstable} for one in (result, reference)
        )
        if reason := mismatch(ours, theirs, allowed, closely):
            return reason
    return ""

"""Holds head's outputs against those that base saved."""

import contextlib
import functools
import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bench_ci.worker import building, holdings
from bench_ci.worker.accuracy.leaves import digest, flatten
from bench_ci.worker.accuracy.observing import CHANGED, Observation, aligned, unmatched_gradients
from bench_ci.worker.accuracy.procedure import Procedure
from bench_ci.worker.accuracy.rule import Check, judge, worst


def fingerprint(built: building.Built, file: Path) -> dict[str, list[str]]:
    """Hashes of the arguments and of the weights.

    Buffers and a library's own tensors are left out: it computes those, so a change in them is a change of result.
    """
    workload, step = built.workload, built.step
    building.seed()
    arguments = [step.arguments(shape) for shape in range(len(step.shapes))]
    weights = [tensor for tensor in holdings.tensors(fn=workload.fn).values() if isinstance(tensor, nn.Parameter)]
    return {
        "inputs": [digest(leaf) for leaf in flatten([arguments, workload.kwargs]).values()],
        "weights": sorted(map(digest, [*weights, *_bound_data(workload.fn, file)])),
    }


def _bound_data(fn: Any, file: Path) -> list[Any]:
    """The tensors and arrays that the benchmark gave its function by other ways than `args`."""
    bound = []
    while isinstance(fn, functools.partial):
        bound += [*fn.args, *fn.keywords.values()]
        fn = fn.func
    for cell in getattr(fn, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # a cell that was never filled
            bound.append(cell.cell_contents)
    if (code := getattr(fn, "__code__", None)) and code.co_filename == str(file):
        bound += map(fn.__globals__.get, code.co_names)
    return [one for one in bound if hasattr(type(one), "__array__")]


def save(path: Path, inputs: dict[str, list[str]], procedure: Procedure) -> None:
    results = [result for result, _ in procedure.observed]
    facts = {"random": procedure.random, "dropout": procedure.dropout, "origins": [one.origins for one in results]}
    path.with_suffix(".json").write_text(json.dumps(facts | inputs))
    torch.save(
        [
            (result.leaves, truth and {name: truth[name] for name in result.leaves if name in truth})
            for result, truth in procedure.observed
        ],
        path,
    )


def compare(path: Path, inputs: dict[str, list[str]], procedure: Procedure) -> Check:
    base = json.loads(path.with_suffix(".json").read_text())
    if base["random"] or procedure.random:
        return Check("incomparable", None, "the output is random, so head's cannot be held against base's")
    if base["inputs"] != inputs["inputs"]:
        return Check(
            "incomparable", None, "base and head were given different inputs, so their outputs cannot be compared"
        )
    if base["dropout"] != procedure.dropout:
        side = "head" if procedure.dropout else "base"
        return Check("wrong", None, f"head computes something else than base: dropout is active on {side} alone")
    checks = []
    saved = zip(torch.load(path, weights_only=True), base["origins"], procedure.observed, strict=False)
    for (leaves, truth), origins, (result, _) in saved:
        for name in result.leaves.keys() - leaves.keys():
            if name.startswith(("args", "kwargs")):
                return Check("wrong", None, f"head overwrites {name.removesuffix(CHANGED)}, which base leaves alone")
        compared = aligned(result, Observation(leaves, {}, False, origins=origins), same_code=False)
        check = worst([judge(*compared, truth, procedure.allowance), *unmatched_gradients(result, compared[0])])
        if check.status == "wrong" and base["weights"] != inputs["weights"]:
            return Check(
                "incomparable", None, "base and head have different weights, so their outputs cannot be compared"
            )
        if check.status == "wrong":
            return Check("wrong", check.share, f"head computes something else than base: {check.reason}")
        checks.append(check)
    return worst(checks)

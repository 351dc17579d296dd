"""Holds head's outputs against those that base saved."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench_ci.worker import building, holdings
from bench_ci.worker.accuracy.leaves import flatten
from bench_ci.worker.accuracy.procedure import Procedure
from bench_ci.worker.accuracy.rule import Finding, judge, worst
from bench_ci.worker.accuracy.trial import Observation, aligned

_SAMPLE = 4096


def fingerprint(built: building.Built) -> dict[str, list[str]]:
    """Hashes of the arguments and of the weights.

    Buffers and a library's own tensors are left out: it computes those, so a change in them is a change of result.
    """
    workload, step = built.workload, built.step
    building.seed()
    arguments = [step.arguments(shape) for shape in range(len(step.shapes))]
    weights = [tensor for tensor in holdings.tensors(fn=workload.fn).values() if isinstance(tensor, nn.Parameter)]
    closed_over = [
        cell.cell_contents
        for cell in getattr(workload.fn, "__closure__", None) or ()
        if isinstance(cell.cell_contents, Tensor)
    ]
    return {
        "inputs": [_hash(leaf) for leaf in flatten([arguments, workload.kwargs]).values()],
        "weights": sorted(map(_hash, [*weights, *closed_over])),
    }


def _hash(leaf: Any) -> str:
    """From evenly spread elements and the sum, which is quick for a large model too."""
    if hasattr(leaf, "__array__") and not isinstance(leaf, Tensor):
        return hashlib.sha256(leaf.__array__().tobytes()).hexdigest()
    if isinstance(leaf, Tensor) and not leaf.is_nested:
        flat = leaf.detach().to_dense().flatten()
        leaf = (list(leaf.shape), str(leaf.dtype), flat[:: (len(flat) // _SAMPLE) | 1].tolist())
    return hashlib.sha256(repr(leaf).encode()).hexdigest()


def save(path: Path, inputs: dict[str, list[str]], procedure: Procedure) -> None:
    path.with_suffix(".json").write_text(json.dumps({"random": procedure.random, **inputs}))
    torch.save(
        [
            (result.leaves, truth and {name: truth[name] for name in result.leaves if name in truth})
            for result, truth in procedure.observed
        ],
        path,
    )


def compare(path: Path, inputs: dict[str, list[str]], procedure: Procedure) -> dict[str, Any]:
    finding = _compare(path, inputs, procedure)
    return {"status": finding.status, "value": finding.share, "reason": finding.reason}


def _compare(path: Path, inputs: dict[str, list[str]], procedure: Procedure) -> Finding:
    base = json.loads(path.with_suffix(".json").read_text())
    if base["random"] or procedure.random:
        return Finding("incomparable", None, "the output is random, so head's cannot be held against base's")
    if base["inputs"] != inputs["inputs"]:
        return Finding(
            "incomparable", None, "base and head were given different inputs, so their outputs cannot be compared"
        )
    findings = []
    for (leaves, truth), (result, _) in zip(torch.load(path, weights_only=True), procedure.observed, strict=False):
        finding = judge(*aligned(result, Observation(leaves, {}, False), same_code=False), truth, procedure.allowance)
        if finding.status == "wrong" and base["weights"] != inputs["weights"]:
            return Finding(
                "incomparable", None, "base and head have different weights, so their outputs cannot be compared"
            )
        if finding.status == "wrong":
            return Finding("wrong", finding.share, f"head computes something else than base: {finding.reason}")
        findings.append(finding)
    return worst(findings)

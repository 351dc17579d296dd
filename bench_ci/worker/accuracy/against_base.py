"""Holds the calls that head recorded against those that base did. docs/accuracy.md gives the rules."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench_ci.worker.accuracy import handover
from bench_ci.worker.accuracy.leaves import Leaves
from bench_ci.worker.accuracy.rule import CHANGED, GRADIENT, OUTPUT, Allowance, Check, judge, scatter, worst

Saved = dict[str, Any]
_ORDINALS = ("", " in the second call")


def load(path: Path) -> Saved | None:
    return torch.load(path, weights_only=True, mmap=True) if path.exists() else None


def at_first_sight(base: Saved, head: Saved, tolerance: float) -> dict[str, Any]:
    """The check, if it needs no further recording; and else which are needed."""
    if head["trouble"] and not base["trouble"]:
        return {"check": Check("incomparable", None, f"on head alone, {head['trouble']}").as_json()}
    if base["trouble"]:
        return {"check": Check("unchecked", None, base["trouble"]).as_json()}
    # Base stands in for float64, so only what is within the floor passes here.
    check = _Comparison(base, head, base, None, tolerance).run()
    if check.status in ("pass", "unchecked"):
        return {"check": check.as_json()}
    if head["varies"] and not base["varies"]:
        return {"check": Check("wrong", None, f"on head alone, {head['varies']}").as_json()}
    return {"handover": _starts_differ(base, head), "random": _is_random(base) or _is_random(head)}


def in_the_end(
    first: tuple[Saved, Saved], base: Saved, head: Saved, truth: Saved | None, again: Saved | None, tolerance: float
) -> Check:
    """`first` are both sides as they are, and the others started alike and had no dropout. `again` is base's too."""
    if trouble := base["trouble"] or head["trouble"]:
        return Check("incomparable", None, trouble)
    drew = [_is_random(one) for one in first]
    if drew[0] != drew[1] and not (_is_random(base) or _is_random(head)):
        side = "head" if drew[1] else "base"
        return Check("wrong", None, f"head computes something else than base: dropout is active on {side} alone")
    truth, again = (one if one and not one["trouble"] else None for one in (truth, again))
    comparison = _Comparison(base, head, None if _is_random(base) else truth, again, tolerance)
    check = comparison.run()
    if check.status != "wrong":
        remarks = ["on base's inputs and weights"] * _starts_differ(*first) + ["with dropout off"] * any(drew)
        return replace(check, reason=check.reason or " ".join(["compared", *remarks]) * bool(remarks))
    doubts = {
        "both draw random numbers, and not the same ones": drew[0] and (_is_random(base) or _is_random(head)),
        "the two were given different inputs": base["plain"] != head["plain"] or comparison.unmatched("input"),
        "they have different weights": _starts_differ(*first) and (comparison.unmatched() or comparison.guessed),
    }
    certain = "all NaN" in check.reason
    for doubt in () if certain else filter(doubts.__getitem__, doubts):
        return Check("incomparable", None, f"head's output is not base's, but {doubt}: {check.reason}")
    return Check("wrong", check.share, f"head computes something else than base: {check.reason}")


def _is_random(side: Saved) -> bool:
    return any(one["random"] for some in side["calls"] for one in some)


def _starts_differ(base: Saved, head: Saved) -> bool:
    """A table or a buffer that differs though the sides drew the same numbers is part of what head computes."""
    given = [
        sorted((one.kind, one.digest) for one in handover.read_entries(side).values() if one.kind != "other")
        for side in (base, head)
    ]
    return given[0] != given[1] or base["generators"] != head["generators"]


@dataclass
class _Comparison:
    base: Saved
    head: Saved
    truth: Saved | None
    again: Saved | None
    tolerance: float

    def __post_init__(self) -> None:
        self.entries = handover.read_entries(self.base), handover.read_entries(self.head)
        self.matches = handover.match(*self.entries)
        self.guessed = any(
            (theirs != ours or transposed) and self.entries[0][theirs].kind != "input"
            for theirs, (ours, transposed) in self.matches.items()
        )

    def unmatched(self, kind: str = "") -> bool:
        matched = self.matches.keys(), {ours for ours, _ in self.matches.values()}
        return any(
            name not in names and kind in ("", entry.kind)
            for entries, names in zip(self.entries, matched, strict=True)
            for name, entry in entries.items()
        )

    def run(self) -> Check:
        allowance, checks = Allowance(self.tolerance, self.base["precision"]), []
        places = [(call, shape) for call, some in enumerate(self.base["calls"]) for shape in range(len(some))]
        if len(self.base["calls"][0]) != len(self.head["calls"][0]):
            return Check("incomparable", None, "base and head have different numbers of shapes")
        loose: dict[str, float] = {}
        for call, shape in places if self.again else ():
            pair = (side["calls"][call][shape]["leaves"] for side in (self.base, self.again))  # type: ignore[index]
            loose |= {name: max(by, loose.get(name, 0)) for name, by in scatter(*pair, allowance).items()}  # type: ignore[call-arg]
        for call, shape in places:
            theirs, ours = (side["calls"][call][shape] for side in (self.base, self.head))
            truth = self.truth["calls"][call][shape]["leaves"] if self.truth else None
            check = self._call(theirs, ours, truth, replace(allowance, scatter=loose))
            if check.status == "wrong":
                return replace(check, reason=check.reason + f" on inputs[{shape - 1}]" * bool(shape) + _ORDINALS[call])
            checks.append(check)
        check = worst(checks)
        if check.status == "unchecked" and loose:
            return replace(check, reason="its output differs from one process to the next, on base too")
        return check

    def _call(self, theirs: Saved, ours: Saved, truth: Leaves | None, allowance: Allowance) -> Check:
        expected, result = dict(theirs["leaves"]), self._by_base_s_names(ours["leaves"])
        for name in result.keys() - expected.keys():
            held = name.removesuffix(CHANGED)
            is_given = held.startswith(("args", "kwargs")) or getattr(self.entries[0].get(held), "kind", "") == "input"
            if name.endswith(CHANGED) and held in self.matches and is_given and name not in ours["scratch"]:
                return Check("wrong", None, f"it overwrites {held}, which base leaves alone")
        returns = any(name.startswith(OUTPUT) and leaf is not None for name, leaf in expected.items())
        guessed = _pair_private_attributes(result, expected)
        for name in list(expected):
            held = name.removesuffix(CHANGED).removeprefix(GRADIENT)
            if name.endswith(CHANGED) and returns and name in theirs["scratch"]:
                del expected[name]
            elif name in result:
                # How a library lays out its own state is its affair.
                shapes = {getattr(leaves[name], "shape", None) for leaves in (result, expected)}
                if len(shapes) > 1 and not name.startswith(OUTPUT) and _is_internal(held):
                    del expected[name]
            elif name in theirs["overwritten"] and held in self.matches:
                result[name] = theirs["overwritten"][name]
            elif name.startswith(GRADIENT) and held in self.matches:
                result[name] = torch.zeros_like(expected[name])
            elif _is_optional(name):
                del expected[name]
        for name, needed in allowance.scatter.items():
            if math.isinf(needed):
                leaf, other = result.pop(name, None), expected.pop(name, None)
                if isinstance(leaf, Tensor) and isinstance(other, Tensor) and leaf.isnan().all() > other.isnan().any():
                    return Check("wrong", None, f"{name} is all NaN")
        # An object may gain an attribute, but no container an item.
        erratic = math.inf in allowance.scatter.values()
        result = {
            name: leaf
            for name, leaf in result.items()
            if name in expected or (name.startswith(OUTPUT) and not erratic and not _is_attribute(name, expected))
        }
        check = judge(result, expected, truth, allowance)
        if check.status == "unchecked" and returns and not erratic and any(map(_is_optional, theirs["leaves"])):
            return Check("incomparable", None, "head's output holds its values in another way than base's")
        if check.status == "wrong" and check.reason.startswith(tuple(guessed)):
            return Check("incomparable", None, f"head's output holds its values in another way: {check.reason}")
        return check

    def _by_base_s_names(self, leaves: Leaves) -> Leaves:
        renamed = dict(leaves)
        moves = [
            (pattern.format(theirs), pattern.format(ours), transposed)
            for theirs, (ours, transposed) in self.matches.items()
            for pattern in (GRADIENT + "{}", "{}" + CHANGED)
            if (theirs != ours or transposed) and pattern.format(ours) in leaves
        ]
        for _, ours, _ in moves:
            del renamed[ours]
        for theirs, ours, transposed in moves:
            leaf = leaves[ours]
            renamed[theirs] = leaf.t() if transposed and isinstance(leaf, Tensor) else leaf
        return renamed


def _is_internal(held: str) -> bool:
    return "._" in held or not held.startswith(("args", "kwargs"))


def _is_optional(name: str) -> bool:
    if name.startswith(OUTPUT):
        return "._" in name
    return _is_internal(name) or name.startswith(GRADIENT)


def _is_attribute(name: str, expected: Leaves) -> bool:
    """Of an object that base returns too."""
    owners = (name[: at + 1] for at, letter in enumerate(name) if letter == ".")
    return any(
        any(other.startswith(owner) for other in expected)
        and not any(other.startswith(owner + name[len(owner) :].split(".")[0].split("[")[0]) for other in expected)
        for owner in owners
    )


def _pair_private_attributes(result: Leaves, expected: Leaves) -> list[str]:
    """Gives one that was renamed the name that it has on base, by its shape and place. Returns those names."""
    spare = [name for name in result if name.startswith(OUTPUT) and "._" in name and name not in expected]
    paired = []
    for name, leaf in expected.items():
        if name.startswith(OUTPUT) and "._" in name and name not in result:
            shape = getattr(leaf, "shape", None)
            twin = next((one for one in spare if getattr(result[one], "shape", None) == shape), None)
            if twin:
                spare.remove(twin)
                result[name] = result.pop(twin)
                paired.append(name)
    return paired

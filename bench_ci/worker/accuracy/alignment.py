"""Which of head's values answers to which of base's, where the two name or keep them in their own ways."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from bench_ci.protocol import Check
from bench_ci.worker.accuracy import initial_values
from bench_ci.worker.accuracy.rule import CHANGED, GRADIENT, OUTPUT, Allowance, judge, narrowed, scatter, worst
from bench_ci.worker.leaves import Leaf, Leaves
from bench_ci.worker.state import is_argument

Saved = dict[str, Any]
"""What `Series.as_saved` gave."""
_OTHER_WAY = "head's output holds its values in another way than base's"


class Alignment:
    def __init__(self, base: Saved, head: Saved) -> None:
        self.base, self.head = base, head
        self.entries = initial_values.read_entries(base), initial_values.read_entries(head)
        self.matches = initial_values.match(*self.entries)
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

    def judge(self, tolerance: float, truth: Saved | None, again: Saved | None = None) -> Check:
        """`truth` is base in float64, and `again` base in another process."""
        if len(self.base["calls"][0]) != len(self.head["calls"][0]):
            return Check("incomparable", None, "base and head have different numbers of shapes")
        allowance, checks = Allowance(tolerance, self.base["precision"]), []
        places = [(call, shape) for call, some in enumerate(self.base["calls"]) for shape in range(len(some))]
        loose: dict[str, float] = {}
        for call, shape in places:
            one, other = (side["calls"][call][shape]["leaves"] for side in (self.base, again or self.base))
            loose |= {name: max(by, loose.get(name, 0)) for name, by in scatter(one, other, allowance).items()}
        for call, shape in places:
            sides = (self.base, self.head, truth, again)
            calls: list[Saved] = [side["calls"][call][shape] if side else {} for side in sides]
            theirs, ours, exact, repeated = calls
            check = self._call(
                theirs, ours, exact.get("leaves"), repeated.get("leaves", {}), replace(allowance, scatter=loose)
            )
            if check.status == "wrong":
                where = f" on inputs[{shape - 1}]" * bool(shape) + f" in call {self.base['after'] + 2:,}" * bool(call)
                return replace(check, reason=check.reason + where)
            checks.append(check)
        check = worst(checks)
        if check.status == "unchecked" and loose:
            return replace(check, reason="its output differs from one process to the next, on base too")
        return check

    def _call(self, theirs: Saved, ours: Saved, truth: Leaves | None, repeated: Leaves, allowance: Allowance) -> Check:
        expected, result = dict(theirs["leaves"]), self._by_base_s_names(ours["leaves"])
        for name in sorted(result.keys() - expected.keys() - set(ours["scratch"])):
            held = name.removesuffix(CHANGED)
            if held != name and held in self.matches and (is_argument(held) or self.entries[0][held].kind == "input"):
                return Check("wrong", None, f"it overwrites {held}, which base leaves alone")
        guessed = _pair_private_attributes(result, expected)
        self._settle_what_head_lacks(result, expected, theirs)
        if _has_data(theirs["leaves"]) and not _has_data(expected):
            return Check("incomparable", None, _OTHER_WAY)
        result = narrowed(result, expected)
        erratic = [name for name, needed in allowance.scatter.items() if math.isinf(needed)]
        for name in erratic:
            leaf, other = result.pop(name, None), expected.pop(name, None)
            if name.startswith(OUTPUT) and _form(leaf) != _form(other) == _form(repeated.get(name)):
                return Check("wrong", None, f"{name} is {_form(leaf)}, and should be {_form(other)}")
        # An object may gain an attribute, but no container an item.
        result = {
            name: leaf
            for name, leaf in result.items()
            if name in expected or (name.startswith(OUTPUT) and not erratic and not _is_attribute(name, expected))
        }
        check = judge(result, expected, truth, allowance)
        if check.status == "wrong" and check.reason.startswith(tuple(guessed)):
            return Check("incomparable", None, f"{_OTHER_WAY}: {check.reason}")
        return check

    def _settle_what_head_lacks(self, result: Leaves, expected: Leaves, theirs: Saved) -> None:
        """Fills in what head left alone, and takes out of `expected` what is the library's own affair."""
        returns = any(name.startswith(OUTPUT) and leaf is not None for name, leaf in expected.items())
        for name in list(expected):
            held = name.removesuffix(CHANGED).removeprefix(GRADIENT)
            if returns and name in theirs["scratch"]:
                del expected[name]
            elif name in result:
                shapes = {getattr(leaves[name], "shape", None) for leaves in (result, expected)}
                if len(shapes) > 1 and not name.startswith(OUTPUT) and _is_internal(held):
                    del expected[name]
            elif name in theirs["overwritten"] and held in self.matches:
                result[name] = theirs["overwritten"][name]
            elif name.startswith(GRADIENT) and held in self.matches and isinstance(gradient := expected[name], Tensor):
                result[name] = torch.zeros_like(gradient)
            elif _is_optional(name):
                del expected[name]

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


def _has_data(leaves: Leaves) -> bool:
    """Among its outputs, beyond flags and sizes."""
    return any(name.startswith(OUTPUT) and isinstance(leaf, Tensor) and leaf.dim() for name, leaf in leaves.items())


def _form(leaf: Leaf) -> str:
    """What stays of a value that is never the same twice."""
    if not isinstance(leaf, Tensor):
        return "missing" if leaf is None else "a string"
    return "all NaN" if leaf.numel() and leaf.isnan().all() else f"{leaf.dtype} of the shape {list(leaf.shape)}"


def _is_internal(held: str) -> bool:
    return "._" in held or not is_argument(held)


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

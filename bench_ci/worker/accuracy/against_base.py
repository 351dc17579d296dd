"""Holds the calls that head recorded against those that base did. docs/reference/methods.md gives the rules."""

from dataclasses import replace
from pathlib import Path

import torch

from bench_ci.protocol import Check, Mismatch
from bench_ci.worker.accuracy import initial_values
from bench_ci.worker.accuracy.alignment import Alignment, Saved

_ELSE = "head computes something else than base"


def load(path: Path) -> Saved | None:
    return torch.load(path, weights_only=True, mmap=True) if path.exists() else None


def compare(files: list[Path], tolerance: float) -> Check | Mismatch:
    base, head, *later = map(load, files)
    assert base and head
    if not later:
        return at_first_sight(base, head, tolerance)
    new_base, new_head, truth, again = later
    assert again
    return in_the_end((base, head), new_base or base, new_head or head, truth, again, tolerance)


def at_first_sight(base: Saved, head: Saved, tolerance: float) -> Check | Mismatch:
    if head["trouble"] and not base["trouble"]:
        return Check("incomparable", None, f"on head alone, {head['trouble']}")
    if base["trouble"]:
        return Check("unchecked", None, base["trouble"])
    # Base stands in for float64, so only what is within the floor passes here.
    check = Alignment(base, head).judge(tolerance, truth=base)
    if check.status in ("pass", "unchecked"):
        return check
    return Mismatch(_starts_differ(base, head), base["random"] or head["random"])


def in_the_end(
    first: tuple[Saved, Saved], base: Saved, head: Saved, truth: Saved | None, again: Saved, tolerance: float
) -> Check:
    """`first` are both sides as they are, and the others started alike and had no dropout. `again` is base's too."""
    drew, still_random = [one["random"] for one in first], base["random"] or head["random"]
    if drew[0] != drew[1] and not still_random:
        return Check("wrong", None, f"{_ELSE}: dropout is active on {'head' if drew[1] else 'base'} alone")
    alignment, handed = Alignment(base, head), _starts_differ(*first)
    check = alignment.judge(tolerance, None if base["random"] else truth, again)
    if check.status != "wrong":
        if computed := handed and _computed_otherwise(first, base, again):
            return Check("incomparable", None, f"head's output is base's only once it is given base's {computed}")
        if base["dropout"] and head["dropout"] and base["dropout"] != head["dropout"]:
            rates = " and ".join(str(one["dropout"][:9]) for one in (base, head))
            return Check("incomparable", None, f"base and head have different rates of dropout: {rates}")
        remarks = ["on base's inputs and weights"] * handed + ["with dropout off"] * any(drew)
        return replace(check, reason=check.reason or " ".join(["compared", *remarks]) * bool(remarks))
    if first[1].get("varies") and not first[0].get("varies"):
        return Check("wrong", None, f"on head alone, {first[1]['varies']}")
    doubts = {
        "both draw random numbers, and not the same ones": drew[0] and still_random,
        "the two were given different inputs": base["plain"] != head["plain"] or alignment.unmatched("input"),
        "they have different weights": handed and (alignment.unmatched() or alignment.guessed),
    }
    for doubt in () if "is all NaN" in check.reason else filter(doubts.__getitem__, doubts):
        return Check("incomparable", None, f"head's output is not base's, but {doubt}: {check.reason}")
    return Check("wrong", check.share, f"{_ELSE}: {check.reason}")


def _starts_differ(base: Saved, head: Saved) -> bool:
    """A table or a buffer that differs though the sides drew the same numbers is part of what head computes."""
    given = [
        sorted((one.kind, one.digest) for one in initial_values.read_entries(side).values() if one.kind != "other")
        for side in (base, head)
    ]
    return given[0] != given[1] or base["generators"] != head["generators"]


def _computed_otherwise(first: tuple[Saved, Saved], reseeded: Saved, again: Saved) -> str:
    """A tensor that differs though chance had no part in that, so that handing it over could hide a faulty loader or
    packer. Only the first values of a weight that is to be trained are arbitrary."""
    theirs, ours, other_seed = map(initial_values.read_entries, (*first, reseeded))
    repeated = initial_values.read_entries(again["own_start"])
    same_draws = first[0]["generators"] == first[1]["generators"]
    for name, entry in theirs.items():
        if entry.kind != "other" and name in ours and ours[name].shape == entry.shape and ours[name] != entry:
            drawn, reproducible = other_seed.get(name) != entry, other_seed.get(name) == repeated.get(name)
            if not drawn or (same_draws and reproducible and entry.kind != "weight"):
                return name
    return ""

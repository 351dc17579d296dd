"""Gives head the inputs and weights of base, where the two sides made different ones."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench_ci.worker.leaves import digest, on_host
from bench_ci.worker.state import Inventory, is_argument, overwrite


class Entry(NamedTuple):
    kind: str
    """input, weight, frozen or other."""
    shape: tuple[int, ...]
    digest: str
    transposed: str
    """The digest of a matrix's transpose."""


Entries = dict[str, Entry]
Matches = dict[str, tuple[str, bool]]
"""For each of base's tensors, head's name for it and whether head stores it transposed."""


def entries_of(held: Inventory) -> Entries:
    with torch._C.DisableTorchFunction():
        return {
            name: Entry(
                _kind(tensor, held.roles[name]),
                tuple(tensor.shape),
                digest(tensor),
                digest(tensor.t()) if tensor.dim() == 2 and isinstance(tensor, nn.Parameter) else "",
            )
            for name, tensor in held.tensors.items()
        }


def _kind(tensor: Tensor, role: str) -> str:
    if isinstance(tensor, nn.Parameter):
        return "weight" if tensor.requires_grad else "frozen"
    return "input" if role == "input" else "other"


def read_entries(saved: dict[str, Any]) -> Entries:
    return {name: Entry(*fields) for name, fields in saved["entries"].items()}


class Start:
    """What a workload held before its first call."""

    def __init__(self, held: Inventory, keep_values: bool = False) -> None:
        self.entries: Entries = {}
        self.values: dict[str, Tensor] = {}
        self._keep_values = keep_values
        self.add(held)

    def add(self, held: Inventory) -> None:
        """Again with the arguments that a setup has made."""
        self.entries |= entries_of(held)
        self.plain = hashlib.sha256(repr(held.plain_inputs).replace(str(Path.cwd()), "").encode()).hexdigest()
        if self._keep_values:
            self.values |= {name: on_host(tensor).as_subclass(Tensor) for name, tensor in held.tensors.items()}

    @property
    def has_inputs(self) -> bool:
        return any(entry.kind == "input" for entry in self.entries.values())

    @property
    def fingerprint(self) -> str:
        """Processes that share it have no reason to give different outputs."""
        facts = (sorted(self.entries.values()), self.plain)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def as_saved(self) -> dict[str, Any]:
        return {"entries": {name: tuple(entry) for name, entry in self.entries.items()}, "plain": self.plain}


def match(base: Entries, head: Entries) -> Matches:
    """By the surest sign first. What is left at the end is paired by shape, in order."""

    def flipped(entry: Entry) -> tuple[int, ...] | None:
        return entry.shape[::-1] if len(entry.shape) == 2 else None

    signs: list[tuple[Any, Any, bool]] = [
        (lambda name, one: (name, one.digest), lambda name, one: (name, one.digest), False),
        (lambda name, one: (name, one.digest), lambda name, one: (name, one.transposed), True),
        (lambda name, one: (name, one.shape), lambda name, one: (name, one.shape), False),
        (lambda name, one: (name, one.shape), lambda name, one: (name, flipped(one)), True),
        (lambda name, one: one.digest, lambda name, one: one.digest, False),
        (lambda name, one: one.digest, lambda name, one: one.transposed, True),
        (lambda name, one: (one.kind, one.shape), lambda name, one: (one.kind, one.shape), False),
        (lambda name, one: (one.kind, one.shape), lambda name, one: (one.kind, flipped(one)), True),
    ]
    matches: Matches = {}
    left = dict(head)
    for on_base, on_head, transposed in signs:
        candidates: dict[Any, list[str]] = {}
        for name, entry in reversed(left.items()):
            candidates.setdefault(on_head(name, entry), []).append(name)
        for name, entry in base.items():
            if name not in matches and (twins := candidates.get(on_base(name, entry))):
                matches[name] = (twins[-1], transposed)
                del left[twins.pop()]
    return matches


def export(start: Start, earlier: dict[str, Any], path: Path) -> None:
    """`earlier` is base under another seed. A table that is the same in both is computed, and head computes its own."""
    before = read_entries(earlier)
    drawn = [name for name, one in start.entries.items() if one.kind != "other" or one != before.get(name)]
    torch.save(start.as_saved() | {"values": {name: start.values[name] for name in drawn}}, path)


class Given:
    def __init__(self, path: Path) -> None:
        saved = torch.load(path, weights_only=True, mmap=True)
        self._entries, self._values = read_entries(saved), saved["values"]
        self.own = Start(Inventory())
        """What the process held before it was given anything."""

    def write(self, held: Inventory, only_arguments: bool = False) -> None:
        """`only_arguments` are those that a setup has just made."""
        entries = entries_of(held)
        self.own.entries |= {name: one for name, one in entries.items() if not only_arguments or is_argument(name)}
        matches = match(self._entries, entries)
        for theirs, (ours, transposed) in matches.items():
            if theirs in self._values and (not only_arguments or is_argument(ours)):
                value = self._values[theirs]
                overwrite(held.tensors[ours], value.t() if transposed else value)

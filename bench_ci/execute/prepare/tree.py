"""From a side's checkout to a side that runs its own code: its packages, pins, generated files and build."""

from dataclasses import dataclass
from pathlib import Path

from bench_ci.execute import checkouts
from bench_ci.execute.prepare import generated, own_code
from bench_ci.execute.prepare.pinning import give_pins
from bench_ci.execute.prepare.pins import Pin, read_pins
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext


@dataclass
class Tree:
    """A side as it was checked out, before any file was shared or built."""

    side: Side
    files: list[Path]
    pins: list[Pin]

    @classmethod
    def read(cls, bench: RunContext, side: Side) -> "Tree":
        files = list(checkouts.files(side.root)) if bench.git_root else []
        inside = (one.path for one in bench.what.selections if one.path.is_relative_to(bench.repository))
        above = {folder for path in inside for folder in (path.relative_to(bench.repository) / "file").parents}
        return cls(side, files, read_pins(side.root, files, bench.repository, {Path(), *above}))


def prepare(bench: RunContext, tree: Tree, others: list[Tree], own_software: bool) -> dict[Path, str]:
    """Returns what the side cannot load as its own, and why. Relative paths are in the checkout.

    With `own_software` the user has given each side an interpreter or image, whose packages are what is compared.
    """
    side, unusable = tree.side, {}
    if not bench.git_root:
        return {}
    known = {*checkouts.files(side.repository), *(file for one in (tree, *others) for file in one.files)}
    own_code.mark_other_trees(side, tree.files)
    same_source = all(one.side.commit == side.commit for one in others)
    installed = [] if own_software and same_source else own_code.prefer_checkout(side, tree.files, known)
    if not own_software:
        unusable = give_pins(side, tree.pins, [one.pins for one in others], bench.say)
    # A build would take an old product for up to date.
    if not bench.setups:
        unusable |= generated.outdated(side, generated.lend(side, known, installed), known)
    return unusable


def refuse(side: Side, unusable: dict[Path, str]) -> None:
    side.refused |= {side.root / path: reason for path, reason in unusable.items()}

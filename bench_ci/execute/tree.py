"""From a side's checkout to a side that runs its own code: its packages, pins, generated files and build."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from bench_ci.execute import checkouts
from bench_ci.execute.prepare import generated, own_code
from bench_ci.execute.prepare.pinning import give_pins
from bench_ci.execute.prepare.pins import Pin, read_pins
from bench_ci.execute.side import Side
from bench_ci.execute.workspace import Workspace


@dataclass
class Tree:
    """A side as it was checked out, before any file was shared or built."""

    side: Side
    files: list[Path]
    pins: list[Pin]


def fill(workspace: Workspace, side: Side, commit: str | None) -> Tree:
    """Gives the side its source: a commit, or else the working tree."""
    repository, side.commit = workspace.repository, commit
    if commit:
        checkouts.copy_commit(repository, commit, side.root)
    elif workspace.git_root:
        checkouts.copy_working_tree(repository, side.root)
    elif workspace.what.setups:
        shutil.copytree(repository, side.root, symlinks=True)
        side.copies[repository] = side.root
    else:
        side.root = side.repository
    files = list(checkouts.files(side.root)) if workspace.git_root else []
    inside = (one.path for one in workspace.what.selections if one.path.is_relative_to(repository))
    above = {folder for path in inside for folder in (path.relative_to(repository) / "file").parents}
    return Tree(side, files, read_pins(side.root, files, repository, {Path(), *above}))


def prepare(workspace: Workspace, tree: Tree, others: list[Tree], own_software: bool) -> dict[Path, str]:
    """Returns what the side cannot load as its own, and why. Relative paths are in the checkout.

    With `own_software` the user has given each side an interpreter or image, whose packages are what is compared.
    """
    side, unusable = tree.side, {}
    if not workspace.git_root:
        return {}
    known = {*checkouts.files(side.repository), *(file for one in (tree, *others) for file in one.files)}
    own_code.mark_other_trees(side, tree.files)
    same_source = all(one.side.commit == side.commit for one in others)
    installed = [] if own_software and same_source else own_code.prefer_checkout(side, tree.files, known)
    if not own_software:
        unusable = give_pins(side, tree.pins, [one.pins for one in others], workspace.say)
    # A build would take an old product for up to date.
    if not workspace.what.setups:
        unusable |= generated.outdated(side, generated.lend(side, known, installed), known)
    return unusable


def refuse(side: Side, unusable: dict[Path, str]) -> None:
    side.refused |= {side.root / path: reason for path, reason in unusable.items()}

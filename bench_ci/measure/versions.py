"""Sets up base and head so that they differ only in what is being compared."""

import shutil
from dataclasses import dataclass

from bench_ci.execute import checkouts
from bench_ci.execute.prepare import pins
from bench_ci.execute.prepare.setup import set_up
from bench_ci.execute.prepare.tree import Tree, prepare, refuse
from bench_ci.execute.repository import default_base, resolve, working_revision
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext
from bench_ci.measure.definitions import Definitions
from bench_ci.measure.request import NO_IMAGE
from bench_ci.model.results import Revision
from bench_ci.util.errors import InputError


@dataclass
class Versions:
    """What to compare, as the user named it."""

    base: str | None = None
    head: str | None = None
    base_python: str | None = None
    base_image: str | None = None

    @property
    def of_software(self) -> bool:
        """Whether base has other software, in which case it has head's source unless it is given its own."""
        return bool(self.base_python or self.base_image)


@dataclass
class Sides:
    base: Side
    head: Side
    base_revision: Revision
    head_revision: Revision
    same_source: bool
    definitions: Definitions | None = None
    """None where the sides have no benchmark files of their own."""

    def __post_init__(self) -> None:
        self.base.paired = self.head.paired = True
        self.base.hash_seed = self.head.hash_seed
        # Forks of one fork server share its luck in memory layout, which then cancels out of their ratio.
        apart = any(side.image or side.pinned for side in (self.base, self.head))
        alike = self.base.python == self.head.python and not apart
        self.base.forks_from, self.head.forks_from = self.head if alike else None, None


def check_out(bench: RunContext, versions: Versions) -> Sides:
    repository = bench.repository
    if not bench.git_root and (versions.base or versions.head or not versions.of_software):
        raise InputError(
            f"{repository} is not a git repository, so only interpreters or images can be compared: "
            "pass --base-python or --base-image"
        )
    head_commit = resolve(repository, versions.head) if versions.head else None
    base_commit = head_commit
    if versions.base or not versions.of_software:
        base_commit = resolve(repository, versions.base or default_base(repository, head_commit or "HEAD"))
    # A path on this machine means nothing in an image, nor the reverse.
    alike = ((versions.base_image or bench.image) == NO_IMAGE) == (bench.image == NO_IMAGE)
    base_python = versions.base_python or (bench.request.python if alike else None)
    # The names are equally long, since even the length of a path shifts memory.
    base = bench.side("base", base_python, bench.scratch / "base/tree", versions.base_image)
    head = bench.side("head", bench.request.python, bench.scratch / "head/tree")
    trees = fill(bench, base, base_commit), fill(bench, head, head_commit)
    pins.require_readable(head.root, base.root)
    if base.root != head.root:
        base.copies[head.root], head.copies[base.root] = base.root, head.root
    # What either side cannot have fails both, lest the case pass for one that base does not have.
    unusable = prepare(bench, trees[0], [trees[1]], versions.of_software)
    unusable |= prepare(bench, trees[1], [trees[0]], versions.of_software)
    for side in (base, head):
        refuse(side, unusable)
    # A benchmark that git does not know yet is still what the user asked for.
    for selection in bench.what.selections:
        if not bench.files(head, selection):
            for file in bench.files(None, selection):
                checkouts.copy_file(file, head.locate(file))
    for name, side in (("base", base), ("head", head)):
        if bench.setups:
            bench.say(f"setting up {name}")
        set_up(side, bench.setups, name)
    working = working_revision(repository)
    base_revision, head_revision = (
        Revision(commit=commit) if commit else working for commit in (base_commit, head_commit)
    )
    same_source = base_commit == head_commit and versions.of_software
    sides = Sides(base, head, base_revision, head_revision, same_source)
    base.start(bench.survey_launch())  # so that the two start side by side
    bench.plan(head)
    sides.definitions = Definitions(bench, base, head)
    return sides


def fill(bench: RunContext, side: Side, commit: str | None) -> Tree:
    """Gives the side its source: a commit, or else the working tree."""
    repository, side.commit = bench.repository, commit
    if commit:
        checkouts.copy_commit(repository, commit, side.root)
    elif bench.git_root:
        checkouts.copy_working_tree(repository, side.root)
    elif bench.setups:
        shutil.copytree(repository, side.root, symlinks=True)
        side.copies[repository] = side.root
    else:
        side.root = side.repository
    return Tree.read(bench, side)

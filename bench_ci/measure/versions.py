"""Sets up base and head so that they differ only in what is being compared."""

from dataclasses import dataclass

from bench_ci.execute import checkouts
from bench_ci.execute.prepare import pins
from bench_ci.execute.prepare.setup import set_up
from bench_ci.execute.repository import default_base, resolve, working_revision
from bench_ci.execute.side import Side
from bench_ci.execute.tree import fill, prepare, refuse
from bench_ci.execute.workspace import NO_IMAGE
from bench_ci.measure.context import RunContext
from bench_ci.measure.definitions import Definitions
from bench_ci.measure.discovery import files_of
from bench_ci.measure.selecting import CaseSet, select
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
    chosen: CaseSet
    definitions: Definitions | None = None
    """None where the sides have no benchmark files of their own."""


def pair_up(base: Side, head: Side) -> None:
    base.paired = head.paired = True
    base.hash_seed = head.hash_seed
    # Forks of one server share its luck in memory layout, which then cancels out of their ratio.
    alike = base.python == head.python and not any(side.image or side.pinned for side in (base, head))
    base.forks_from, head.forks_from = head if alike else None, None


def check_out(context: RunContext, versions: Versions) -> Sides:
    workspace, python = context.workspace, context.request.python
    repository, what = workspace.repository, workspace.what
    if not workspace.git_root and (versions.base or versions.head or not versions.of_software):
        raise InputError(
            f"{repository} is not a git repository, so only interpreters or images can be compared: "
            "pass --base-python or --base-image"
        )
    head_commit = resolve(repository, versions.head) if versions.head else None
    base_commit = head_commit
    if versions.base or not versions.of_software:
        base_commit = resolve(repository, versions.base or default_base(repository, head_commit or "HEAD"))
    # A path on this machine means nothing in an image, nor the reverse.
    image = what.runner.image or NO_IMAGE
    alike = ((versions.base_image or image) == NO_IMAGE) == (image == NO_IMAGE)
    base_python = versions.base_python or (python if alike else None)
    # The names are equally long, since even the length of a path shifts memory.
    base = workspace.side("base", base_python, workspace.scratch / "base/tree", versions.base_image)
    head = workspace.side("head", python, workspace.scratch / "head/tree")
    trees = fill(workspace, base, base_commit), fill(workspace, head, head_commit)
    pins.require_readable(head.root, base.root)
    if base.root != head.root:
        base.copies[head.root], head.copies[base.root] = base.root, head.root
    # What either side cannot have fails both, lest the case pass for one that base does not have.
    unusable = prepare(workspace, trees[0], [trees[1]], versions.of_software)
    unusable |= prepare(workspace, trees[1], [trees[0]], versions.of_software)
    for side in (base, head):
        refuse(side, unusable)
    # A benchmark that git does not know yet is still what the user asked for.
    for selection in what.selections:
        if not files_of(head, selection):
            for file in files_of(None, selection):
                checkouts.copy_file(file, head.locate(file))
    for name, side in (("base", base), ("head", head)):
        if what.setups:
            workspace.say(f"setting up {name}")
        set_up(side, what.setups, name)
    working = working_revision(repository)
    base_revision, head_revision = (
        Revision(commit=commit) if commit else working for commit in (base_commit, head_commit)
    )
    same_source = base_commit == head_commit and versions.of_software
    pair_up(base, head)
    base.start(context.launcher.survey_launch())  # so that the two start side by side
    chosen = select(context, head, base)
    return Sides(
        base, head, base_revision, head_revision, same_source, chosen, Definitions(context, base, head, chosen)
    )

"""Sets up base and head so that they differ only in what is being compared."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.records.errors import InputError
from bench_ci.records.results import Revision
from bench_ci.runner import checkouts, git, pytest_files
from bench_ci.runner.processes import Failure
from bench_ci.runner.request import NO_IMAGE
from bench_ci.runner.setup import set_up
from bench_ci.runner.side import Side
from bench_ci.runner.workbench import Workbench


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
    removed: list[str] = field(default_factory=list)
    redefined: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.base.paired = self.head.paired = True
        self.base.hash_seed = self.head.hash_seed
        # Forks of one parent share its luck in memory layout, which then cancels out of their ratio.
        alike = self.base.python == self.head.python and not (self.base.image or self.head.image)
        self.base.forks_from, self.head.forks_from = self.head if alike else None, None


def check_out(bench: Workbench, versions: Versions) -> Sides:
    repository = bench.repository
    if not bench.git_root and (versions.base or versions.head or not versions.of_software):
        raise InputError(
            f"{repository} is not a git repository, so only interpreters or images can be compared: "
            "pass --base-python or --base-image"
        )
    head_commit = git.resolve(repository, versions.head) if versions.head else None
    base_commit = head_commit
    if versions.base or not versions.of_software:
        base_commit = git.resolve(repository, versions.base or git.default_base(repository, head_commit or "HEAD"))
    # A path on this machine means nothing in an image, nor the reverse.
    alike = ((versions.base_image or bench.image) == NO_IMAGE) == (bench.image == NO_IMAGE)
    base_python = versions.base_python or (bench.request.python if alike else None)
    # The names are equally long, since even the length of a path shifts memory.
    base = bench.side("base", base_python, bench.scratch / "base/tree", versions.base_image)
    head = bench.side("head", bench.request.python, bench.scratch / "head/tree")
    for side, other, commit in ((base, head, base_commit), (head, base, head_commit)):
        fill(bench, side, commit)
        side.off_limits += [other.root] if side.off_limits else []
    # A benchmark that git does not know yet is still what the user asked for.
    for selection in bench.what.selections:
        if not bench.files(head, selection):
            for file in bench.files(None, selection):
                checkouts.copy_file(file, head.locate(file))
    for name, side in (("base", base), ("head", head)):
        if bench.setups:
            bench.say(f"setting up {name}")
        set_up(side, bench.setups, name)
    working = git.working_revision(repository)
    base_revision, head_revision = (
        Revision(commit=commit) if commit else working for commit in (base_commit, head_commit)
    )
    same_source = base_commit == head_commit and versions.of_software
    sides = Sides(base, head, base_revision, head_revision, same_source)
    base.start(bench.survey_launch())  # so that the two start side by side
    bench.plan(head)
    _share_definitions(bench, sides)
    return sides


def fill(bench: Workbench, side: Side, commit: str | None) -> None:
    """Gives the side its source: a commit, or else the working tree."""
    repository = bench.repository
    if commit:
        checkouts.copy_commit(repository, commit, side.root)
    elif bench.git_root:
        checkouts.copy_working_tree(repository, side.root)
    elif bench.setups:
        shutil.copytree(repository, side.root, symlinks=True)
    else:
        side.root = side.repository
        return
    side.off_limits = [repository]


def _share_definitions(bench: Workbench, sides: Sides) -> None:
    """Gives base head's benchmark files, in its own tree, after noting how its own differed."""
    base, head = sides.base, sides.head
    now = {benchmark.name: benchmark.definition for benchmark in bench.benchmarks}
    tests = {one.file: one.test for one in bench.benchmarks if one.test and one.file.is_relative_to(bench.repository)}
    for file, selection in {file: one for one in bench.what.selections for file in bench.files(base, one)}.items():
        same = same_text = (
            head.locate(file).exists() and head.locate(file).read_bytes() == base.locate(file).read_bytes()
        )
        if same and file in tests:
            # A file that head skips as a whole has one nameless test.
            relative = file.relative_to(bench.repository)
            same = bool(tests[file].name) and not pytest_files.set_up_differs(relative, head.root, base.root)
        if same:
            continue
        try:
            earlier, _ = bench.discover(base, file, selection)
        except Failure as failure:
            sides.notes.append(
                f"Base's own {bench.relative(file)} fails, so changes to it are not listed: {failure.reason}"
            )
            continue
        skipped_whole = (
            file in tests and not tests[file].name and any(one.benchmark.file == file for one in bench.cases)
        )
        if same_text and skipped_whole and any(one.test and not one.test.skip for one in earlier):
            bench.unreadable[file] = Failure(f"head skips the whole file, which base runs: {tests[file].skip}")
        sides.removed += [one.name for one in earlier if one.name not in now and file not in bench.unreadable]
        sides.redefined.update(one.name for one in earlier if now.get(one.name, one.definition) != one.definition)
    for file in {benchmark.file for benchmark in bench.benchmarks}:
        if base.locate(file) != head.locate(file):
            checkouts.copy_file(head.locate(file), base.locate(file))
            share_helpers(head.locate(file).parent, base.locate(file).parent, head.root)
            if file in tests:
                pytest_files.share_set_up(file.relative_to(bench.repository), head.root, base.root)


def share_helpers(source: Path, copy: Path, root: Path) -> None:
    """Modules that base has stay its own: they may be the very code that is being compared."""
    if "bench" in source.name.lower() and source != root:
        for helper in source.glob("*.py"):
            if not (copy / helper.name).exists():
                checkouts.copy_file(helper, copy / helper.name)

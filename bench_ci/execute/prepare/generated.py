"""Gives a side the generated files that git ignores, and refuses those that were made from other sources.

Those are copied too, so that code which would quietly do without one loads it, and is caught.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench_ci.execute import checkouts
from bench_ci.execute.prepare.build_inputs import BuildInputs
from bench_ci.execute.prepare.installed import NATIVE
from bench_ci.execute.prepare.own_code import InstalledCopy
from bench_ci.execute.prepare.setup import run_command
from bench_ci.execute.repository import worktrees
from bench_ci.execute.side import Side

_BUILD_FOLDER = re.compile(r"(cmake-|_)?build.*|libs?|out|target")
# Caches, environments, and the staging folders of setuptools.
_PASSED_OVER = re.compile(r"\..*|.*cache.*|node_modules|.*-packages|.*\.egg-info|(lib|temp|bdist)\..*")
_LARGEST_RESOURCE = 2**20

Generated = dict[Path, Path]
"""Each file, relative to the checkout, and the tree whose sources it was made from."""


def lend(side: Side, known: set[Path], installed: list[InstalledCopy]) -> Generated:
    """`known` are the files that git has on any side, none of which is generated."""
    lent: Generated = {}
    packages = {file.parent for file in known if file.name == "__init__.py"}
    # A linked worktree often relies on the main one's build.
    for tree in dict.fromkeys([side.repository, *worktrees(side.repository)[:1]]):
        for file in _generated(tree, packages, {file.parent for file in known}):
            if file not in known and not os.path.lexists(side.root / file):
                (side.root / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(tree / file, side.root / file)
                lent[file] = tree
    script = []
    for copy in installed:
        for name, file in copy.files.items():
            if file not in known and not os.path.lexists(side.root / file):
                (side.root / file).parent.mkdir(parents=True, exist_ok=True)
                script.append(shlex.join(["cp", "-p", str(copy.distribution.folder / name), str(side.root / file)]))
                lent[file] = side.repository
    if script:
        # By the side itself, since its packages may be in an image.
        (side.scratch / "copy.sh").write_bytes(os.fsencode("\n".join(script)))
        run_command(["sh", "-e", str(side.scratch / "copy.sh")], side, side.environment(), "copying built files")
    return lent


def outdated(side: Side, lent: Generated, known: set[Path]) -> dict[Path, str]:
    """The lent files that are not what this side would have generated, each with the message for loading it."""
    inputs = {tree: BuildInputs(side.root, tree, known) for tree in set(lent.values())}
    causes: dict[Path, str] = {}
    for file, tree in lent.items():
        changed, native = inputs[tree].changed(file), NATIVE.search(file.name)
        if changed and not (native or file.suffix == ".py"):
            (side.root / file).unlink()  # reading a resource leaves no trace
        elif changed:
            causes[file] = f"{_some(changed)} changed"
        elif native and "torch" in side.repinned:
            causes[file] = "the pin of torch changed"
    return {
        file: f"{_some([file, *(other for other in causes if other != file)])} cannot serve both sides: "
        f"git does not hold what is generated, and {cause}. Pass --setup {shlex.quote(_build_command(file, known))} "
        "to build each side's own"
        for file, cause in causes.items()
    }


def _some(files: list[Path]) -> str:
    return ", ".join(map(str, files[:3])) + (f" and {len(files) - 3} more" if len(files) > 3 else "")


def _build_command(file: Path, known: set[Path]) -> str:
    for folder in file.parents:
        if known & {folder / "setup.py", folder / "pyproject.toml"}:
            return f"pip install --no-build-isolation --no-deps -e {'./' * bool(folder.parts)}{folder}"
        if folder / "Makefile" in known:
            return f"make -C {folder}"
    return "YOUR BUILD COMMAND"


def _generated(tree: Path, packages: set[Path], folders: set[Path]) -> Iterator[Path]:
    """Code beside the sources, small resources in packages, and libraries in build folders."""
    for entry in checkouts.ignored(tree):
        in_package = not packages.isdisjoint(entry.parents)
        if (tree / entry).is_file():
            small = in_package and (tree / entry).stat().st_size <= _LARGEST_RESOURCE and entry.suffix != ".pyc"
            code = entry.suffix == ".py" or NATIVE.search(entry.name)
            if entry.parent in folders and not entry.name.startswith(".") and (code or small):
                yield entry
        elif (importable := in_package or (tree / entry / "__init__.py").exists()) or _BUILD_FOLDER.fullmatch(
            entry.name
        ):
            for file in _walk(tree / entry):
                if NATIVE.search(file.name) or (importable and file.suffix == ".py"):
                    yield file.relative_to(tree)


def _walk(top: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(top):
        if _PASSED_OVER.fullmatch(Path(folder).name) or {"pyvenv.cfg", "conda-meta", ".git"} & {*names, *below}:
            below.clear()
        else:
            code = (Path(folder, name) for name in names if name.endswith(".py") or NATIVE.search(name))
            yield from filter(Path.is_file, code)

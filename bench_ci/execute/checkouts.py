"""Copies of the user's repository, for the two sides of a comparison. The original is only read."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from bench_ci.execute.repository import ask, git
from bench_ci.util.errors import InputError, refusal

_SUBMODULE = "160000"


def copy_commit(repository: Path, commit: str, copy: Path) -> None:
    copy.mkdir(parents=True, exist_ok=True)
    index = copy.parent / f"{copy.name}.index"
    # The repository's own git does the work, so that its filters and its promised objects apply.
    git(repository, "-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, index=index)
    git(repository, "checkout-index", "--all", f"--prefix={copy}/", index=index)
    index.unlink()
    for entry in filter(None, git(repository, "ls-tree", "-rz", commit).split("\0")):
        details, _, path = entry.partition("\t")
        mode, _, pinned = details.split()
        if mode == _SUBMODULE and (repository / path / ".git").exists():
            if not ask(repository / path, "cat-file", "-t", pinned):
                raise InputError(f"the submodule {path} lacks the commit {pinned[:12]}; run `git fetch` in it")
            copy_commit(repository / path, pinned, copy / path)
    _lend_history(repository, commit, copy)


def copy_working_tree(repository: Path, copy: Path) -> None:
    """Tracked and new files as they are now."""
    copy.mkdir(parents=True, exist_ok=True)
    for name in _listed(repository, "--cached"):
        source = repository / name
        if source.is_symlink() or source.is_file():
            copy_file(source, copy / name)
        elif (source / ".git").exists():
            copy_working_tree(source, copy / name)
    if commit := ask(repository, "rev-parse", "--verify", "HEAD"):
        _lend_history(repository, commit, copy)


def files(tree: Path) -> Iterator[Path]:
    """The tracked and new files, with those of submodules."""
    for name in _listed(tree, "--cached"):
        if (tree / name / ".git").exists():
            yield from (name / file for file in files(tree / name))
        else:
            yield Path(name)


def ignored(tree: Path) -> Iterator[Path]:
    """With those of submodules. A folder that is ignored as a whole is not entered."""
    yield from map(Path, _listed(tree, "--ignored", "--directory"))
    for name in _listed(tree, "--cached") if (tree / ".gitmodules").exists() else ():
        if (tree / name / ".git").exists():
            yield from (name / entry for entry in ignored(tree / name))


def _listed(tree: Path, *options: str) -> list[str]:
    return list(filter(None, git(tree, "ls-files", "-z", "--others", "--exclude-standard", *options).split("\0")))


def copy_file(source: Path, copy: Path) -> None:
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy(source, copy, follow_symlinks=False)
    except OSError as error:
        raise refusal(f"cannot copy {source} to {copy.parent}", error) from error


def _lend_history(repository: Path, commit: str, copy: Path) -> None:
    """Builds often ask git for their version. The copy borrows the objects, and registers nothing in the original."""
    common = repository / git(repository, "rev-parse", "--git-common-dir")
    git(
        copy,
        "init",
        "--quiet",
        "--template=",
        f"--object-format={git(repository, 'rev-parse', '--show-object-format')}",
    )
    (copy / ".git/objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
    tags = git(repository, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (copy / ".git/packed-refs").write_text(f"{tags}\n" if tags else "", errors="surrogateescape")
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", copy / ".git")
    (copy / ".git/HEAD").write_text(f"{commit}\n")
    git(copy, "read-tree", commit)

"""Questions to the user's repository. Nothing here changes it."""

import os
from pathlib import Path

from bench_ci.model.results import Revision
from bench_ci.util.errors import InputError
from bench_ci.util.git import GitError, run_git


def git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    # A hook's GIT_DIR or GIT_INDEX_FILE would aim a command meant for a copy at the user's own repository.
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    }
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        # No timeout, since checking out a large tree may take any time.
        output = run_git(folder, "--no-optional-locks", *arguments, env=env, timeout=None)
    except GitError as error:
        raise InputError(f"git failed in {folder}: {error}") from error
    return os.fsdecode(output).removesuffix("\n")


def ask(folder: Path, *arguments: str) -> str:
    """For questions that may have no answer."""
    try:
        return git(folder, *arguments)
    except InputError:
        return ""


def top_level(folder: Path) -> Path | None:
    found = ask(folder, "rev-parse", "--show-toplevel")
    return Path(found).resolve() if found else None


def worktrees(repository: Path) -> list[Path]:
    """Those that exist, the main one first."""
    lines = ask(repository, "worktree", "list", "--porcelain").split("\n")
    folders = (Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree "))
    return [folder.resolve() for folder in folders if top_level(folder) == folder.resolve()]


def working_revision(repository: Path) -> Revision:
    commit = ask(repository, "rev-parse", "--verify", "HEAD")
    return Revision(
        commit=commit,
        branch=ask(repository, "symbolic-ref", "--short", "HEAD") if commit else "",
        dirty=bool(commit and ask(repository, "status", "--porcelain", "--untracked-files=no")),
    )


def resolve(repository: Path, ref: str) -> str:
    if commit := ask(repository, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"):
        return commit
    if _shallow(repository):
        raise InputError(f"'{ref}' is not in this shallow clone; fetch it, for example with `git fetch --unshallow`")
    remote = f"; did you mean 'origin/{ref}'?" if ask(repository, "rev-parse", "--verify", f"origin/{ref}") else ""
    raise InputError(f"'{ref}' is no commit, branch or tag of {repository}{remote}")


def default_base(repository: Path, head: str) -> str:
    """Where head left the default branch."""
    default = ask(repository, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    for branch in filter(None, (default, "origin/main", "origin/master", "main", "master")):
        if commit := ask(repository, "merge-base", branch, head):
            return commit
    cause = (
        "this clone is shallow, so run `git fetch --unshallow` or"
        if _shallow(repository)
        else "there is no main branch, so"
    )
    raise InputError(f"cannot tell what to compare with: {cause} pass --base")


def _shallow(repository: Path) -> bool:
    return ask(repository, "rev-parse", "--is-shallow-repository") == "true"

"""The commit that a pull request or a merge queue is compared with."""

import os
from pathlib import Path

from bench_ci.execute.repository import ask
from bench_ci.github.event import Event
from bench_ci.util.commits import is_commit
from bench_ci.util.errors import InputError, ServiceError
from bench_ci.util.git import GitError, run_git

_DEPTHS = ("--depth=100", "--depth=2000", "--unshallow")


def fetch_base(event: Event, repository: Path) -> str:
    """The base that was really merged, which may be newer than the one that the event names."""
    head = ask(repository, "rev-parse", "--verify", "HEAD")
    if not head:
        raise InputError(
            f"{repository} is not a git checkout. Run actions/checkout first; in a container, install git before it"
        )
    # The commit's own text names its parents even where a shallow clone hides them.
    header = ask(repository, "cat-file", "commit", head).partition("\n\n")[0]
    parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
    test_merge = (
        len(parents) == 2 and head != event.head and (parents[1] == event.head or head == os.getenv("GITHUB_SHA"))
    )
    base = parents[0] if test_merge and not event.in_queue else event.base
    if not is_commit(base):
        raise InputError(f"this {event.name} event names no base commit")
    shallow = ask(repository, "rev-parse", "--is-shallow-repository") == "true"
    if not ask(repository, "cat-file", "-t", base):
        _fetch(repository, *["--depth=1"] * shallow, "origin", base)
    if test_merge or event.in_queue:
        return base
    # The author's own commit is checked out, and it lacks whatever the base branch has gained since it left.
    for depth in _DEPTHS:
        if (
            ask(repository, "merge-base", base, head)
            or ask(repository, "rev-parse", "--is-shallow-repository") != "true"
        ):
            break
        _fetch(repository, depth, "origin", base, head)
    if common := ask(repository, "merge-base", base, head):
        return common
    raise InputError(f"the checkout at {head[:12]} has no history in common with the base, {base[:12]}")


def _fetch(repository: Path, *arguments: str) -> None:
    try:
        run_git(repository, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *arguments)
    except GitError as error:
        raise ServiceError(f"cannot fetch the base commit; the job needs `contents: read`: {error}") from error

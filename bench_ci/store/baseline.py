"""Choosing the stored results that new ones are held against."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bench_ci.model.results import Results
from bench_ci.model.run_summary import RunSummary
from bench_ci.store.layout import Entry, device_tag, tag
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.store.reading import fetch_all, fetch_summaries, list_history
from bench_ci.util.commits import is_commit
from bench_ci.util.errors import InputError
from bench_ci.util.git import GitError, git_text

ANCESTORS = 90
_FULL_CLONE = "fetch more history (`git fetch --unshallow`, or `fetch-depth: 0` for actions/checkout)"


def find_baseline(url: str, results: Results, repository: Path) -> list[Results]:
    """All results, oldest first, of the nearest ancestor commit that has some on the same device.

    Empty only when there are none. Whatever keeps us from telling is an error.
    """
    with open_store(url) as objects:
        by_commit = _on_same_device(objects, results)
        unreadable = []
        for entries, is_own in _nearest_first(by_commit, results, repository) if by_commit else ():
            found, damaged = fetch_all(objects, entries)
            unreadable += damaged
            if usable := [other for other in found.values() if not is_own or _is_earlier_run(other, results)]:
                for message in unreadable:
                    logging.getLogger(__name__).warning("warning: %s", message)
                return [other for other in usable if not other.revision.dirty] or usable
    if unreadable:
        raise InputError(f"no baseline can be read: {'; '.join(unreadable)}")
    return []


def read_ancestry(url: str, results: Results, repository: Path, take: Callable[[RunSummary], object]) -> None:
    """Hands over the runs of the nearest ancestors on the same device. `find_baseline` reports what is in the way."""
    with open_store(url) as objects:
        by_commit = _on_same_device(objects, results)
        wanted: list[Entry] = []
        with suppress(InputError):
            for count, (entries, _) in enumerate(_nearest_first(by_commit, results, repository), 1):
                wanted += entries
                if count == ANCESTORS:
                    break
        for message in fetch_summaries(objects, wanted, take):
            logging.getLogger(__name__).warning("warning: %s", message)


def _on_same_device(objects: Objects, results: Results) -> dict[str, list[Entry]]:
    by_commit = defaultdict(list)
    device, run = device_tag(results.device), tag(results.id)
    for entry in list_history(objects)[0]:
        if entry.device == device and entry.run != run:
            by_commit[entry.commit].append(entry)
    return by_commit


def _is_earlier_run(other: Results, results: Results) -> bool:
    """Neither these results, under the id that an upload gave them, nor another shard or attempt of their job."""
    if other.id.startswith(f"{results.id}-"):
        return False
    if results.job.run and (other.job.repository, other.job.run) == (results.job.repository, results.job.run):
        return False
    if not results.job.run and other.shard.count > 1 and other.shard.fingerprint == results.shard.fingerprint:
        return False  # Outside CI, nothing tells this run's other shards from those of an earlier one.
    return not (other.timestamp and results.timestamp and other.timestamp >= results.timestamp)


def _nearest_first(
    stored: dict[str, list[Entry]], results: Results, repository: Path
) -> Iterator[tuple[list[Entry], bool]]:
    """The entries of each commit, and whether it is the commit of `results`."""
    commit = results.revision.commit or "HEAD"
    try:
        own, *ancestors = git_text(repository, "rev-list", "--date-order", "--end-of-options", commit, "--").split()
        shallow = git_text(repository, "rev-parse", "--is-shallow-repository") == "true"
    except GitError as error:
        raise InputError(
            f"a baseline comes from the ancestors of {commit}, and git cannot list them in {repository}: {error}; "
            f"run this in a clone that has the commit, or {_FULL_CLONE}"
        ) from error
    lengths = {len(name) for name in stored}  # imported files may abbreviate commits

    def entries_of(full: str) -> list[Entry]:
        return [entry for length in lengths if length <= len(full) for entry in stored.get(full[:length], [])]

    # Uncommitted changes come after their commit. A clean commit is judged by its own earlier runs only as a
    # last resort, or running a regression twice would clear it.
    if results.revision.dirty:
        yield entries_of(own), True
    for ancestor in _mainline_first([found for found in ancestors if entries_of(found)], own, repository):
        yield entries_of(ancestor), False
    if shallow and any(is_commit(name) and not own.startswith(name) for name in stored):
        raise InputError(f"the clone at {repository} is too shallow to tell whether there is a baseline; {_FULL_CLONE}")
    if not results.revision.dirty:
        yield entries_of(own), True


def _mainline_first(measured: list[str], commit: str, repository: Path) -> list[str]:
    """After a merge two ancestors may be equally near. The one on the branch that was merged into wins."""
    mainline = set(git_text(repository, "rev-list", "--first-parent", commit, "--").split())
    first = next((found for found in measured if found in mainline), None)
    if first is None or first == measured[0]:
        return measured
    before = measured[: measured.index(first)]
    if first not in git_text(repository, "merge-base", "--independent", first, *before).split():
        return measured
    return [first, *(found for found in measured if found != first)]

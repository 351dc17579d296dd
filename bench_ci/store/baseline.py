"""Choosing the stored results that new ones are held against."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bench_ci.model.results import Results
from bench_ci.model.run_summary import RunSummary
from bench_ci.store.layout import Entry, device_tag, tag
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.store.reading import as_summary, fetch_all, fetch_each, list_history, refuse_damage
from bench_ci.store.recent import read_newest
from bench_ci.util.commits import is_commit
from bench_ci.util.errors import BenchError, InputError
from bench_ci.util.git import GitError, git_text
from bench_ci.util.grouping import grouped

ANCESTORS = 90
_FULL_CLONE = "fetch more history (`git fetch --unshallow`, or `fetch-depth: 0` for actions/checkout)"


def find_baseline(
    url: str, judged: list[Results], repository: Path, take: Callable[[RunSummary], object] | None = None
) -> list[Results]:
    """For each device, all results of the nearest ancestor commit that has some. `take` gets those of more ancestors.

    Empty only when there are none. Whatever keeps us from telling is an error.
    """
    baseline: list[Results] = []
    ancestry: set[Entry] = set()
    damaged: list[str] = []
    with open_store(url) as objects:
        history = list_history(objects)
        for device, results in {device_tag(results.device): results for results in judged}.items():
            run = tag(results.id)
            stored = [entry for entry in history if entry.device in (device, "") and entry.run != run]
            baseline += _nearest_results(objects, stored, results, repository)
            with suppress(InputError):  # A shallow clone has a shorter history.
                for entries, _ in islice(_nearest_first(stored, results, repository), ANCESTORS if take else 0):
                    ancestry.update(entries)
        for _, summary in fetch_each(objects, ancestry, as_summary, damaged):
            assert take
            take(summary)
    for message in damaged:
        logging.getLogger(__name__).warning("warning: %s", message)
    return baseline


def read_recent(url: str, repository: Path, commits: int) -> list[Results]:
    """For each device, its results at the nearest few ancestors of HEAD, or else at the commits measured last."""
    distance: dict[str, int] = {}
    with suppress(BenchError):
        ancestors = git_text(repository, "rev-list", "--date-order", "HEAD", "--").split()
        distance = {commit: position for position, commit in enumerate(ancestors)}
    with open_store(url) as objects:
        recent, measured = [], [entry for entry in list_history(objects) if entry.commit in distance]
        for entries in grouped(measured, lambda entry: entry.device).values():
            nearest = sorted({entry.commit for entry in entries}, key=distance.__getitem__)[:commits]
            recent += [entry for entry in entries if entry.commit in nearest]
        found = list(fetch_all(objects, recent)[0].values())
    with suppress(InputError):  # Durations only balance shards, so damage stops nothing.
        found.extend(results for some in ([] if recent else read_newest(url, commits)) for results in some)
    return found


def _nearest_results(objects: Objects, stored: list[Entry], results: Results, repository: Path) -> list[Results]:
    for entries, is_own in _nearest_first(stored, results, repository):
        found, damaged = fetch_all(objects, entries)
        refuse_damage(damaged)
        if usable := [other for other in found.values() if not is_own or _is_earlier_run(other, results)]:
            return [other for other in usable if not other.revision.dirty] or usable
    return []


def _is_earlier_run(other: Results, results: Results) -> bool:
    """Neither these results, under the id that an upload gave them, nor another shard or attempt of their job."""
    if other.id.startswith(f"{results.id}-"):
        return False
    if results.job.run and (other.job.repository, other.job.run) == (results.job.repository, results.job.run):
        return False
    if not results.job.run and other.shard.count > 1 and other.shard.fingerprint == results.shard.fingerprint:
        return False  # Outside CI, nothing tells this run's other shards from those of an earlier one.
    return not (other.timestamp and results.timestamp and other.timestamp >= results.timestamp)


def _nearest_first(entries: list[Entry], results: Results, repository: Path) -> Iterator[tuple[list[Entry], bool]]:
    """The entries of each commit, and whether it is the commit of `results`."""
    if not (stored := grouped(entries, lambda entry: entry.commit)):
        return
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

"""The end of a store's history, for those who need no more of it."""

from collections import defaultdict
from pathlib import Path

from bench_ci.model.results import Results
from bench_ci.store.location import open_store
from bench_ci.store.reading import fetch_all, list_history
from bench_ci.util.errors import BenchError
from bench_ci.util.git import git_text


def read_recent(url: str, repository: Path, commits: int) -> list[Results]:
    """For each device, its results at the nearest few ancestors of HEAD. All, if git knows of none among them."""
    with open_store(url) as objects:
        entries = list_history(objects)[0]
        try:
            ancestors = git_text(repository, "rev-list", "--date-order", "HEAD", "--").split()
        except BenchError:
            ancestors = []
        distance = {commit: position for position, commit in enumerate(ancestors)}
        measured = defaultdict(set)
        for entry in entries:
            if entry.commit in distance:
                measured[entry.device].add(entry.commit)
        nearest = {device: sorted(some, key=distance.__getitem__)[:commits] for device, some in measured.items()}
        recent = [entry for entry in entries if entry.commit in nearest.get(entry.device, ())]
        return list(fetch_all(objects, recent or entries)[0].values())

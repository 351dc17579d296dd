"""Cases and runners that were taken out of their matrix, and so are not missed."""

import bisect
import itertools
from collections import defaultdict
from functools import lru_cache

import numpy as np

from bench_ci.model.command import Command
from bench_ci.model.results import LONG_AGO
from bench_ci.model.run_table import Run
from bench_ci.plan.shards import fingerprint


class Matrices:
    """What the runs of each matrix tell of it. A run narrowed by -k, or short of a shard, tells nothing."""

    def __init__(self, runs: list[Run], ids: list[str]) -> None:
        """`runs` are oldest first, and `ids` are those of the cases that they number."""
        self._runners: dict[tuple[str, ...], list[str]] = {}
        shards = defaultdict(list)
        for run in runs:
            if run.shard.runners:
                self._runners[_what(run)] = run.shard.runners
            if run.shard.matrix:
                shards[run.shard.fingerprint].append(run.outcomes["case"])
        numbers = {name: np.unique(np.concatenate(cases)).tolist() for name, cases in shards.items()}
        lists = {name: {ids[case] for case in cases} for name, cases in numbers.items()}
        whole = {name: cases for name, cases in lists.items() if fingerprint(cases) == name}
        self._whole: dict[tuple[tuple[str, ...], str], list[tuple[Run, set[str]]]] = defaultdict(list)
        for run in runs:
            if run.shard.matrix and run.shard.fingerprint in whole:
                self._whole[_what(run), run.runner].append((run, whole[run.shard.fingerprint]))

    def has_dropped(self, case: str, last: Run) -> bool:
        """`last` is the newest run that had the case. One that vanished from an unchanged matrix is missed."""
        what = _what(last)
        if not what:
            return False
        # Only the next run counts: a later edit did not remove what was already gone.
        whole = self._whole[what, last.runner]
        after = bisect.bisect_right(whole, last.time or LONG_AGO, key=lambda one: one[0].time or LONG_AGO)
        run, cases = whole[after] if after < len(whole) else (last, set())
        # A case that flags chose, as --dtype does, need never have been in the matrix.
        edited = last.shard.matrix not in ("", run.shard.matrix)
        return last.runner not in self._runners.get(what, [last.runner]) or (edited and case not in cases)


def _what(run: Run) -> tuple[str, ...]:
    """The matrices that it was given."""
    return _leading_words(next(iter(run.reruns.values()), ""))


@lru_cache
def _leading_words(rerun: str) -> tuple[str, ...]:
    command = Command.parse(rerun)
    arguments = command.arguments if command and command.name == "run" else ()
    return tuple(itertools.takewhile(lambda word: not word.startswith("-"), arguments))

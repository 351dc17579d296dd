"""What `gate --baseline` holds results against."""

from pathlib import Path

from bench_ci.gate.judge import Standards, count_tests
from bench_ci.gate.selection import newest, newest_commit
from bench_ci.history.accepted import read_accepted
from bench_ci.history.past import pasts
from bench_ci.history.timelines import in_order, timelines
from bench_ci.model.results import Results, measured_at
from bench_ci.model.run_summary import RunSummary, summary_of
from bench_ci.model.run_table import RunTable
from bench_ci.stats.change_points import LEARNING
from bench_ci.store.baseline import ANCESTORS, find_baseline
from bench_ci.store.location import is_store
from bench_ci.store.recent import read_newest
from bench_ci.store.sources import load_sources
from bench_ci.util.commits import is_commit
from bench_ci.util.grouping import grouped


def add_baseline(standards: Standards, source: str, counted: list[Results]) -> None:
    """The nearest earlier results, and for each series that has enough of them, its history."""
    everything, run_table = _judged(counted), RunTable()

    def take(summary: RunSummary) -> None:
        if not any(_belongs_with(summary, results) for results in everything):
            run_table.add(summary)

    # Git cannot order commits that an imported file has named in a way of its own.
    in_git = all(is_commit(one.revision.commit.lower()) or not one.revision.commit for one in everything)
    if is_store(source) and in_git:
        standards.baseline = find_baseline(source, everything, Path.cwd(), take)
    elif is_store(source):
        for earlier in read_newest(source, ANCESTORS, lambda old: _precedes(old, everything)):
            standards.baseline = newest_commit([*earlier, *standards.baseline])
            for results in earlier:
                take(summary_of(results))
    else:
        standards.baseline = load_sources([source])
        for results in standards.baseline:
            take(summary_of(results))
    _add_pasts(standards, run_table, everything)


def _judged(counted: list[Results]) -> list[Results]:
    """Oldest first, and without what later runs supersede, which a folder keeps and which is part of the history."""
    by_run = grouped((slot for slots in newest(counted).values() for slot in slots), lambda slot: id(slot.results))
    narrowed = (
        slots[0].results.model_copy(update={"cases": [slot.record for slot in slots if slot.record]})
        for slots in by_run.values()
    )
    return sorted(narrowed, key=measured_at)


def _belongs_with(old: RunSummary, new: Results) -> bool:
    """Whether it is the run being judged, another part of it or a later one, none of which may count as a night."""
    if old["id"].startswith(new.id):
        return True
    same_job = bool(new.job.run) and old["job"].run == new.job.run
    later = bool(old["timestamp"] and new.timestamp and old["timestamp"] >= new.timestamp)
    return old["revision"].commit == new.revision.commit and (same_job or later)


def _precedes(old: Results, everything: list[Results]) -> bool:
    return all(
        old.revision.commit != new.revision.commit
        and not (old.timestamp and new.timestamp and old.timestamp > new.timestamp)
        for new in everything
        if new.device == old.device
    )


def _add_pasts(standards: Standards, run_table: RunTable, everything: list[Results]) -> None:
    if len(run_table.runs.items) < LEARNING:
        return
    earlier = in_order(run_table)
    clean = [number for number in earlier if not run_table.runs.items[number].revision.dirty] or earlier
    # Not as imported rows, which would join an earlier run of the same commit.
    last = [run_table.add(summary_of(one) | {"imported_from": ""}) for one in everything]
    tests = count_tests(record for one in everything for record in one.cases)
    proposed = any(one.job.proposes or one.comparison or one.revision.dirty for one in everything)
    accepted = read_accepted()
    for timeline in timelines(run_table, clean + last, last=frozenset(last)):
        judged = [one for one in everything if one.device.id == timeline.device.id]
        if runners := {one.shard.runner for one in judged if timeline.runner in ("", one.shard.runner)}:
            found = pasts(timeline, standards.threshold, tests, proposed, accepted)
            standards.pasts |= {(timeline.device.id, runner): found for runner in runners}

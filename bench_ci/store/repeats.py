"""A file that is uploaded again, perhaps sorted or with more rows, holds measurements that the store already has."""

from collections import Counter
from datetime import datetime, timedelta, timezone
from itertools import chain

from bench_ci.model.results import LONG_AGO, Job, Results, measured_at
from bench_ci.model.results_file import dump_results
from bench_ci.store.attribution import ONE_JOB
from bench_ci.store.layout import ANSWERS, DATES, INSIDE, RUNS, Entry, checksum, entry_for, parse_keys, time_key
from bench_ci.store.location import open_store
from bench_ci.store.objects import Objects
from bench_ci.store.reading import as_results, fetch_all, fetch_each
from bench_ci.util.errors import ServiceError
from bench_ci.util.grouping import grouped

Runs = dict[Entry, Results]


def dated(objects: Objects, results: Results) -> Results:
    """Results without a time get that of their first upload, and so stay the same object on a second."""
    if results.timestamp:
        return results
    key = _date_key(results)
    objects.create(key, datetime.now(timezone.utc).isoformat().encode())
    try:
        first = Results.model_validate({"timestamp": objects.read(key) or b""}).timestamp
        return results.model_copy(update={"timestamp": first})
    except ValueError as error:
        raise ServiceError(f"{objects.address(key)} is damaged; delete it") from error


def copy_dates_and_answers(source: str, url: str) -> None:
    """Or the copy would not know a file without times again, nor which changes were confirmed."""
    with open_store(source) as old, open_store(url) as new:
        old.prefetch(keys := [*old.keys(DATES), *old.keys(ANSWERS)])
        kept = {key: old.read(key) or b"" for key in keys}
        new.publish(lambda: [new.create(key, data) for key, data in kept.items()])


def _date_key(results: Results) -> str:
    return f"{DATES}{checksum(dump_results(results.model_copy(update={'timestamp': None})))}.txt"


def without_repeats(objects: Objects, runs: Runs, undated: set[str]) -> dict[Entry, tuple[Entry, Results]]:
    """For each run, the stored one that holds all its measurements, or else itself. `undated` are ids.

    Any other run that lies inside another gets a mark, which takes effect once both are in the store.
    """
    standing = {entry: (entry, results) for entry, results in runs.items()}

    def look_in(entries: list[Entry]) -> None:
        listed = {one.checksum: one for one in parse_keys(objects.keys(entries[0].folder))}
        # An earlier release may have given the same bytes another name.
        standing.update({entry: (listed.get(entry.checksum, entry), runs[entry]) for entry in entries})
        ours = dict(standing[entry] for entry in entries if runs[entry].imported_from)
        by_time = grouped(ours, lambda entry: None if ours[entry].id in undated else ours[entry].timestamp)
        devices, stored = {entry.device for entry in ours}, {*listed.values(), *_under_longer_names(objects, ours)}
        others = [one for one in stored.difference(ours) if one.device in devices and not one.inside]
        for other, theirs in chain(fetch_each(objects, others, as_results, []), ours.items()):
            has_time = None not in by_time or objects.read(_date_key(theirs)) is None
            for entry in set(by_time.get(theirs.timestamp if has_time else None, [])) - {other}:
                inside, around = _holds(theirs, ours[entry], has_time), _holds(ours[entry], theirs, has_time)
                if inside and entry not in stored and other in stored:
                    standing[entry] = other, theirs
                elif (inside or around) and entry.folder == other.folder:
                    # Two writers may store equal runs at once, and must agree on which of them stays.
                    stays = around and (not inside or entry.checksum > other.checksum)
                    part, whole = (other, entry) if stays else (entry, other)
                    objects.create(f"{part.key}{INSIDE}{whole.checksum}", b"")

    objects.map(look_in, grouped(runs, lambda entry: entry.folder).values())
    return standing


def of_earlier_jobs(url: str, all_results: list[Results], job: Job) -> set[str]:
    """The ids of a growing file's older rows that another workflow run has stored already."""
    newest = max(map(measured_at, all_results), default=LONG_AGO)
    # Those over 12 hours older are given to no job anyway.
    older = [one for one in all_results if one.imported_from and timedelta() < newest - measured_at(one) <= ONE_JOB]
    if not (job.run and older):
        return set()
    runs = {entry_for(one, b""): one for one in older}
    with open_store(url, create=True) as objects:
        stored, _ = fetch_all(objects, _under_longer_names(objects, runs))
    theirs = grouped((one for one in stored.values() if one.job.run not in ("", job.run)), measured_at)
    return {one.id for one in older if any(_holds(other, one, True) for other in theirs.get(measured_at(one), ()))}


def _under_longer_names(objects: Objects, runs: Runs) -> set[Entry]:
    """The job that first uploaded a row gave it a whole commit, where the file has a short one or none."""
    times = {time_key(entry, one.timestamp).rpartition("_")[0] for entry, one in runs.items() if len(entry.commit) < 40}
    months = {time[: time.rindex("/") + 1] for time in times}
    keys = [key.rpartition("_") for month in months for key in objects.keys(month)]
    commits = {commit for time, _, commit in keys if time in times and len(commit) >= 40}
    return {entry for commit in commits for entry in parse_keys(objects.keys(f"{RUNS}{commit}/"))}


def _holds(whole: Results, part: Results, has_time: bool) -> bool:
    """Equal numbers of two jobs are two measurements. A dated row that names no job may be any job's."""
    return (
        (whole.imported_from, whole.device) == (part.imported_from, part.device)
        and whole.revision.commit.lower().startswith(part.revision.commit.lower())
        and (whole.job == part.job or (has_time and not part.job.run and not whole.job.proposes))
        and _rows(part) <= _rows(whole)
    )


def _rows(results: Results) -> Counter[object]:
    rows: Counter[object] = Counter()
    for record in results.cases:
        name, check = record.case.id, record.accuracy.status if record.accuracy else ""
        rows.update((name, mark) for mark in (record.status, check, record.known_failure) if mark not in ("", "ok"))
        for one in record.measurements:
            rows.update((name, one.metric, one.unit, one.target, value) for value in one.rounds or [one.value])
    return rows

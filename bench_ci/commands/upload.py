"""Results into a store."""

import os
from pathlib import Path

from bench_ci.execute.provenance import current_job, with_branch
from bench_ci.model.command import Command
from bench_ci.model.results import Results, Revision
from bench_ci.model.units import counted
from bench_ci.store import writing
from bench_ci.store.attribution import attributed
from bench_ci.store.layout import distinct
from bench_ci.store.location import is_store
from bench_ci.store.reading import read_store, refuse_damage
from bench_ci.store.repeats import copy_dates_and_answers, of_earlier_jobs
from bench_ci.store.sources import load_sources
from bench_ci.store.writing import Uploaded
from bench_ci.util.errors import BenchError, InputError
from bench_ci.util.secrets import redact


def upload(sources: list[str], url: str, loaded: list[Results] | None = None) -> Uploaded:
    """`loaded` are the results to take from the sources, where the caller has read those."""
    # Once a folder is a store it is read as one, and new files beside its objects would be passed over.
    if url and any(Path(source).resolve() == Path(url).resolve() for source in sources if source):
        raise InputError(f"{redact(url)} is both a SOURCE and the store; give the store a place of its own")
    results, damaged = _load(sources) if loaded is None else (loaded, [])
    if not results:
        refuse_damage(damaged)
    try:
        if not any(map(is_store, sources)):
            job, checkout = current_job(), with_branch(Revision(commit=os.environ.get("GITHUB_SHA", "")))
            results = attributed(results, job, checkout, of_earlier_jobs(url, results, job))
        receipts = writing.upload(results, url)
        for source in filter(is_store, sources):
            copy_dates_and_answers(source, url)
    except BenchError as error:
        if not any(one.cases for one in results):
            raise type(error)(redact(f"nothing to upload: there are no cases in {', '.join(sources)}")) from error
        command = Command("upload", (*sources, "--store", url))
        advice = f"The results are still on disk. Once the cause is fixed, this finishes the upload:\n  {command}"
        raise type(error)(redact(f"{error}\n{advice}")) from error
    if damaged:
        copied = f"the copy is not whole: it has {counted(len(receipts), 'run')}, and lacks these:"
        raise InputError("\n  ".join([copied, *damaged]))
    return Uploaded(url, receipts, sum(not one.cases for one in results))


def _load(sources: list[str]) -> tuple[list[Results], list[str]]:
    """A store's earlier attempts are copied too, as they tell how many legs a job has. Names what is damaged."""
    stores = [source for source in sources if source and is_store(source)]
    results, damaged = load_sources([source for source in sources if source not in stores]), []
    for url in stores:
        sound, unread = read_store(url, distinct)
        results += sound
        damaged += unread
    return results, damaged

"""Uploads, repeats, re-runs, rebuilds and interruptions, in any order, leave each measurement exactly once."""

import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from store.samples import interrupted_after, parquet_values, run, stored_values

from bench_ci.commands.rebuild import rebuild
from bench_ci.gate.selection import newest_commit
from bench_ci.model.results import Job
from bench_ci.store.layout import MARKER
from bench_ci.store.reading import read_store
from bench_ci.store.sources import load_newest, load_sources
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError

# A log that grows by one row at a time. No two measurements in this file have the same value.
LOG = [
    f"{name},latency,{value},s,{origin}\n"
    for value, (origin, name) in enumerate(
        ((origin, name) for name in "abc" for origin in (f"{'a' * 40},2024-01-05", f"{'b' * 40},2024-01-06", ",")), 1
    )
]
states_of_the_log = st.integers(1, len(LOG)).flatmap(lambda rows: st.permutations(range(rows))).map(tuple)
jobs = st.tuples(st.integers(1, 2), st.integers(1, 2), st.integers(1, 3))
steps = st.one_of(
    st.tuples(st.just("log"), states_of_the_log), st.tuples(st.just("job"), jobs), st.just(("rebuild", ()))
)


@cache
def log(order):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        path.write_text("".join(["benchmark,metric,value,unit,commit,timestamp\n", *(LOG[row] for row in order)]))
        return load_sources([str(path)])


def value_of(night, leg, attempt):
    return 100 * night + 10 * leg + attempt


def take(step, url):
    kind, details = step
    if kind == "rebuild":
        with suppress(InputError):  # There may be no store yet.
            rebuild(url)
    elif kind == "log":
        upload(log(details), url)
    else:
        night, leg, attempt = details
        fields = {"id": str(details), "job": Job(run=str(night), attempt=attempt), "software": {"python": str(leg)}}
        upload([run(night, "a", value_of(*details), **fields)], url)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(steps, st.just(1000) | st.integers(0, 14)), min_size=2, max_size=8), st.data())
def test_each_measurement_is_there_exactly_once(plan, data):
    with tempfile.TemporaryDirectory() as url:
        broken_off = []
        for step, changes in plan:
            with interrupted_after(changes) as happened:
                take(step, url)
            broken_off += [step] * bool(happened)
            if Path(url, MARKER).exists():
                for values in (stored_values(url), parquet_values(url)):
                    assert len(values) == len(set(values)), "nothing is doubled, even for a while"
                newest = newest_commit(read_store(url)[0])
                assert {results.id for results in load_newest(url)} == {results.id for results in newest}
        for step in data.draw(st.permutations(broken_off)):
            take(step, url)

        done = sorted({step for step, _ in plan})
        rows = {row + 1 for kind, order in done if kind == "log" for row in order}
        last_attempts = {job[:2]: value_of(*job) for kind, job in done if kind == "job"}
        if expected := sorted([*rows, *last_attempts.values()]):
            assert stored_values(url) == sorted(parquet_values(url)) == expected

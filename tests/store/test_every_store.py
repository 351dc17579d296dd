"""What holds in a folder, in S3, in GCS and on a git branch alike."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from store.samples import commit, keys, parquet_values, run

from bench_ci.model.device import Device
from bench_ci.model.results import Comparison, Job, Revision, Shard
from bench_ci.model.results_file import dump_results
from bench_ci.store.baseline import find_baseline
from bench_ci.store.layout import MARKER, entry_for
from bench_ci.store.location import is_store, open_store
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError, ServiceError


def plant(url, files):
    with open_store(url, create=True) as objects:
        objects.publish(lambda: objects.map(lambda key: objects.create(key, files[key]), files))


def test_results_come_back_whole_and_oldest_first(store):
    runs = [run(night, from_a_later_release={"kept": True}) for night in range(3)]
    upload([runs[2], runs[0]], store)
    upload([runs[1]], store)
    assert is_store(store)
    assert read_store(store) == (runs, [])


def test_an_object_too_large_for_one_request_to_gcs(store):
    results = run(notes=["x" * 9 * 2**20])
    upload([results], store)
    assert read_store(store) == ([results], [])


def test_an_object_is_never_overwritten(store):
    upload([run()], store)
    plant(store, {"other/key": b"first"})
    with open_store(store) as objects:
        assert not objects.create("other/key", b"second")
        assert objects.read("other/key") == b"first"
        assert objects.read("other/absent") is None


@pytest.mark.parametrize("fields", [{}, {"timestamp": None, "imported_from": "csv"}], ids=["dated", "undated"])
def test_the_same_results_are_stored_once(store, fields):
    results = run(**fields)
    assert [receipt.created for receipt in upload([results, results], store)] == [True]
    assert [receipt.created for receipt in upload([results], store)] == [False]
    assert len(keys(store, "runs/")) == 1
    assert read_store(store)[0][0].timestamp is not None


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_rerun_supersedes_its_earlier_attempt_without_deleting_it(store, order):
    def shard(index, attempt, model):
        job = Job(repository="org/repo", run="7", name="bench", attempt=attempt)
        device = Device(kind="cpu", arch="x86_64", name=model)
        return run(value=attempt, job=job, shard=Shard(index=index, count=2, fingerprint="f"), device=device)

    other, attempts = shard(2, 1, "EPYC"), {1: shard(1, 1, "EPYC"), 2: shard(1, 2, "Xeon")}
    upload([other, attempts[order[0]]], store)
    [last] = upload([attempts[order[1]]], store)
    assert (last.superseded, len(last.supersedes)) == ((True, 0) if order[1] == 1 else (False, 1))
    assert {results.id for results in read_store(store)[0]} == {other.id, attempts[2].id}
    assert len(keys(store, "runs/")) == 3


def test_a_rerun_leaves_the_other_legs_of_a_matrix_alone(folder):
    first, second = (Job(run="7", name="bench", attempt=attempt) for attempt in (1, 2))
    arm = Device(kind="cpu", arch="arm64")
    upload([run(job=first, device=arm), run(job=first, benchmarks=["other"]), run(job=second)], folder)
    assert len(read_store(folder)[0]) == 3


def test_a_finished_run_supersedes_its_unfinished_states(store):
    states = [
        run(id="same", benchmarks="a", finished=False),
        run(id="same", benchmarks="ab", finished=False),
        run(id="same", benchmarks="ab"),
    ]
    for state in states:
        upload([state, states[0]], store)
        assert read_store(store) == ([state], [])


def test_proposed_code_is_stored_but_is_neither_history_nor_baseline(store, clone):
    merged, proposed = commit(clone), commit(clone)
    comparison = Comparison(base=Revision(), threshold=0.03, compile_threshold=0.1)
    kinds = [{"job": Job(pull_request=5)}, {"job": Job(event="merge_group")}, {"comparison": comparison}]
    history = run(0, commit=merged)
    upload([history, *(run(1, commit=proposed, **kind) for kind in kinds)], store)
    assert len(keys(store, "proposed/")) == 3
    assert read_store(store) == ([history], [])
    assert find_baseline(store, [run(2, commit=commit(clone))], clone) == [history]


def test_any_name_is_safe(store):
    names = ["../../up", "a", "a/b", "A", "x" * 400, "naïve ✓", "a=b%2F", "null", ".", "two\nlines", "con"]
    results = run(benchmarks=names, device=Device(name="../" + "é" * 300), revision=Revision(commit="../x", branch="/"))
    upload([results], store)
    assert read_store(store) == ([results], [])
    if not store.startswith("git"):
        stored = keys(store, "parquet/")
        assert len({key.lower() for key in stored}) == len(names)
        assert all(len(key.split("/")) == 4 and len(key) < 200 and key.isascii() for key in stored)


def test_a_damaged_object_is_named_and_the_rest_are_read(store):
    sound, spoilt = run(0), run(1)
    upload([sound], store)
    data = dump_results(spoilt)
    key = entry_for(spoilt, data).key
    plant(store, {key: data.replace(b'"value":1.0', b'"value":9.0'), "runs/stray.json": b"{}"})
    found, damaged = read_store(store)
    assert found == [sound]
    assert len(damaged) == 2 and f"{key} is damaged" in damaged[0] and "runs/stray.json" in damaged[1]
    with pytest.raises(ServiceError, match="reads back with another checksum"):
        upload([spoilt], store)


def test_a_store_of_a_later_layout_is_left_alone(store):
    plant(store, {MARKER: b'{"format": "bench-ci-store", "version": 3}'})
    for call in (lambda: upload([run()], store), lambda: read_store(store)):
        with pytest.raises(InputError, match="upgrade bench-ci"):
            call()


def test_sixteen_writers_at_once_lose_and_double_nothing(store):
    shared = run(99, value=99, timestamp=None)
    own = [run(night, value=night) for night in range(16)]
    start = threading.Barrier(16)

    def write(results):
        start.wait()
        return upload([results, shared], store)

    with ThreadPoolExecutor(16) as pool:
        receipts = [receipt for pair in pool.map(write, own) for receipt in pair]
    assert sum(receipt.created for receipt in receipts) == len(keys(store, "runs/")) == 17
    found, damaged = read_store(store)
    assert (found[:16], found[16].id, damaged) == (own, shared.id, [])
    if not store.startswith("git"):
        assert parquet_values(store) == [*range(16), 99]


@pytest.mark.slow
def test_more_than_a_page_of_objects(store):
    runs = [run(night) for night in range(1005)]
    upload(runs[:1], store)
    plant(store, {entry_for(results, dump_results(results)).key: dump_results(results) for results in runs[1:]})
    assert read_store(store) == (runs, [])

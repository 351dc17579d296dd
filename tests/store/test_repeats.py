"""Files that are uploaded again after they were sorted or grew, and jobs that are run again."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from store.samples import XEON, keys, parquet_values, run, stored_values

from bench_ci.commands import upload as uploading
from bench_ci.commands.gate import GateOptions, gate
from bench_ci.model.device import Device
from bench_ci.model.results import Job
from bench_ci.store.sources import load_sources
from bench_ci.store.writing import upload

A, B = "a" * 40, "b" * 40


@pytest.fixture
def read(tmp_path):
    def results(rows):
        """Each row is a value, and perhaps a commit and a time."""
        lines = [f"case{value},latency,{value},s,{commit},{time}\n" for value, commit, time in rows]
        (tmp_path / "r.csv").write_text("".join(["benchmark,metric,value,unit,commit,timestamp\n", *lines]))
        return load_sources([str(tmp_path / "r.csv")])

    return results


def assert_holds(url, values):
    assert stored_values(url) == values
    if not url.startswith("git"):
        assert sorted(parquet_values(url)) == values


@pytest.mark.parametrize("origin", [(A, "2024-01-05"), ("", "")], ids=["dated", "undated"])
def test_a_file_that_was_sorted_or_has_grown_doubles_no_row(store, read, origin):
    for values, created in [((3, 1), True), ((1, 3), False), ((1, 2, 3), True), ((3, 1), False), ((2,), False)]:
        assert [receipt.created for receipt in upload(read((value, *origin) for value in values), store)] == [created]
    assert_holds(store, [1, 2, 3])
    assert sum(key.endswith(".json") for key in keys(store, "runs/")) == 2, "nothing is deleted"


def test_writers_of_one_file_in_several_states_at_once(store, read):
    states = [
        read((value, A, "2024-01-05") for value in values) for values in [(1, 2), (1, 2, 3), (3, 2, 1), (2, 1, 3)]
    ]
    start = threading.Barrier(len(states))
    with ThreadPoolExecutor(len(states)) as pool:
        assert all(pool.map(lambda results: (start.wait(), upload(results, store)), states))
    assert_holds(store, [1, 2, 3])


def test_rows_come_back_if_the_file_that_took_their_place_is_deleted(folder, read):
    upload(read([(1, A, "")]), folder)
    [receipt] = upload(read([(1, A, ""), (2, A, "")]), folder)
    Path(receipt.address).unlink()
    assert stored_values(folder) == [1]


@pytest.mark.parametrize("other", [(B, "2024-01-05"), (A, "2024-01-06"), (A, "")], ids=["commit", "time", "undated"])
def test_equal_numbers_of_another_commit_or_time_count(folder, read, other):
    upload(read([(1, A, "2024-01-05")]), folder)
    upload(read([(1, *other), (2, *other)]), folder)
    assert_holds(folder, [1, 1, 2])


@pytest.fixture
def upload_in_job(folder, read, monkeypatch):
    def call(rows, commit, job, leg=""):
        for name, value in {"GITHUB_SHA": commit, "GITHUB_RUN_ID": job, "BENCH_CI_MATRIX_LEG": leg}.items():
            monkeypatch.setenv(name, value)
        uploading.upload(["r.csv"], folder, read(rows))

    return call


@pytest.mark.parametrize("time", ["", "2024-01-05"])
def test_equal_numbers_count_for_each_job_and_leg(upload_in_job, folder, time):
    for job, leg, values in [("1", "0", [1]), ("1", "0", [2, 1]), ("1", "1", [1]), ("2", "0", [1, 2])]:
        upload_in_job([(value, A, time) for value in values], A, job, leg)
    assert_holds(folder, [1, 1, 1, 2, 2])


@pytest.mark.parametrize("digits", [40, 7, 0])
def test_a_file_that_each_nights_job_adds_to(upload_in_job, folder, digits):
    rows = []
    for night, commit in enumerate([A, B, B, "c" * 40], 1):
        rows.append((night, commit[:digits], f"2024-01-0{night}T03:00:00Z"))
        upload_in_job(rows, commit, str(night))
    assert_holds(folder, [1, 2, 3, 4])


def gpu(name):
    return {"device": Device(kind="cuda", arch="sm_86", name=name)}


@pytest.mark.parametrize(
    ("one", "sibling"),
    [
        ({"software": {"torch": "2.9"}}, {"software": {"torch": "2.10"}}),
        (gpu("A10"), gpu("RTX 3090")),
        ({}, {"device": XEON.model_copy(update={"name": "EPYC"})}),
        ({"leg": "0"}, {"leg": "1"}),
    ],
    ids=["software", "accelerator", "processor", "leg"],
)
def test_running_one_leg_again_replaces_only_that_leg(folder, tmp_path, one, sibling):
    def leg(value, attempt, leg="", **fields):
        return run(value=value, job=Job(run="7", attempt=attempt, leg=leg), **fields)

    # The sibling comes last, so it is at first not known that there is one.
    for results in (leg(1, 1, **one), leg(3, 2, **one), leg(2, 1, **sibling)):
        upload([results], folder)
    uploading.upload([folder], str(tmp_path / "copy"))
    for url in (folder, str(tmp_path / "copy")):
        assert_holds(url, [2, 3])
    assert sorted(one.cases[0].measurements[0].value for one in gate(GateOptions([folder]))[1]) == [2, 3]


def test_legs_that_nothing_tells_apart_all_count_until_all_are_run_again(folder):
    for value, attempt, counting in [(1, 1, [1]), (3, 2, [3]), (2, 1, [1, 2, 3]), (4, 2, [3, 4])]:
        upload([run(value=value, job=Job(run="7", attempt=attempt))], folder)
        assert_holds(folder, counting)


def test_a_copy_knows_a_file_without_times_again(store, tmp_path):
    file, first = tmp_path / "rows.csv", str(tmp_path / "first")
    file.write_text("benchmark,metric,value,unit\na,latency,1,s\n")
    uploading.upload([str(file)], first)
    uploading.upload([first], store)
    file.write_text(file.read_text() + "b,latency,2,s\n")
    uploading.upload([str(file)], store)
    assert sorted(case.case.id for one in load_sources([store]) for case in one.cases) == ["a", "b"]


def test_a_file_that_two_jobs_add_to_in_one_day(upload_in_job, folder):
    rows = [(1, "", "2024-01-01T10:00:00Z"), (2, "", "2024-01-01T12:00:00Z")]
    upload_in_job(rows[:1], A, "1")
    upload_in_job(rows, B, "2")
    assert_holds(folder, [1, 2])

"""Other tools' files, uploaded by a GitHub Actions job."""

import pytest
from store.samples import commit, keys, run

from bench_ci.commands import upload as uploading
from bench_ci.store.baseline import find_baseline
from bench_ci.store.sources import load_sources

HEADER = "benchmark,metric,value,unit"


@pytest.fixture
def upload_in_job(tmp_path, folder, monkeypatch):
    def upload(text, **variables):
        path = tmp_path / "numbers.csv"
        path.write_text(text)
        push = {"SHA": "a" * 40, "RUN_ID": "1", "RUN_ATTEMPT": "1", "EVENT_NAME": "push", "REF": "refs/heads/main"}
        for name, value in (push | variables).items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        results = load_sources([str(path)])
        uploading.upload([str(path)], folder, results)
        return results[0]

    return upload


def test_equal_numbers_count_once_for_each_job(upload_in_job, folder):
    for job in ({}, {}, {"RUN_ATTEMPT": "2"}, {"RUN_ID": "2", "SHA": "b" * 40}):
        upload_in_job(f"{HEADER}\ngemv,graph_breaks,0,count\n", **job)
    stored = [(results.revision.commit[0], results.job.attempt) for results in load_sources([folder])]
    assert stored == [("a", 2), ("b", 1)]


def test_whatever_a_pull_request_uploads_is_kept_apart(upload_in_job, folder):
    pull_request = {"EVENT_NAME": "pull_request", "REF": "refs/pull/12/merge"}
    upload_in_job(f"{HEADER}\ngemv,latency,1,ms\n", **pull_request)
    upload_in_job(f"{HEADER},commit\ngemv,latency,1,ms,{'c' * 40}\n", **pull_request)
    uploading.upload(["results"], folder, [run()])
    assert (len(keys(folder, "proposed/pr-12/")), keys(folder, "runs/")) == (3, [])


def test_an_imported_history_is_not_given_the_jobs_commit(upload_in_job, folder):
    rows = f"gemv,latency,1,ms,2024-01-01,\ngemv,latency,1,ms,2024-01-05,\ngemv,latency,1,ms,2024-01-06,{'c' * 40}\n"
    upload_in_job(f"{HEADER},timestamp,commit\n{rows}")
    assert [results.revision.commit for results in load_sources([folder])] == ["", "", "c" * 40]


def test_an_uploaded_file_is_not_its_own_baseline(upload_in_job, folder, clone):
    first = upload_in_job(f"{HEADER}\ngemv,latency,1,s\n", SHA=commit(clone))
    assert find_baseline(folder, [first], clone) == []
    second = upload_in_job(f"{HEADER}\ngemv,latency,2,s\n", SHA=commit(clone), RUN_ID="2")
    assert [results.cases for results in find_baseline(folder, [second], clone)] == [first.cases]

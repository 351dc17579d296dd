import hashlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import bench_ci
from store.samples import XEON, run

from bench_ci.commands import upload as uploading
from bench_ci.model.results import Job
from bench_ci.model.results_file import write_results
from bench_ci.report.plain_text import describe_upload
from bench_ci.store.location import is_store
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError


@pytest.fixture
def source(tmp_path):
    write_results(run(), tmp_path / "my results" / "shard.json")
    return tmp_path / "my results"


def test_it_says_what_went_where(source, folder):
    done = bench_ci("upload", source, "--store", folder, "--json")
    [stored] = done.json["objects"]
    assert (done.code, stored["created"], stored["in_history"]) == (0, True, True)
    assert hashlib.sha256(Path(stored["url"]).read_bytes()).hexdigest().startswith(stored["checksum"])
    assert f"stored: 1 case on {XEON.id}" in done.err and stored["url"] in done.err


def test_it_says_what_is_not_history(folder):
    runs = [run(job=Job(pull_request=3)), run(finished=False), run(cases=[])]
    attempts = [run(job=Job(run="7", attempt=n)) for n in (1, 2)]
    said = describe_upload(uploading.upload(["results"], folder, [*runs, *attempts]))
    for remark in ("kept apart", "unfinished", "1 run with no cases", "superseded by", "supersedes 1 earlier"):
        assert said.count(remark) == 1


def test_the_command_in_a_failure_finishes_the_job(source, tmp_path):
    obstacle = tmp_path / "in the way"
    obstacle.touch()
    failed = bench_ci("upload", source, "--store", obstacle / "store")
    assert failed.code == 3 and "Not a directory" in failed.err
    obstacle.unlink()
    assert bench_ci(*shlex.split(failed.err.splitlines()[-1])[1:]).code == 0
    assert len(read_store(str(obstacle / "store"))[0]) == 1


@pytest.mark.parametrize("name", ["missing", "empty", "no-cases.json"])
def test_nothing_to_upload_is_a_failure(name, tmp_path, folder):
    (tmp_path / "empty").mkdir()
    write_results(run(cases=[]), tmp_path / "no-cases.json")
    done = bench_ci("upload", tmp_path / name, "--store", folder)
    assert done.code == 2 and name in done.err
    assert not Path(folder).exists()


@pytest.mark.parametrize("url", ["", " ", "s3://", "s3:///prefix", "s3:/bucket", "gcs://bucket", "gs://a b", "git@a:b"])
def test_a_mistyped_url_does_not_become_a_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="BUCKET/PREFIX"):
        upload([run()], url)
    assert list(tmp_path.iterdir()) == []


def test_neither_the_source_nor_a_file_can_be_the_store(source):
    for url, cause in [(f"{source}/", "both a SOURCE and the store"), (source / "shard.json", "is a file")]:
        done = bench_ci("upload", source, "--store", url)
        assert done.code == 2 and cause in done.err


def test_results_that_could_not_be_read_back_are_refused(folder):
    results = run()
    results.cases[0].measurements[0].value = float("nan")
    with pytest.raises(InputError, match=r"measurements\.0\.value"):
        upload([results], folder)
    assert not Path(folder).exists()


def test_a_store_can_be_copied_into_another(new_store, source):
    runs, original, copy = [run(0), run(1)], new_store("git"), new_store("folder")
    upload(runs, original)
    assert bench_ci("upload", original, "--store", copy).code == 0
    assert read_store(copy) == (runs, [])
    assert is_store(copy) and not is_store(str(source)) and not is_store(str(source / "shard.json"))


def test_a_folder_store_imports_no_cloud_library(source, folder):
    command = [sys.executable, "-X", "importtime", "-m", "bench_ci", "upload", source, "--store", folder]
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "pyarrow" in imported and "botocore" not in imported and "google.cloud.storage" not in imported

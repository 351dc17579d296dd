"""Uploads and reads while the service, the network or the writer fails."""

import errno
import os
import re
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from helpers import COMMAND, bench_ci
from store.proxy import CUT_REPLY, LOSE_REPLY, SWALLOW
from store.samples import commit, interrupted_after, keys, parquet_values, run
from store.servers import ENDPOINT_VARIABLES, free_port

from bench_ci.model.results import Job
from bench_ci.model.results_file import write_results
from bench_ci.store.baseline import find_baseline
from bench_ci.store.objects import Objects
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.errors import ServiceError

only_s3 = pytest.mark.parametrize("bucket", ["s3"], indirect=True)


def saved(runs, folder):
    for results in runs:
        write_results(results, folder / f"{results.id}.json")
    return folder


def is_write(request):
    return request.method in ("PUT", "POST")


def test_503s_and_lost_replies_lose_and_double_nothing(bucket, proxy):
    faults, sent = [503, LOSE_REPLY, CUT_REPLY, None], Counter()

    def three_faults_before_each_answer(request):
        same = (request.method, request.path, *re.findall(rb'"name": "(.*?)"', request.body))  # GCS names it there
        sent[same] += 1
        return faults[(sent[same] - 1) % 4]

    proxy.fault = three_faults_before_each_answer
    runs = [run(night, value=night, job=Job(run=str(night))) for night in range(4)]
    upload(runs, bucket)
    runs[0] = run(0, value=10, job=Job(run="0", attempt=2))
    upload(runs[:1], bucket)
    assert read_store(bucket) == (runs, [])
    proxy.fault = lambda request: None
    assert len(keys(bucket, "runs/")) == 5
    assert parquet_values(bucket) == [10, 1, 2, 3]


def test_retries_are_bounded(bucket, proxy):
    proxy.fault = lambda request: 503
    with pytest.raises(ServiceError, match=f"503.*gave up after {Objects.tries} tries"):
        upload([run()], bucket)
    assert len(proxy.requests) == Objects.tries


def test_a_dead_endpoint_is_a_failure(bucket, monkeypatch):
    monkeypatch.setenv(ENDPOINT_VARIABLES[bucket[:2]], f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ServiceError, match=r"(?i)connect.*gave up"):
        read_store(bucket)


def test_a_wrong_bucket_is_a_failure(bucket, clone):
    wrong = f"{bucket[:5]}no-such-bucket/x"
    for call in (
        lambda: upload([run()], wrong),
        lambda: read_store(wrong),
        lambda: find_baseline(wrong, [run()], clone),
    ):
        with pytest.raises(ServiceError, match=r"no-such-bucket.*bucket does not exist"):
            call()


def test_an_empty_bucket_has_no_history_yet(bucket, clone):
    assert read_store(bucket) == ([], [])
    assert find_baseline(bucket, [run()], clone) == []


@pytest.mark.parametrize("denied", ["prefix=", "-done-"], ids=["listing", "reading"])
def test_access_denied_is_not_an_empty_history(bucket, proxy, clone, denied):
    upload([run(commit=commit(clone))], bucket)
    proxy.fault = lambda request: 403 if denied in request.path else None
    for call in (lambda: read_store(bucket), lambda: find_baseline(bucket, [run(commit=commit(clone))], clone)):
        with pytest.raises(ServiceError, match="access denied"):
            call()


def test_a_refused_write_is_not_retried(bucket, proxy):
    proxy.fault = lambda request: 403 if is_write(request) else None
    with pytest.raises(ServiceError, match=r"cannot write .*access denied"):
        upload([run()], bucket)
    assert sum(map(is_write, proxy.requests)) == 1


@only_s3
def test_a_wrong_secret_is_refused_and_not_shown(bucket, tmp_path):
    source = saved([run()], tmp_path / "results")
    done = bench_ci("upload", source, "--store", bucket, env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    assert done.code == 3 and "access denied" in done.err and "not-the-secret" not in done.err


@only_s3
def test_a_conflict_of_conditional_writes_is_retried(bucket, proxy):
    proxy.fault = lambda request: 409 if is_write(request) and request.number < 3 else None
    assert upload([run()], bucket)[0].created


@only_s3
def test_a_write_that_is_accepted_and_dropped_is_caught(bucket, proxy):
    proxy.fault = lambda request: SWALLOW if is_write(request) and "/runs/" in request.path else None
    with pytest.raises(ServiceError, match="but does not have it"):
        upload([run()], bucket)


def test_an_unreadable_folder_is_not_an_empty_history(folder, monkeypatch):
    upload([run()], folder)

    # Permissions do not stop root, as whom tests often run.
    def deny(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "scandir", deny)
    with pytest.raises(ServiceError, match="Permission denied"):
        read_store(folder)


def test_a_folder_without_hard_links_works(folder, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    results = run()
    assert [upload([results], folder)[0].created for _ in range(2)] == [True, False]
    assert read_store(folder) == ([results], [])


def test_an_upload_that_stops_at_any_step_is_finished_by_repeating_it(tmp_path):
    first, second = (run(benchmarks="ab", value=n, job=Job(run="7", attempt=n)) for n in (1, 2))

    for steps in range(6):  # its time, the run, two Parquet files to add and two to withdraw
        url = str(tmp_path / str(steps))
        upload([first], url)
        with interrupted_after(steps) as happened:
            upload([second], url)
        assert happened
        assert read_store(url) in (([first], []), ([second], []))
        upload([second], url)
        assert (read_store(url), parquet_values(url)) == (([second], []), [2, 2])


def finish_after_kill(runs, source, url):
    found, damaged = read_store(url)
    assert not damaged and all(results in runs for results in found)
    assert bench_ci("upload", source, "--store", url).code == 0
    assert read_store(url) == (runs, [])
    assert len(keys(url, "runs/")) == len(runs)


def test_a_writer_killed_while_it_talks_to_a_bucket(bucket, proxy, tmp_path):
    runs = [run(night, value=night) for night in range(30)]
    source, midway, killed = saved(runs, tmp_path / "results"), threading.Event(), threading.Event()

    def hold(request):
        if request.number >= 10:
            midway.set()
            killed.wait()

    proxy.fault = hold
    with subprocess.Popen([*COMMAND, "upload", source, "--store", bucket]) as writer:
        reached = midway.wait(60)
        writer.kill()
    killed.set()
    assert reached
    finish_after_kill(runs, source, bucket)
    assert parquet_values(bucket) == list(range(30))


def test_a_writer_killed_while_it_fills_a_folder(folder, tmp_path):
    runs = [run(night, value=night) for night in range(200)]
    source = saved(runs, tmp_path / "results")
    with subprocess.Popen([*COMMAND, "upload", source, "--store", folder]) as writer:
        while writer.poll() is None and not Path(folder, "runs").exists():
            time.sleep(0.001)
        writer.kill()
    assert writer.returncode == -9
    finish_after_kill(runs, source, folder)
    assert parquet_values(folder) == list(range(200))


def test_a_writer_killed_while_it_pushes(new_store, tmp_path):
    url, runs = new_store("git"), [run(night) for night in range(3)]
    source = saved(runs, tmp_path / "results")
    hook = tmp_path / "remote.git" / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text('#!/bin/sh\nrm "$0"\nkill -KILL 0\n')  # 0: the writer's own process group
    hook.chmod(0o755)
    command, env = [*COMMAND, "upload", source, "--store", url], os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.run(command, env=env, start_new_session=True).returncode == -9
    finish_after_kill(runs, source, url)


def test_one_more_upload_makes_the_same_requests_in_a_fuller_store(bucket, proxy):
    def requests_for(results):
        proxy.requests.clear()
        upload([results], bucket)
        return [request.method for request in proxy.requests]

    upload([run(0)], bucket)
    early = requests_for(run(1))
    upload([run(night) for night in range(2, 30)], bucket)
    assert requests_for(run(30)) == early

"""Finding the newest results, at a cost that does not grow with the history."""

from pathlib import Path

import pytest
from store.samples import git, of_version_1, run

from bench_ci.commands.baseline import add_baseline
from bench_ci.commands.gate import load_current
from bench_ci.commands.rebuild import rebuild
from bench_ci.gate.judge import Standards
from bench_ci.model.device import Device
from bench_ci.model.results import Job, Shard
from bench_ci.store.folder import Folder
from bench_ci.store.layout import MARKER, marker
from bench_ci.store.location import open_store
from bench_ci.store.reading import fetch_all, list_history
from bench_ci.store.writing import upload

ARM = Device(kind="cpu", arch="arm64")


@pytest.fixture
def runs_read(monkeypatch):
    keys, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key: keys.extend([key] * ("-done-" in key)) or read(self, key))
    return keys


def test_each_device_has_the_commit_that_it_measured_last(store):
    shards = [run(night, commit="a" * 40, shard=Shard(index=index, count=2)) for index, night in [(1, 30), (2, 400)]]
    arm = run(31, device=ARM)
    upload([shards[1], arm, run(500, job=Job(pull_request=1))], store)
    upload([run(399), run(0, device=ARM), shards[0]], store)
    assert load_current([store]) == [shards[0], arm, shards[1]]


def test_a_device_that_a_rerun_replaced_goes_back_to_its_commit_before(folder):
    other = Device(kind="cpu", arch="x86_64", name="EPYC")
    before, rerun = run(0), run(1, job=Job(run="7", attempt=2), device=other)
    upload([before, run(1, job=Job(run="7")), rerun], folder)
    assert load_current([folder]) == [before, rerun]


def test_a_longer_history_takes_no_more_requests(bucket, proxy):
    def requests():
        proxy.requests.clear()
        assert load_current([bucket]) == [newest]
        return len(proxy.requests), sum("-done-" in request.path for request in proxy.requests)

    newest = run(0)
    upload([newest], bucket)
    assert requests() == (6, 1)
    upload([run(-night, commit=f"{night:040x}") for night in range(1, 400, 40)], bucket)
    assert requests() == (6, 1)


def test_a_git_store_fetches_only_the_files_that_are_read(new_store):
    url = new_store("git")
    upload([run(night) for night in range(9)], url)
    with open_store(url) as objects:
        assert len(fetch_all(objects, list_history(objects)[:2])[0]) == 2
        kinds = git(objects.scratch, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").split()
    assert kinds.count("blob") == 3, "those two and the marker"


def test_a_store_of_version_1_is_read_whole_until_a_rebuild_indexes_it(folder, runs_read):
    runs = [run(night, device=device) for night, device in enumerate([ARM, ARM, Device(kind="cuda")])]
    upload(runs[:2], folder)
    of_version_1(folder)
    upload(runs[2:], folder)
    assert load_current([folder]) == runs[1:]
    Path(folder, MARKER).unlink()
    upload(runs[2:], folder)
    assert Path(folder, MARKER).read_bytes() == marker(1), "0.1.0 may still write to it"
    rebuild(folder)
    runs_read.clear()
    assert (load_current([folder]), len(runs_read), Path(folder, MARKER).read_bytes()) == (runs[1:], 2, marker(2))


def test_a_rebuild_upgrades_every_kind_of_store(store):
    with open_store(store, create=True) as objects:
        objects.publish(lambda: objects.create(MARKER, marker(1)))
    [receipt] = upload([run()], store)
    assert rebuild(store)[::2] == (1, [])
    with open_store(store) as objects:
        assert objects.version == 2
    assert load_current([store]) == [receipt.results]


def test_a_baseline_of_commits_that_git_does_not_know_reads_only_the_last_ones(folder, runs_read, monkeypatch):
    monkeypatch.setattr("bench_ci.commands.baseline.ANCESTORS", 3)
    *earlier, judged = (run(night, commit=f"v{night}") for night in range(8))
    upload([*earlier, judged, run(8, commit="v7")], folder)
    runs_read.clear()
    add_baseline(standards := Standards([]), folder, [judged])
    assert (standards.baseline, len(runs_read)) == (earlier[-1:], 2 + 3)

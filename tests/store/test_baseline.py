import shutil

import pytest
from store.samples import commit, git, run

from bench_ci.model.device import Device
from bench_ci.model.results import Job, Revision, Shard
from bench_ci.store.baseline import find_baseline
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError


def test_ancestry_decides_and_not_the_order_of_uploads(folder, clone):
    older, nearest = commit(clone, "older"), commit(clone, "nearest")
    git(clone, "switch", "-c", "elsewhere")
    cousin = commit(clone, "cousin")
    git(clone, "switch", "main")
    on_arm, head, later = commit(clone), commit(clone), commit(clone)
    shards = [run(index, commit=nearest, shard=Shard(index=index, count=2)) for index in (1, 2)]
    arm = run(6, commit=on_arm, device=Device(kind="cpu", arch="arm64"))
    judged = run(7, commit=head)
    upload([*shards, run(5, commit=older), run(5, commit=cousin), arm, judged, run(8, commit=later)], folder)
    assert find_baseline(folder, [judged], clone) == shards


def test_another_processor_is_no_baseline(folder, clone):
    upload([run(commit=commit(clone), device=Device(kind="cpu", arch="x86_64", name="EPYC"))], folder)
    assert find_baseline(folder, [run(commit=commit(clone))], clone) == []


def test_a_run_is_not_judged_by_itself_or_its_own_job(folder, clone):
    head = commit(clone)
    shards = [run(index, commit=head, job=Job(run="7"), shard=Shard(index=index, count=2)) for index in (1, 2)]
    upload(shards, folder)
    assert find_baseline(folder, [shards[1]], clone) == []
    assert find_baseline(folder, [run(3, commit=head, job=Job(run="8"))], clone) == shards


def test_shards_run_by_hand_do_not_judge_each_other(folder, clone):
    parent, edited = run(commit=commit(clone)), Revision(commit=commit(clone), dirty=True)
    shards = [run(index, revision=edited, shard=Shard(index=index, count=2, fingerprint="f")) for index in (1, 2)]
    upload([parent, *shards], folder)
    assert find_baseline(folder, [shards[1]], clone) == [parent]


def test_running_a_regression_twice_does_not_clear_it(folder, clone):
    good = run(0, commit=commit(clone))
    slow = run(1, commit=commit(clone), value=2)
    upload([good, slow], folder)
    assert find_baseline(folder, [run(2, commit=slow.revision.commit)], clone) == [good]


def test_uncommitted_changes_are_judged_by_their_clean_commit(folder, clone):
    parent, head = commit(clone), commit(clone)
    clean, edited = run(1, commit=head), Revision(commit=head, dirty=True)
    upload([run(0, commit=parent), clean, run(2, revision=edited)], folder)
    assert find_baseline(folder, [run(3, revision=edited)], clone) == [clean]


def test_a_merge_is_judged_by_the_branch_that_it_went_into(folder, clone, monkeypatch):
    def commit_on(day):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2024-01-0{day}T00:00:00Z")
        return commit(clone, f"day {day}")

    root, main = run(commit=commit_on(1)), run(commit=commit_on(2))
    git(clone, "switch", "-c", "feature", root.revision.commit)
    feature = run(commit=commit_on(3))
    git(clone, "switch", "main")
    git(clone, "merge", "--no-ff", "-m", "merge", "feature")
    merge = run(commit=git(clone, "rev-parse", "HEAD"))
    upload([root, feature], folder)
    assert find_baseline(folder, [merge], clone) == [feature]
    upload([main], folder)
    assert find_baseline(folder, [merge], clone) == [main]


def test_foreign_results_may_abbreviate_their_commit_or_give_none(folder, clone):
    abbreviated = run(commit=commit(clone)[:8].upper())
    commit(clone)
    upload([abbreviated], folder)
    assert find_baseline(folder, [run(commit="")], clone) == [abbreviated]


def test_a_clone_too_shallow_to_tell_is_an_error(folder, clone, tmp_path):
    first, second, head = commit(clone), commit(clone), commit(clone)
    git(tmp_path, "clone", "--depth=2", f"file://{clone}", "shallow")
    upload([run(commit=first)], folder)
    with pytest.raises(InputError, match=r"too shallow.*fetch-depth: 0"):
        find_baseline(folder, [run(commit=head)], tmp_path / "shallow")
    within_reach = run(commit=second)
    upload([within_reach], folder)
    assert find_baseline(folder, [run(commit=head)], tmp_path / "shallow") == [within_reach]


def test_an_unknown_commit_and_a_missing_store_are_errors(folder, clone):
    upload([run(commit=commit(clone))], folder)
    with pytest.raises(InputError, match="git cannot list them"):
        find_baseline(folder, [run(commit="f" * 40)], clone)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="there is no store at"):
        find_baseline(folder, [run()], clone)


def test_only_the_baseline_is_downloaded(bucket, proxy, clone):
    *history, judged = (run(night, commit=commit(clone)) for night in range(6))
    upload(history, bucket)
    proxy.requests.clear()
    assert find_baseline(bucket, [judged], clone) == history[-1:]
    assert sum("-done-" in request.path for request in proxy.requests) == 1

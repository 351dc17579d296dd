"""From a real nightly run to the guilty commit, without GitHub."""

import pytest
from helpers import PRELUDE, bench_ci, commit_all, git, write

BENCHMARK = """
import kernels

@benchmark
def square():
    return Workload(kernels.square, args=(torch.randn(96, 96),))
"""
KERNELS = "def square(x):\n    return [x @ x for _ in range(%d)][0]\n"


@pytest.mark.slow
def test_a_slowdown_is_confirmed_and_bisected_after_its_first_night_and_recovers(tmp_path):
    repository, store = tmp_path / "repository", tmp_path / "store"
    what = ["b.py", "--threads", 1, "--store", store]

    def run(command, *flags):
        return bench_ci(command, *flags, cwd=repository, hurried=True)

    def nightly(*repeats):
        commits = []
        for number, count in enumerate(repeats):
            write(repository / "kernels.py", KERNELS % count + f"# {number}\n")
            commits.append(commit_all(repository))
        assert run("run", *what, "--rounds", 1, "--out", tmp_path / "results").code == 0
        return commits

    write(repository / "b.py", PRELUDE + BENCHMARK)
    write(repository / ".gitignore", "__pycache__/")
    nightly(1)
    culprit, _ = nightly(12, 12)
    suspected = run("history", store)
    assert suspected.code == 0 and f"bench-ci confirm b.py --threads 1 --store {store}" in suspected.out

    # A suspicion that could not be checked is no pass, and is compared again.
    hurried = run("confirm", *what, "--budget", "0.001s", "--json")
    assert hurried.code == 1 and "square" in hurried.row(verdict="missing")["case"]
    git(tmp_path, "clone", "--depth=1", repository.as_uri(), "shallow")
    refused = bench_ci("confirm", *what, cwd=tmp_path / "shallow")
    assert refused.code == 1 and "could not run" in refused.out

    assert run("confirm", *what, "--threshold", "100%").code == 1
    done = run("history", store, "--json")
    assert done.code == 1 and f"bisected to {culprit[:10]}" in done.row(verdict="regressed", metric="latency")["reason"]
    assert "comparing" not in run("confirm", *what, "--threshold", "100%").err

    (mended,) = nightly(1)
    done = run("confirm", *what, "--threshold", "100%", "--json")
    assert (done.code, done.json["alerts"][-1]["recovered_at"]) == (0, mended)


def test_it_needs_a_store(tmp_path):
    done = bench_ci("confirm", "b.py", "--store", tmp_path)
    assert done.code == 2 and "there is no store at" in done.err

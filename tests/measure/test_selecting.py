import pytest
from helpers import bench_ci, write_benchmarks

from bench_ci.model.case_hash import as_hashes, case_hash

TWINS = (38188, 42084)  # the ids that have these values share a hash
BENCHMARKS = "@benchmark(params={'n': %r})\ndef f(n):\n    pass\n"


@pytest.fixture
def listed(tmp_path):
    file = write_benchmarks(tmp_path / "b.py", BENCHMARKS % [1, 2, 3, *TWINS])
    return lambda *cases: bench_ci("list", file, "--device=cpu", *(f"--case={case}" for case in cases), cwd=tmp_path)


def test_hashes_and_ids_choose_together(listed):
    assert listed(as_hashes(["f[n=1]", "f[n=3]"]), f"f[n={TWINS[0]}]").out.split() == [
        "f[n=1]",
        "f[n=3]",
        f"f[n={TWINS[0]}]",
    ]


def test_a_hash_of_no_case_is_refused(listed):
    done = listed(as_hashes(["f[n=1]", "gone"]))
    assert done.code == 2 and f"no case's id has the hash @{case_hash('gone')}" in done.err


def test_a_hash_of_two_cases_is_refused(listed):
    done = listed(as_hashes([f"f[n={TWINS[0]}]"]))
    assert done.code == 2 and f"stands for both f[n={TWINS[0]}] and f[n={TWINS[1]}]" in done.err

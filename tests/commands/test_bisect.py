"""Real searches. Planted slowdowns are thirtyfold sleeps, so that a busy machine finds them too."""

import subprocess

import pytest
from forked import HURRIED_COMMAND
from helpers import bench_ci, commit_all, git, interpreter, wait_for, write, write_benchmarks

QUICK = ("--device", "cpu", "--threads", "1", "--threshold", "100%", "--out", "../out", "--json")
BENCHMARKS = """
    import library

    @benchmark(params={"name": ["slow", "wrong", "crash"]})
    def call(name): return Workload(getattr(library, name), (torch.ones(9),))
"""


def library(slow=False, wrong=False, crash=False):
    return f"""
        import os, time
        def slow(x): return time.sleep({0.03 if slow else 0.001}) or x
        def wrong(x): return x * {2 if wrong else 1}
        def crash(x): return {"os.abort()" if crash else "x"}
    """


def history(folder, libraries):
    """The benchmarks come last and are not committed, as when they are written to chase a report."""
    commits = []
    for number, text in enumerate(libraries):
        write(folder / "library.py", text)
        write(folder / "number", str(number))
        commits.append(commit_all(folder))
    write_benchmarks(folder / "b.py", BENCHMARKS)
    return commits


def bisect(tmp_path, *flags):
    return bench_ci("bisect", "b.py", *flags, *QUICK, cwd=tmp_path / "r", hurried=True)


@pytest.mark.slow
def test_a_slowdown_a_wrong_output_and_a_crash_are_each_traced_after_an_interruption(tmp_path):
    folder = tmp_path / "r"
    libraries = [library(slow=step >= 2, wrong=step >= 6, crash=step >= 7) for step in range(9)]
    libraries[4] = "this does not parse"
    commits = history(folder, libraries)
    call = ["bisect", "b.py", "--good", commits[0], *QUICK]
    with subprocess.Popen([*HURRIED_COMMAND, *call], cwd=folder, stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: list(tmp_path.glob("out/bisect-*/002-*")), seconds=600)
        first.terminate()
    (ends,) = tmp_path.glob("out/bisect-*/001-*")
    measured = ends.read_bytes()

    done = bench_ci(*call, cwd=folder, hurried=True)
    assert (first.returncode, done.code) == (130, 1)
    assert "resuming" in done.err
    assert [file.read_bytes() for file in tmp_path.glob("out/bisect-*/001-*")] == [measured]
    blamed = {row["verdict"]: row["commit"] for row in done.rows() if row["commit"]}
    assert blamed == {"regressed": commits[2], "wrong": commits[6], "error": commits[7]}
    assert f"--base {commits[1]} --head {commits[2]}" in done.row(verdict="regressed")["rerun"]
    assert any(note.startswith(f"Skipped {commits[4][:10]}") and "SyntaxError" in note for note in done.json["notes"])
    assert git(folder, "status", "--porcelain") == "?? b.py\n"


@pytest.mark.slow
def test_a_commit_that_does_not_build_beside_the_change_is_not_guessed_at(tmp_path):
    commits = history(tmp_path / "r", [library(), library(), library(wrong=True)])
    setup = ["--setup", 'test "$(cat number)" != 1']
    done = bisect(tmp_path, "-k", "wrong", "--good", commits[0], *setup)
    row = done.row(verdict="wrong")
    assert row["commit"] is None
    assert f"one of {commits[1][:10]}, {commits[2][:10]}" in row["reason"]


def test_ends_that_do_not_differ_blame_nobody(tmp_path):
    commits = history(tmp_path / "r", [library(), library(slow=True), library()])
    done = bisect(tmp_path, "-k", "slow", "--good", commits[0])
    assert done.code == 0
    assert {row["commit"] for row in done.rows()} == {None}
    assert any("nothing is blamed" in note for note in done.json["notes"])


@pytest.mark.slow
def test_a_list_of_interpreters(tmp_path):
    pythons = [
        str(interpreter(tmp_path / f"night{night}", **{"library.py": library(crash=night >= 2)})) for night in range(4)
    ]
    write_benchmarks(tmp_path / "r/b.py", BENCHMARKS)
    done = bisect(tmp_path, "-k", "crash", "--pythons", ",".join(pythons))
    assert done.row(verdict="error")["commit"] == pythons[2]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "say what to search"),
        (["--good", "HEAD"], "are the same commit"),
        (["--good", "HEAD", "--bad", "HEAD~"], "good must be an ancestor of bad"),
        (["--good", "nowhere"], "'nowhere' is no commit"),
        (["--pythons", "python3"], "at least two"),
        (["--good", "HEAD~", "--setup", "exit 7"], "failed with exit code 7"),
    ],
)
def test_bad_input(tmp_path, flags, said):
    history(tmp_path / "r", [library(), library()])
    done = bisect(tmp_path, *flags)
    assert (done.code, said in done.err) == (2, True), done.err

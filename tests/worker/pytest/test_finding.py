"""Which files go to pytest, and which cases come of them."""

import importlib.util
import io
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from helpers import bench_ci, write, write_benchmarks

from bench_ci.github.inputs import Arguments
from bench_ci.model.verdict import Report, Row
from bench_ci.plan.what import benchmark_files
from bench_ci.report.terminal import print_report

TAKES_IT = "def test_a(benchmark): ..."
WRAPPER = "import pytest\n@pytest.fixture\ndef timed(benchmark): ...\n@pytest.fixture()\ndef synced(timed): ..."


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("tests/test_a.py", TAKES_IT, True),
        ("tests/a_test.py", "class TestA:\n  async def test_a(self, *, benchmark: 'Fixture'): ...", True),
        ("tests/speed.py", "def bench_a(x,\r\n  benchmark): ...", True),
        ("tests/test_a.py", "def test_a(synced): ...", True),
        ("tests/test_a.py", "\ufeff" + TAKES_IT, True),
        ("tests/test_a.py", "def test_a(benchmark:", True),
        ("benchmarks/test_a.py", "from shared import *", True),
        ("tests/test_a.py", "def test_a(): torch.backends.cudnn.benchmark = True", False),
        ("tests/helpers.py", "def report(benchmark): ...", False),
        ("benchmarks/test_a.py", "import shared\nclass TestA(shared.Speed): ...", True),
        ("benchmarks/load_test.py", "import torch\ndef main(): ...", False),
        ("benchmarks/script.py", "benchmark(", False),
    ],
)
def test_the_files_of_a_folder(tmp_path, name, text, found):
    write(tmp_path / "conftest.py", WRAPPER)
    file = write(tmp_path / name, text)
    assert benchmark_files(tmp_path) == [file] * found


SIZES = """
    import pytest, torch
    @pytest.mark.parametrize("size", [1, 2, 3])
    def test_add(benchmark, size): benchmark(torch.ones, size)
    @pytest.mark.skipif(True, reason="no GPU")
    def test_gpu(benchmark): ...
"""
MATRIX = """
    benchmarks:
      - what: benchmarks
        pytest_args: -k 'not 3' --ignore benchmarks/test_ignored.py
        axes: {backend: [eager, inductor], threads: 1}
        exclude: [{benchmark: "benchmarks/test_b.py::test_add[1]"}, {benchmark: "*::test_gpu"}]
      - {what: benchmarks/test_b.py, pytest_args: [-k, 3 or gpu]}
"""


def test_a_matrix_mixes_tests_with_benchmarks(tmp_path):
    write(tmp_path / "benchmarks/test_a.py", SIZES)
    write(tmp_path / "benchmarks/test_b.py", SIZES)
    write(tmp_path / "benchmarks/test_ignored.py", "import absent")
    write_benchmarks(tmp_path / "benchmarks/own.py", "@benchmark\ndef own(): ...")
    arguments = ("--device", "cpu", "--pytest-args=--deselect benchmarks/test_a.py::test_add[2]")
    listed = bench_ci("list", write(tmp_path / "matrix.yaml", MATRIX), *arguments, cwd=tmp_path)
    assert listed.out.splitlines() == [
        "own[threads=1]",
        "own[backend=inductor,threads=1]",
        "benchmarks/test_a.py::test_add[1][threads=1]",
        "benchmarks/test_b.py::test_add[2][threads=1]",
        "benchmarks/test_b.py::test_add[3]",
        "benchmarks/test_b.py::test_gpu  (skipped: no GPU)",
    ], listed.err


def test_the_action_passes_the_arguments_on():
    assert Arguments.parse("--pytest-args='-m gpu --strict' --rounds 2").rest == ["--pytest-args=-m gpu --strict"]


def test_an_argument_that_pytest_refuses(tmp_path):
    write(tmp_path / "test_a.py", TAKES_IT)
    done = bench_ci("list", "test_a.py", "--device", "cpu", "--pytest-args", "--runslow", cwd=tmp_path)
    assert (done.code, "pytest refuses to run: unrecognized arguments: --runslow" in done.err) == (2, True), done.err


def test_arguments_that_cannot_be_split(tmp_path):
    done = bench_ci("list", "micro", "--pytest-args", "-k 'a", cwd=tmp_path)
    assert (done.code, "--pytest-args is split into words" in done.err) == (2, True)


def without(folder, *names):
    """An interpreter that has all of this one's packages but these."""
    venv.create(folder)
    packages = next(folder.glob("lib/*/site-packages"))
    for entry in Path(importlib.util.find_spec("torch").origin).parents[1].iterdir():
        if not entry.name.startswith(names):
            (packages / entry.name).symlink_to(entry)
    return folder / "bin/python"


def test_an_interpreter_without_pytest(tmp_path):
    python = without(tmp_path / "environment", "pytest", "_pytest")
    write(tmp_path / "test_a.py", TAKES_IT)
    done = bench_ci("list", "test_a.py", "--device", "cpu", "--python", python, cwd=tmp_path)
    assert (done.code, f"{python} has no pytest; install it there" in done.err) == (2, True), done.err


@pytest.mark.slow
def test_it_needs_none_of_the_plugins_whose_flags_it_takes(tmp_path):
    python = without(tmp_path / "environment", "pytest_", "xdist")
    write(tmp_path / "tox.ini", "[pytest]\naddopts = -nauto --benchmark-only -p no:cacheprovider --strict-config --cov")
    write(tmp_path / "test_a.py", "def test_a(benchmark): assert benchmark(int) == 0")
    done = bench_ci("run", "test_a.py", "--device", "cpu", "--python", python, "--rounds", 1, "--json", cwd=tmp_path)
    assert (done.code, done.row(metric="latency")["verdict"]) == (0, "new")


@pytest.mark.slow
def test_the_manuals_example_has_the_ids_of_pytest_benchmarks_own_results(tmp_path):
    pytest.importorskip("pytest_benchmark", reason="`make test` installs pytest-benchmark")
    page = (Path(__file__).parents[3] / "docs/guides/benchmarks.md").read_text()
    write(tmp_path / "benchmarks/test_ops.py", page.rpartition("```python\n")[2].partition("```")[0])
    flags = ("--benchmark-json=theirs.json", "--benchmark-max-time=0.01")
    subprocess.run([sys.executable, "-m", "pytest", "benchmarks", *flags], cwd=tmp_path, check=True)
    theirs = bench_ci("gate", "theirs.json", "--json", cwd=tmp_path)
    ours = bench_ci("run", "benchmarks", "--device", "cpu", "--rounds", 1, "--json", cwd=tmp_path)
    assert ours.code == 0, ours.out
    assert [row["case"] for row in ours.rows(metric="latency")] == [row["case"] for row in theirs.rows()]


def test_a_reason_that_many_unchecked_cases_share_is_printed_once():
    rows = [Row(name, name, "cpu", "accuracy", "skipped", reason="unchecked: no reference") for name in "abc"]
    print_report(Report(rows=rows), printed := io.StringIO())
    assert [line for line in printed.getvalue().splitlines() if "reference" in line] == [
        "3 cases are unchecked: no reference"
    ]

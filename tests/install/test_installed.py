import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import interpreter
from manual import ROOT, calls, commands

from bench_ci import __version__

pytestmark = pytest.mark.install
MEASURING = {"run", "compare", "list", "bisect", "doctor", "batch-size", "confirm"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_every_file_ships(installed):
    beside = {name / file for name in map(Path, ("images", "matrices")) for file in files(ROOT / name)}
    assert files(installed.package) == files(ROOT / "bench_ci") | beside
    licences = installed.package.with_name(f"bench_ci-{__version__}.dist-info") / "licenses"
    assert files(licences) == {Path("LICENSE"), Path("bench_ci/report/site/uplot/LICENSE")}


def test_the_package_finds_its_own_image_files_and_store_clients(installed):
    code = "import bench_ci.store.s3, bench_ci.store.gcs, bench_ci.execute.containers.obtaining as it; print(it.IMAGES)"
    printed = subprocess.check_output([installed.folder / "bin/python", "-I", "-c", code], text=True)
    assert Path(printed.strip()) == installed.package / "images"


def test_without_torch_the_example_of_every_command_that_does_not_measure_runs(installed):
    kept = ROOT / "tests/kept" / __version__
    for source in ("results", "store", "matrices"):
        shutil.copytree(kept / source, source)
    for source in ("results", "store"):
        shutil.copytree(kept / source, f".bench-ci/{source}")
    for path, command in commands().items():
        if path and path[0] not in MEASURING:
            (words,) = calls(installed(*path, "--help").out.partition("  Example:\n")[2].partition("\n\n")[0])
            done = installed(*("store" if "://" in word else word for word in words))
            # The kept results hold a crash and a wrong output.
            assert done.code == (command.name in ("gate", "history")), (words, done.err)
    assert all(map(Path.exists, map(Path, ("site/index.html", "results.csv", ".github/workflows/bench-pr.yml"))))


def test_without_torch_measuring_says_what_it_lacks(installed):
    done = installed("run", "micro")
    assert done.code == 2 and "torch" in done.err and "--python" in done.err and "Traceback" not in done.err


def test_the_shell_is_offered_the_shipped_matrices(installed):
    done = installed(_BENCH_CI_COMPLETE="complete_bash", COMP_WORDS="bench-ci run q", COMP_CWORD="2")
    assert done.out.split() == ["quickstart"]


def test_a_suite_and_the_quickstart_matrix_are_measured(installed, tmp_path):
    flags = ["--python", interpreter(tmp_path / "torch"), "--device", "cpu", "--rounds", 1, "--json"]
    suite = installed("run", "micro", "-k", "gather_gemv", *flags)
    assert suite.code == 0 and {row["verdict"] for row in suite.rows(metric="accuracy")} == {"pass"}
    Path("plan.json").write_text(installed("plan", "quickstart", "--json").out)
    matrix = installed("run", "quickstart", "-k", "call_overhead", "--plan", "plan.json", "--out", "out", *flags)
    for done in (matrix, installed("gate", "out", "--plan", "plan.json", "--json")):
        # Without the shipped target, this row would be `new`.
        assert done.code == 0 and done.row(metric="graph_breaks")["verdict"] == "pass"
        assert str(installed.folder) not in done.out


def test_the_action_installs_itself_from_the_lock(installed, tmp_path):
    env = os.environ | {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "outputs")}
    env["PATH"] = f"{installed.folder}/bin:{os.defpath}"
    subprocess.run([ROOT / ".github/actions/install/install.sh"], env=env, check=True)
    python = Path((tmp_path / "outputs").read_text().strip().removeprefix("python="))
    assert files(next(python.parents[1].glob("lib/*/site-packages/bench_ci"))) == files(installed.package)
    modules = "bench_ci.github.main, bench_ci.store.s3, bench_ci.store.gcs, bench_ci.store.parquet"
    subprocess.run([python, "-I", "-c", f"import {modules}, bench_ci.execute.containers.image"], check=True)
    subprocess.run([installed.folder / "bin/pip", "--python", python, "check"], check=True)

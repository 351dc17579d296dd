"""`compare` and `bisect` on pytest-benchmark tests. Planted slowdowns are thirtyfold sleeps."""

import json
from pathlib import Path

import pytest
from helpers import bench_ci, commit_all, git, write

QUICK = ("--device", "cpu", "--threads", "1", "--threshold", "100%", "--json")
LIBRARY = """
    import time
    FAST_PATH = {fast_path}
    def slowed(): time.sleep({nap})
    def changed(x): return x * {factor}
"""
CONFTEST = """
    import pytest, torch
    @pytest.fixture
    def x(): return torch.randn({size})
"""
TESTS = """
    import pytest
    from library import core

    def test_slowed(benchmark): benchmark(core.slowed)

    @pytest.mark.parametrize("function", [core.changed], ids=repr)
    def test_changed(benchmark, function, x): benchmark(function, x)

    @pytest.mark.skipif(not core.FAST_PATH, reason="no fast path")
    def test_lost(benchmark): benchmark(int)
"""
FILE = "tests/test_speed.py"


def project(folder, nap=0.001, factor=1, fast_path=True, size=9):
    write(folder / "lib/library/core.py", LIBRARY.format(nap=nap, factor=factor, fast_path=fast_path))
    write(folder / "lib/library/__init__.py", "")
    write(folder / "pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["lib"]\n')
    write(folder / "conftest.py", CONFTEST.format(size=size))
    write(folder / FILE, TESTS)
    return folder


@pytest.fixture(scope="module")
def pull_request(tmp_path_factory):
    outside = tmp_path_factory.mktemp("pytests")
    repository = project(outside / "repository")
    commit_all(repository)
    project(repository, nap=0.03, factor=2, fast_path=False, size=10)
    before = git(repository, "status", "--porcelain", "--ignored")
    # As an editable install would, this names the working tree.
    env = {"PYTHONPATH": f"{repository / 'lib'}:{Path(__file__).parents[3]}", "PYTHONDONTWRITEBYTECODE": ""}
    flags = ("--base", "main", "--out", outside / "out", *QUICK)
    done = bench_ci("compare", FILE, *flags, cwd=repository, env=env, hurried=True)
    assert git(repository, "status", "--porcelain", "--ignored") == before
    results = json.loads(next((outside / "out").glob("*.json")).read_text())
    done.cases = {case["case"]["benchmark"].removeprefix(f"{FILE}::"): case for case in results["cases"]}
    return done


@pytest.mark.xdist_group("pytests_pull_request")
class TestAPullRequest:
    def test_a_slowdown_is_regressed_and_has_nothing_to_check(self, pull_request):
        rows = {row["metric"]: row for row in pull_request.rows(benchmark=f"{FILE}::test_slowed")}
        assert (pull_request.code, rows["latency"]["verdict"]) == (1, "regressed")
        assert rows["accuracy"]["reason"] == "unchecked: the call returns and changes nothing that can be compared"

    def test_another_result_is_wrong_on_the_inputs_of_heads_conftest(self, pull_request):
        row = pull_request.row(benchmark=f"{FILE}::test_changed[<function changed>]", metric="accuracy")
        assert row["verdict"] == "wrong"
        assert row["reason"].startswith("head computes something else than base: output is off")

    def test_a_changed_fixture_is_noted_where_it_is_used(self, pull_request):
        noted = [name for name, case in pull_request.cases.items() if "another definition" in str(case["notes"])]
        assert noted == ["test_changed[<function changed>]"]

    def test_what_head_alone_skips_is_missing(self, pull_request):
        assert pull_request.row(benchmark=f"{FILE}::test_lost")["verdict"] == "missing"

    def test_each_side_imports_its_own_library(self, pull_request):
        case = pull_request.cases["test_slowed"]
        assert case["imported"] == case["pairing"]["base"]["imported"]
        assert case["imported"] == ["lib/library/__init__.py", "lib/library/core.py"]


def test_a_test_or_file_that_head_s_library_has_skipped_is_no_pass(tmp_path):
    hook = """
        import pytest, library
        def pytest_collection_modifyitems(items):
            for item in items if not library.FAST else ():
                item.add_marker(pytest.mark.skip(reason="no fast path"))
    """
    takes_it = "def test_it(benchmark): benchmark(int)"
    write(tmp_path / "r/conftest.py", hook)
    write(tmp_path / "r/test_marked.py", takes_it)
    write(tmp_path / "r/test_whole.py", f"import pytest\npytest.importorskip('fast')\n{takes_it}")
    write(tmp_path / "r/fast.py", "")
    write(tmp_path / "r/library.py", "FAST = True")
    commit_all(tmp_path / "r")
    write(tmp_path / "r/library.py", "FAST = False")
    (tmp_path / "r/fast.py").unlink()
    files = ("test_marked.py", "test_whole.py")
    done = bench_ci("compare", *files, "--out", tmp_path, *QUICK, cwd=tmp_path / "r", hurried=True)
    assert done.row(benchmark="test_marked.py::test_it")["verdict"] == "missing"
    assert "head skips the whole file" in done.row(benchmark="test_whole.py", verdict="error")["reason"]


@pytest.mark.slow
def test_bisect_searches_commits_that_are_older_than_the_tests(tmp_path):
    repository, commits = tmp_path / "repository", []
    for index, factor in enumerate((1, 1, 2, 2)):
        library = LIBRARY.format(nap=index, factor=factor, fast_path=True)
        write(repository / "lib/library/core.py", library)
        commits.append(commit_all(repository))
    project(repository, factor=2)
    arguments = ("--pytest-args", "-k changed", "--good", commits[0], "--out", tmp_path / "out")
    done = bench_ci("bisect", FILE, *arguments, *QUICK, cwd=repository, hurried=True)
    assert [row["commit"] for row in done.rows(verdict="wrong")] == [commits[2]]


@pytest.mark.slow
def test_what_a_set_up_command_built_comes_before_the_sources(tmp_path):
    write(tmp_path / "library.py", "BUILT = False")
    write(tmp_path / "test_it.py", "import library\ndef test_it(benchmark): assert benchmark(lambda: library.BUILT)")
    setup = 'for to in "$VIRTUAL_ENV"/lib/*/site-packages; do echo "BUILT = True" > "$to/library.py"; done'
    done = bench_ci("run", "test_it.py", "--setup", setup, "--rounds", 1, "--device", "cpu", "--json", cwd=tmp_path)
    assert done.code == 0, done.out

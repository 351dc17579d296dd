"""`run` on pytest-benchmark tests, under the real pytest."""

import json
import shlex
from collections import Counter

import pytest
from helpers import bench_ci, write

CONFIGURATION = """
    [pytest]
    addopts = --strict-markers --strict-config -n 2 --dist loadgroup --cov=library --cov-report xml --junitxml=r.xml
        --benchmark-disable --benchmark-skip --benchmark-autosave --benchmark-columns min,max --timeout=1 -p xdist
    filterwarnings = error
    required_plugins = pytest-benchmark
    pythonpath = lib
    log_file = tests.log
    timeout = 1
"""
CONFTEST = """
    import os, pytest

    def pytest_addoption(parser):
        parser.addoption("--width", type=int, default=1)

    def pytest_benchmark_update_json(config, benchmarks, output_json): ...

    @pytest.fixture
    def log(request):
        def add(event):
            with open(os.environ["EVENTS"], "a") as file:
                print(request.node.name, event, file=file)
        return add

    @pytest.fixture
    def timed(benchmark): return benchmark
"""
TESTS = """
    import gc, pytest, torch, library

    @pytest.fixture
    def resource(log):
        state = {"open": True}
        log("opened")
        yield state
        state["open"] = False
        log("closed")

    def test_state_is_live(benchmark, resource, log, monkeypatch, tmp_path, pytestconfig, worker_id):
        monkeypatch.setattr(library, "FACTOR", 3)
        def call(x, *, width):
            assert resource["open"] and not torch.is_grad_enabled() and not torch.compiler.is_compiling()
            assert (x.dtype, width) == (torch.float32, 7) and tmp_path.is_dir()
            return library.scale(x)
        with torch.no_grad():
            result = benchmark(call, torch.ones(2), width=pytestconfig.getoption("width"))
        log("asserted")
        assert result.tolist() == [3, 3]

    class TestLayer:
        @pytest.mark.benchmark(group="layers", min_rounds=3, disable_gc=True)
        @pytest.mark.parametrize("width", [4, pytest.param(8, marks=pytest.mark.skip("too wide"))])
        def test_backward(self, benchmark, width):
            layer = torch.nn.Linear(width, 1)
            @benchmark
            def result():
                assert not gc.isenabled()
                layer(torch.ones(width)).backward()
                return "done"
            assert result == "done" and layer.weight.grad.any()
            assert 0 < benchmark.stats["min"] <= benchmark.stats.stats.mean
            benchmark.extra_info["name"] = benchmark.name

    def test_pedantic(timed):
        made, gone = [], []
        def setup():
            assert len(made) == len(gone)
            made.append(torch.zeros(1))
            return (made[-1],), {"step": 2}
        def target(x, step):
            assert x.item() == 0
            return x.add_(step)
        def teardown(x, step):
            gone.append(x)
        assert timed.pedantic(target, setup=setup, teardown=teardown, rounds=5, warmup_rounds=2) == 2
        assert len(made) == len(gone) == 7

    def test_weave(benchmark_weave):
        benchmark_weave(library.Model.inner, lazy=True)
        assert library.Model().outer() == 5

    def test_not_a_benchmark(): assert False

    @pytest.mark.parametrize("benchmark", ["mnist"])
    def test_namesake(benchmark): assert False

    def test_never_calls(benchmark): ...

    def test_untrue(benchmark): assert benchmark(int) == 1

    def test_twice(benchmark): benchmark(int), benchmark(int)

    def test_raises(benchmark, resource): benchmark(lambda: 1 / 0)

    def test_swallows(benchmark):
        with pytest.raises(ZeroDivisionError):
            benchmark(lambda: 1 / 0)

    @pytest.fixture
    def leaky():
        yield
        raise OSError("stuck")

    def test_teardown(benchmark, leaky): benchmark(int)

    def test_no_fixture(benchmark, absent): ...

    @pytest.mark.skipif(not hasattr(library, "gpu"), reason="no GPU")
    def test_skipif(benchmark): ...

    def test_skips(benchmark): pytest.skip("not today")

    @pytest.mark.xfail(reason="a known bug")
    def test_xfail(benchmark): assert benchmark(int) == 1

    @pytest.mark.xfail(strict=True)
    def test_xpass(benchmark): benchmark(int)
"""
LIBRARY = """
    FACTOR = 2
    def scale(x): return x * FACTOR
    class Model:
        def outer(self): return self.inner(4) + 1
        def inner(self, x): return x
"""
FILE = "tests/test_speed.py"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    outside = tmp_path_factory.mktemp("pytests")
    project = outside / "project"
    write(project / "pytest.ini", CONFIGURATION)
    write(project / "conftest.py", CONFTEST)
    write(project / "lib/library.py", LIBRARY)
    write(project / FILE, TESTS)
    write(
        project / "tests/test_optional.py", "import pytest\npytest.importorskip('absent')\ndef test_a(benchmark): ..."
    )
    write(project / "tests/test_other.py", "raise SystemExit('holds no benchmark, and must not be imported')")
    before = set(project.rglob("*"))
    done = bench_ci(
        *("run", "tests", "--device", "cpu", "--rounds", 1, "--out", outside / "out", "--json"),
        *("--backend", "eager,inductor", "--dtype", "bfloat16", "--mode", "training", "--pytest-args", "--width 7"),
        "--pass-env=EVENTS",
        cwd=project,
        env={"EVENTS": str(outside / "events"), "PYTHONDONTWRITEBYTECODE": ""},
    )
    done.written = set(project.rglob("*")) - before
    done.events = Counter((outside / "events").read_text().splitlines())
    done.results = json.loads(next((outside / "out").glob("*.json")).read_text())
    return done


@pytest.mark.xdist_group("pytests_ran")
class TestARun:
    @pytest.mark.parametrize(
        "name", ["test_state_is_live", "TestLayer::test_backward[4]", "test_pedantic", "test_weave"]
    )
    def test_a_test_is_timed_under_its_node_id_and_is_unchecked(self, ran, name):
        rows = {row["metric"]: row for row in ran.rows(case=f"{FILE}::{name}")}
        assert (rows["latency"]["verdict"], rows["latency"]["value"] > 0) == ("new", True), rows
        assert rows["accuracy"]["reason"].startswith("unchecked: a pytest test has no reference")
        assert "peak_memory" in rows

    @pytest.mark.parametrize(
        ("name", "verdict", "reason"),
        [
            ("test_never_calls", "error", "takes the benchmark fixture, but never called it"),
            ("test_twice", "error", "called a second time"),
            ("test_raises", "error", "ZeroDivisionError: division by zero (test_speed.py:"),
            ("test_swallows", "error", "its call was not timed: ZeroDivisionError"),
            ("test_teardown", "error", "its teardown failed: OSError: stuck"),
            ("test_no_fixture", "error", "there is no fixture 'absent'"),
            ("test_xpass", "error", "XPASS(strict)"),
            ("TestLayer::test_backward[8]", "skipped", "too wide"),
            ("test_skipif", "skipped", "no GPU"),
            ("test_skips", "skipped", "not today"),
            ("test_xfail", "skipped", "is expected to fail: a known bug"),
        ],
    )
    def test_what_was_not_measured_says_why(self, ran, name, verdict, reason):
        row = ran.row(case=f"{FILE}::{name}")
        assert (row["verdict"], reason in row["reason"]) == (verdict, True), row

    def test_a_failed_assertion_is_wrong(self, ran):
        row = ran.row(case=f"{FILE}::test_untrue", metric="accuracy")
        assert (ran.code, row["verdict"]) == (1, "wrong")
        assert "assert 0 == 1" in row["reason"]

    def test_a_skipped_file_is_a_row(self, ran):
        row = ran.row(case="tests/test_optional.py")
        assert (row["verdict"], "absent" in row["reason"]) == ("skipped", True)

    def test_other_tests_are_left_out_and_each_runs_once(self, ran):
        assert len(ran.results["planned"]) == 17
        assert not [row for row in ran.json["rows"] if "not_a_benchmark" in row["case"] or "namesake" in row["case"]]

    def test_the_settings_that_do_not_apply_are_named(self, ran):
        assert any(note.endswith("whatever is set for: backend, dtype, mode.") for note in ran.results["notes"])

    def test_assertions_run_once_and_teardown_in_every_process(self, ran):
        assert ran.events == {
            "test_state_is_live opened": 4,
            "test_state_is_live closed": 4,
            "test_state_is_live asserted": 1,
            "test_raises opened": 1,
            "test_raises closed": 1,
        }

    def test_group_and_extra_info_are_kept(self, ran):
        (case,) = (one for one in ran.results["cases"] if one["case"]["benchmark"].endswith("backward[4]"))
        assert case["meta"] == {"group": "layers", "name": "test_backward[4]"}

    def test_nothing_is_written_into_the_project(self, ran):
        assert not ran.written

    def test_the_rerun_command_carries_the_arguments(self, ran):
        words = shlex.split(ran.results["reruns"][f"{FILE}::test_raises"])
        assert words[words.index("--pytest-args") + 1] == "--width 7"
        assert words[-2:] == ["--case", f"{FILE}::test_raises"]

"""Real comparisons. Planted slowdowns are tenfold sleeps, and no test depends on unchanged code passing in time."""

import json
import sys
from pathlib import Path

import pytest
from helpers import bench_ci, commit_all, git, interpreter, processes_mentioning, write, write_benchmarks

from bench_ci.model.verdict import FAILING

# Wide enough that a busy machine decides as soon as a quiet one.
QUICK = ("--device", "cpu", "--threads", "1", "--threshold", "100%", "--json")
LIBRARY = """
    import time, torch
    def slowed(x):
        time.sleep({nap})
        return x{extra}
    def changed(x): return x * {factor}
    def hungry(x): return x + torch.zeros({size})[0]
    def data(): return torch.ones(9) * {factor}
"""
BENCHMARKS = """
    import library

    @benchmark(params={"name": ["slowed", "changed", "hungry"]})
    def call(name): return Workload(getattr(library, name), (torch.randn(9),))

    @benchmark(compare_outputs=False)
    def opted_out(): return Workload(library.changed, (torch.randn(9),))

    @benchmark
    def other_inputs(): return Workload(torch.sin, (library.data(),))

    @benchmark
    def random(): return Workload(torch.rand_like, (torch.ones(9),))
"""


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def compare(repository, *arguments, env=None, hurried=True):
    scratch = repository.parent / "tmp"
    scratch.mkdir(exist_ok=True)
    before = snapshot(repository)
    env = {"TMPDIR": str(scratch), "XDG_CACHE_HOME": str(repository.parent / "cache")} | (env or {})
    done = bench_ci("compare", *arguments, *QUICK, cwd=repository, env=env, hurried=hurried)
    assert snapshot(repository) == before
    assert not list(scratch.glob("bench-ci-*"))
    assert not processes_mentioning(scratch)
    return done


@pytest.fixture(scope="module")
def pull_request(tmp_path_factory):
    repository = tmp_path_factory.mktemp("compare") / "repository"
    base = LIBRARY.format(nap=0.001, extra="", factor=1, size=9) + "    def old_name(x): return slowed(x)\n"
    write(repository / "library.py", base)
    old = "\n    @benchmark\n    def gone(): ...\n"
    old += "    @benchmark\n    def edited(): return Workload(torch.neg, (torch.ones(3),))\n"
    renamed = "    @benchmark\n    def renamed(): return Workload(library.{}_name, (torch.ones(3),))\n"
    mended = "    @benchmark\n    def mended(): return Workload(library.added, (torch.ones(3),))\n"
    write_benchmarks(repository / "benchmarks/b.py", BENCHMARKS + old + renamed.format("old") + mended)
    commit_all(repository)
    git(repository, "checkout", "-qb", "change")
    head = LIBRARY.format(nap=0.03, extra=".neg().neg()", factor=2, size=99_999) + "    def added(x): return x\n"
    write(repository / "library.py", head + "    def new_name(x): return slowed(x)\n")
    new = "\n    @benchmark\n    def added(): return Workload(library.added, (torch.ones(3),))\n"
    new += "    @benchmark\n    def edited(): return Workload(torch.neg, (torch.ones(4),))\n"
    write_benchmarks(repository / "benchmarks/b.py", BENCHMARKS + new + renamed.format("new") + mended)
    return repository, compare(repository, "benchmarks", env={"PYTHONPATH": str(repository)}, hurried=False)


@pytest.mark.xdist_group("pull_request")
class TestAPullRequest:
    def test_a_slowdown_is_regressed_with_its_operators(self, pull_request):
        _, done = pull_request
        row = done.row(case="call[name=slowed,threads=1]", metric="latency")
        assert (done.code, row["verdict"]) == (1, "regressed")
        assert row["low"] < row["change"] < row["high"]
        assert "`aten::neg` 0 → 2 calls, from library.py:5" in row["details"]

    def test_memory_is_compared(self, pull_request):
        assert pull_request[1].row(case="call[name=hungry,threads=1]", metric="peak_memory")["verdict"] == "regressed"

    def test_outputs_are_compared(self, pull_request):
        verdicts = {
            row["case"].replace("threads=1", ""): row["verdict"] for row in pull_request[1].rows(metric="accuracy")
        }
        assert verdicts == {
            **dict.fromkeys(("call[name=slowed,]", "call[name=hungry,]", "opted_out[]", "added[]", "edited[]"), "pass"),
            **dict.fromkeys(("random[]", "renamed[]", "mended[]"), "pass"),
            "other_inputs[]": "incomparable",
            "call[name=changed,]": "wrong",
        }

    def test_what_changed_among_the_benchmarks_is_said(self, pull_request):
        _, done = pull_request
        added, notes = done.row(benchmark="added", metric="latency"), "\n".join(done.json["notes"])
        assert (added["verdict"], added["value"] > 0) == ("new", True)
        assert "has no attribute 'added'" in added["reason"]
        assert done.row(benchmark="gone")["verdict"] == "incomparable"
        assert notes.count("has another definition") == 1
        assert "edited[threads=1] has another definition" in notes
        assert (done.json["geomeans"][0]["cases"], done.json["geomeans"][0]["left_out"]) == (7, 3)

    def test_base_runs_its_own_benchmark_where_head_s_does_not_run(self, pull_request):
        assert pull_request[1].row(benchmark="renamed", metric="latency")["verdict"] == "regressed"

    def test_a_benchmark_that_fails_on_base_is_not_new(self, pull_request):
        row = pull_request[1].row(benchmark="mended", metric="latency")
        assert (row["verdict"], "fails on base" in row["reason"]) == ("incomparable", True)

    def test_the_terminal_says_how_to_accept_and_a_wrong_output_stays(self, pull_request):
        repository, done = pull_request
        assert "If the change is deliberate, add --accept " in done.err
        flags = [f"--accept={name}" for name in ("call", "renamed", "mended", "gone", "other_inputs", "nothing")]
        again = bench_ci("gate", "cache", "--json", *flags, cwd=repository.parent)
        assert {row["verdict"] for row in again.json["rows"]} & set(FAILING) == {"wrong"}
        assert "--accept nothing found nothing to accept." in again.json["notes"]

    def test_the_gate_gives_the_same_verdict_from_the_file(self, pull_request):
        repository, done = pull_request
        assert bench_ci("gate", "cache", "--json", cwd=repository.parent).json["rows"] == done.json["rows"]


@pytest.fixture
def repository(tmp_path):
    write_benchmarks(
        tmp_path / "r/b.py", "import library\n@benchmark\ndef a(): return Workload(library.fn, (torch.ones(9),))"
    )
    return tmp_path / "r"


def library(path, factor):
    write(path, f"def fn(x): return x * {factor}")


def outputs_verdict(done):
    return done.row(metric="accuracy")["verdict"]


def test_an_editable_install_does_not_compare_head_with_head(repository):
    finder = f"""
        import importlib.util, sys
        class Finder:
            def find_spec(name, path=None, target=None):
                if name == "library":
                    return importlib.util.spec_from_file_location(name, {str(repository / "python/library.py")!r})
        sys.meta_path.append(Finder)
    """
    python = interpreter(repository.parent / "env", **{"finder.py": finder, "editable.pth": "import finder"})
    library(repository / "python/library.py", 1)
    commit_all(repository)
    library(repository / "python/library.py", 2)
    assert outputs_verdict(compare(repository, "b.py", "--python", python, "--out", "../out")) == "wrong"
    (case,) = json.loads(next((repository.parent / "out").iterdir()).read_text())["cases"]
    assert case["imported"] == case["pairing"]["base"]["imported"] == ["python/library.py"]


def test_two_interpreters_outside_git(repository):
    old, new = (
        interpreter(repository.parent / name, **{"library.py": f"fn = lambda x: x * {len(name)}"})
        for name in ("old", "newer")
    )
    done = compare(repository, "b.py", "--base-python", old, "--python", new, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert outputs_verdict(done) == "wrong"


def test_a_library_from_outside_the_checkout_is_warned_of(repository):
    python = interpreter(repository.parent / "env", **{"library.py": "fn = abs"})
    commit_all(repository)
    done = compare(repository, "b.py", "--python", python)
    assert any("imported nothing from the checkout" in note for note in done.json["notes"])


@pytest.mark.slow
def test_setup_builds_a_c_extension_for_each_side(repository):
    extension = """
        #include <Python.h>
        #include <unistd.h>
        static PyObject *nap(PyObject *self, PyObject *x) { usleep(MICROSECONDS); return Py_NewRef(x); }
        static PyMethodDef methods[] = {{"fn", nap, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "library", 0, -1, methods};
        PyMODINIT_FUNC PyInit_library(void) { return PyModule_Create(&module); }
    """
    write(
        repository / "setup.py",
        "from setuptools import *\nsetup(name='library', py_modules=[], ext_modules=[Extension('library', ['l.c'])])",
    )
    commits = []
    for microseconds in ("1000", "30000"):
        write(repository / "l.c", extension.replace("MICROSECONDS", microseconds))
        commits.append(commit_all(repository))
    write(repository / "l.c", "the working tree is not used")
    setup = "git describe --always && pip install --no-build-isolation --no-deps --no-index ."
    done = compare(repository, "b.py", "--base", commits[0], "--head", commits[1], "--setup", setup)
    assert done.row(metric="latency")["verdict"] == "regressed"
    assert not list(Path(sys.prefix).glob("lib/*/site-packages/library*"))


def test_a_submodule_is_each_side_s_own(repository):
    library(repository.parent / "inner/__init__.py", 1)
    commit_all(repository.parent / "inner")
    commit_all(repository)
    git(repository, "submodule", "add", "../inner", "library")
    commit_all(repository)
    library(repository / "library/__init__.py", 2)
    assert outputs_verdict(compare(repository, "b.py")) == "wrong"


@pytest.mark.slow
def test_a_slowdown_of_compiled_code_is_confirmed_by_recompiling(repository):
    library(repository / "library.py", 1)
    commit_all(repository)
    write(
        repository / "library.py",
        "import time, torch\ndef fn(x):\n x = x * 1\n torch.compiler.disable(time.sleep)(0.01)\n return x",
    )
    done = compare(repository, "b.py", "--backend", "aot_eager", "--compile-threshold", "900%")
    assert "confirmed after recompiling both sides" in done.row(metric="latency", verdict="regressed")["reason"]
    assert done.row(metric="graph_breaks")["verdict"] == "regressed"


@pytest.mark.parametrize(
    ("base", "head", "flags", "verdict", "said"),
    [
        ("fn = abs", "import os\nfn = lambda x: os.abort()", [], "error", "crashed with SIGABRT"),
        ("", "fn = abs", [], "incomparable", "fails on base"),
        ("fn = abs", "fn = abs", ["--budget", "0.001ms"], "missing", "no result"),
    ],
)
def test_what_was_not_compared_is_never_a_pass(repository, base, head, flags, verdict, said):
    write(repository / "library.py", base)
    commit_all(repository)
    write(repository / "library.py", head)
    done = compare(repository, "b.py", *flags)
    assert (done.code, done.json["verdict"]) == (1, "fail")
    assert said in done.row(verdict=verdict)["reason"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--base", "nowhere"], "'nowhere' is no commit, branch or tag"),
        (["--setup", "echo no compiler; exit 7"], "for base failed with exit code 7\nno compiler"),
        ([], "cannot import b.py: ModuleNotFoundError"),
    ],
)
def test_bad_input(repository, flags, said):
    commit_all(repository)
    done = compare(repository, "b.py", *flags)
    assert (done.code, done.out) == (2, "")
    assert said in done.err


def test_a_shallow_clone_without_the_base(repository):
    first = commit_all(repository)
    library(repository / "library.py", 1)
    commit_all(repository)
    git(repository.parent, "clone", "--depth=1", f"file://{repository}", "shallow")
    done = compare(repository.parent / "shallow", "b.py", "--base", first)
    assert (done.code, "shallow clone" in done.err) == (2, True)


@pytest.mark.slow
def test_the_doctor_says_what_can_be_detected(tmp_path):
    flags = ("--device", "cpu", "--threads", "1", "--budget", "10m", "--json")
    done = bench_ci("doctor", *flags, cwd=tmp_path, hurried=True)
    assert done.code == 0
    assert [row["value"] > 0 for row in done.rows(metric="detectable_change")] == [True] * 3
    assert not list(tmp_path.iterdir())


def test_an_unseeded_input_that_no_fingerprint_reaches_is_not_wrong(repository):
    write(repository / "library.py", "import os\nNOISE = int.from_bytes(os.urandom(6), 'big')\ndef fn(x): return NOISE")
    commit_all(repository)
    row = compare(repository, "b.py", "--budget", "1s").row(metric="accuracy")
    assert (row["verdict"], "on base too" in row["reason"]) == ("skipped", True)


@pytest.mark.slow
def test_a_library_s_own_compilation_is_timed(repository):
    text = """
        import time, torch
        def backend(graph, inputs):
            time.sleep({})
            return graph
        fn = torch.compile(lambda x: x + 1, backend=backend)
    """
    write(repository / "library.py", text.format(0))
    commit_all(repository)
    write(repository / "library.py", text.format(2))
    # Each fork imports the compiler, and the first round is enough.
    row = compare(repository, "b.py", "--compile-threshold", "10000%", "--budget", "5s").row(metric="compilation_time")
    assert row["value"] > 1.9
    assert row["baseline"] is not None

"""Each side runs its own code. Head multiplies by another factor, so a side that ran the other's would pass."""

import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import bench_ci, commit_all, git, interpreter, write, write_benchmarks

pytestmark = pytest.mark.slow
QUICK = ("--device", "cpu", "--threads", "1", "--json")
PROJECT = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "library"
    version = "1"
    [tool.setuptools]
    package-data = {"*" = ["*.so"]}
    packages = ["library", "acme.core", "renamed"]
    package-dir = {library = "python/library", "acme.core" = "python/acme/core", renamed = "code"}
"""
PACKAGES = ("python/library", "python/acme/core", "code")
IMPORTING = """
    import importlib
    @benchmark(params={{"name": {}}})
    def call(name): return Workload(importlib.import_module(name).fn, (torch.ones(9),))
"""


@pytest.fixture
def repository(tmp_path):
    write(tmp_path / "r/.gitignore", "__pycache__/\n*.so\n_version.py\nbuild/\n*.egg-info/\n.venv/\ndata/\n")
    return tmp_path / "r"


def importing(repository, *names):
    write_benchmarks(repository / "b.py", IMPORTING.format(list(names)))


def library(path, factor):
    write(path, f"def fn(x): return x * {factor}\n")


def compare(repository, *arguments, what="b.py", env=None):
    flags = (*QUICK, "--threshold", "100%", "--out", repository.parent / "out")
    return bench_ci("compare", what, *arguments, *flags, cwd=repository, env=env, hurried=True)


def run(repository, *arguments, env=None):
    out = repository.parent / "out"
    return bench_ci("run", *arguments, *QUICK, "--rounds", "1", "--out", out, cwd=repository, env=env)


def outcomes(done):
    """For each case in order, the error or else the verdict on its outputs."""
    found = {row["case"]: row["verdict"] for row in done.rows(metric="accuracy")}
    found |= {row["case"]: row["reason"] for row in done.rows(verdict="error")}
    return {case.partition("name=")[2].partition(",")[0] or case: said for case, said in found.items()}


def install(repository, *arguments):
    python = interpreter(repository.parent / "env")
    pip = [python, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-deps", "--no-index"]
    subprocess.run([*pip, *arguments], cwd=repository, check=True)
    return python


def compile_library(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", target], check=True)


@pytest.mark.parametrize("how", [["."], ["-e", "."], ["-e", ".", "--config-settings", "editable_mode=strict"]], ids=str)
def test_an_installed_project_is_each_side_s_own(repository, how):
    write(repository / "pyproject.toml", PROJECT)
    importing(repository, "library", "acme.core", "renamed")
    for factor in (1, 2):
        for package in PACKAGES:
            write(repository / package / "__init__.py", "from ._version import V\nfrom .ops import fn\n")
            write(repository / package / "_version.py", "V = 1")
            library(repository / package / "ops.py", factor)
        if factor == 1:
            commit_all(repository)
    python = install(repository, *how)
    if how == ["."]:
        (repository / "python/library/_version.py").unlink()  # as when only the wheel gets it
    assert outcomes(compare(repository, "--python", python)) == dict.fromkeys(
        ("library", "acme.core", "renamed"), "wrong"
    )


def test_a_package_that_head_moved_is_still_found_on_base(repository):
    write(repository / "setup.py", "from setuptools import *\nsetup(name='library', package_dir={'': 'python'})")
    importing(repository, "library")
    library(repository / "python/library/__init__.py", 1)
    commit_all(repository)
    git(repository, "mv", "python", "packages")
    write(repository / "setup.py", "from setuptools import *\nsetup(name='library', package_dir={'': 'packages'})")
    library(repository / "packages/library/__init__.py", 2)
    assert outcomes(compare(repository, "--python", install(repository, "-e", "."))) == {"library": "wrong"}


def test_a_wheel_of_a_project_that_computes_its_name(repository):
    write(repository / "setup.py", "setup(name=find_name())")
    importing(repository, "library")
    library(repository / "py/library/__init__.py", 1)
    commit_all(repository)
    library(repository / "py/library/__init__.py", 2)
    wheel(repository.parent / "wheels", "library", "1", (repository / "py/library/__init__.py").read_text())
    python = install(repository, "-f", "../wheels", "library")
    assert outcomes(compare(repository, "--python", python)) == {"library": "wrong"}


@pytest.mark.parametrize("copy", ["worktree", "clone", "installed"])
def test_run_measures_the_tree_that_it_is_in(repository, copy):
    write(repository / "setup.py", "from setuptools import *\nsetup(name='library', package_dir={'': 'python'})")
    write(repository / "python/library.py", "def fn(x): raise ValueError('the other copy')")
    importing(repository, "library")
    commit_all(repository)
    ours, flags, env = repository / ".trees/topic", [], {"PYTHONPATH": str(repository / "python")}
    if copy == "worktree":
        git(repository, "worktree", "add", "-qb", "topic", ours)
    elif copy == "clone":
        git(repository, "clone", "-q", ".", ours := repository.parent / "clone")
    else:
        ours, flags, env = repository, ["--python", install(repository, ".")], {}
    library(ours / "python/library.py", 1)
    assert outcomes(run(ours, "b.py", *flags, env=env)) == {"library": "pass"}


def test_what_is_loaded_from_another_copy_is_an_error(repository):
    loading = "import importlib.util as u, sys\ns = u.spec_from_file_location('m', {!r})\n"
    loading += "m = sys.modules['m'] = u.module_from_spec(s)\ns.loader.exec_module(m)\nfn = m.fn"
    for name in ("changed", "same"):
        library(repository / f"code/{name}.py", 1)
        write(repository / f"{name}.py", loading.format(str(repository / f"code/{name}.py")))
    write(repository / "native.py", f"import ctypes\nctypes.CDLL({str(repository / 'code/f.bin')!r})\nfn = abs")
    shared = repository.parent / "shared/f.so"
    write(repository / "shared.py", f"import ctypes\nctypes.CDLL({str(shared)!r})\nfn = abs")
    write(shared.with_name("build.ninja"), f"build f.o: compile {repository}/code/f.cpp")
    compile_library(write(repository.parent / "f.c", "int f;"), shared)
    importing(repository, "changed", "same", "native", "shared")
    write(repository / "code/f.bin", "")
    first = commit_all(repository)
    library(repository / "code/changed.py", 2)
    compile_library(repository.parent / "f.c", repository / "code/f.bin")
    found = outcomes(compare(repository, "--base", first, "--head", first))
    assert found["same"] == "pass"
    assert "leave out `build_directory`" in found["shared"]
    assert "code/changed.py was loaded, which belongs to another copy" in found["changed"]
    assert "code/f.bin was loaded, which belongs to another copy" in found["native"]


@pytest.fixture
def built(repository):
    """Its library does without the extension if it must."""
    text = """
        import ctypes, pathlib
        from ._version import V
        try:
            factor = ctypes.CDLL(str(pathlib.Path(__file__).with_name("_C.so"))).factor()
        except OSError:
            factor = 0
        def fn(x): return x * factor
    """
    write(repository / "library/__init__.py", text)
    write(repository / "library/_version.py", "V = 1")
    write(repository / "setup.py", "setup(version='1')")
    compile_library(write(repository / "csrc/f.c", "int factor() { return 1; }"), repository / "library/_C.so")
    for name in (".venv/lib/a.so", "data/b.so", "library/__pycache__/c.py"):
        write(repository / name, "")
    listing = "import glob\nassert not glob.glob('.venv') + glob.glob('data') + glob.glob('*/*/c.py')\nfn = abs"
    write(repository / "plain.py", listing)
    importing(repository, "library", "plain")
    commit_all(repository)
    return repository


def test_generated_files_are_lent_while_their_sources_are_the_same(built):
    write(built / "library/__init__.py", (built / "library/__init__.py").read_text() + "assert factor == 1\n")
    write(built / "setup.py", "setup(version='2')")
    write(built / "tests/test.cpp", "")
    assert outcomes(compare(built)) == {"library": "pass", "plain": "pass"}


def test_a_generated_file_whose_source_changed_needs_a_setup(built):
    compile_library(write(built / "csrc/f.c", "int factor() { return 2; }"), built / "library/_C.so")
    done = compare(built)
    assert (done.code, outcomes(done)["plain"]) == (1, "pass")
    for said in ("library/_C.so", "csrc/f.c changed", "--setup 'pip install --no-build-isolation --no-deps -e .'"):
        assert said in outcomes(done)["library"]
    setup = '[[ -d csrc ]] && gcc -shared csrc/f.c -o library/_C.so; cp {"$BENCH_CI_REPOSITORY",.}/library/_version.py'
    assert outcomes(compare(built, "-k", "library", "--setup", setup)) == {"library": "wrong"}


def test_bisect_does_not_blame_a_commit_for_a_generated_file(built):
    write(built / "csrc/f.c", "int factor() { return 2; }")
    bad = commit_all(built)
    git(built, "checkout", "-q", "HEAD~")
    done = bench_ci("bisect", "b.py", "-klibrary", "--good", "HEAD", "--bad", bad, "--out", "../out", *QUICK, cwd=built)
    assert (done.code, "csrc/f.c changed. Pass --setup" in done.err) == (2, True)


def test_a_failure_inside_a_pipe_fails_the_setup(built):
    done = compare(built, "--setup", "(exit 7) | cat")
    assert (done.code, "exit code 7" in done.err) == (2, True)


def wheel(folder, name, version, source, requires=()):
    folder.mkdir(exist_ok=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as file:
        info = f"{name}-{version}.dist-info"
        file.writestr(f"{name}/__init__.py", source)
        file.writestr(f"{info}/METADATA", metadata + "".join(f"Requires-Dist: {one}\n" for one in requires))
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr(f"{info}/RECORD", "".join(f"{one},,\n" for one in [*file.namelist(), f"{info}/RECORD"]))


@pytest.fixture
def pinning(repository):
    """Version 2 of each is installed. Only `dep` has a version 1, which needs a package that is not installed."""
    wheels = repository.parent / "wheels"
    wheel(wheels, "helper", "1", "fn = abs")
    wheel(wheels, "dep", "1", "from helper import fn", ["helper", "torch", "absent; extra == 'more'"])
    for name in ("dep", "gone", "linter"):
        wheel(wheels, name, "2", "def fn(x): return x * 2")
    write(repository / "requirements.txt", f"--no-index\n-f {wheels}\n-r pins/all.txt\n")
    return install(repository, "-f", wheels, "dep==2", "gone==2", "linter==2")


def test_each_side_gets_the_versions_that_it_pins(repository, pinning):
    importing(repository, "dep", "gone", "plain")
    write(repository / "plain.py", "fn = abs")
    write(repository / "pins/all.txt", "dep==1\ngone==1\nlinter==1\nabsent==1\n")
    commit_all(repository)
    write(repository / "pins/all.txt", "dep==2\ngone==2\nlinter==2\nabsent==2\n")
    before = set(pinning.parents[1].glob("lib/*/site-packages/*"))
    done = compare(repository, "--python", pinning)
    found = outcomes(done)
    assert (found["dep"], found["plain"]) == ("wrong", "pass")
    assert "not measured: the sides pin different versions of gone in pins/all.txt" in found["gone"]
    assert any("dep 1 → 2" in note for note in done.json["notes"])
    assert set(pinning.parents[1].glob("lib/*/site-packages/*")) == before


def test_the_other_version_of_torch_s_packages_is_the_same_build(repository):
    wheels = repository.parent / "wheels"
    for version in ("1+cpu", "1+cu130", "2+cpu"):
        wheel(wheels, "torchaudio", version, "fn = abs")
    importing(repository, "torchaudio")
    write(repository / "requirements.txt", f"--no-index\n-f {wheels}\ntorchaudio==1\n")
    commit_all(repository)
    write(repository / "requirements.txt", f"--no-index\n-f {wheels}\ntorchaudio==2\n")
    done = compare(repository, "--python", install(repository, "-f", wheels, "torchaudio==2"))
    assert done.code == 0 and any("torchaudio 1+cpu → 2+cpu" in note for note in done.json["notes"])


def test_bisect_finds_the_commit_that_bumped_a_pin(repository, pinning):
    write(repository / "library/__init__.py", "from ._version import V\nfrom dep import fn")
    write(repository / "library/_version.py", "V = 1")
    importing(repository, "library")
    commits = []
    for number, version in enumerate((1, 1, 2, 2)):
        write(repository / "pins/all.txt", f"dep=={version}  # {number}")
        commits.append(commit_all(repository))
    flags = ("--good", commits[0], "--python", pinning, "--threshold", "1000%", "--out", repository.parent / "out")
    done = bench_ci("bisect", "b.py", *flags, *QUICK, cwd=repository, hurried=True)
    assert done.row(verdict="wrong")["commit"] == commits[2]


LOADER = """
    import torch, library
    class Data(torch.utils.data.Dataset):
        def __len__(self): return 1
        def __getitem__(self, index): return library.fn(torch.ones(9))
    def epoch(method):
        loader = torch.utils.data.DataLoader(
            Data(), num_workers=1, multiprocessing_context=method, persistent_workers=True
        )
        list(loader)  # starting the workers draws a seed
        return lambda: torch.cat(list(loader))
"""


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("b.py", "from bench_ci import *\n    @benchmark\n    def a(): return Workload(epoch('spawn'))"),
        ("my-tests/test_a.py", "def test_a(benchmark): benchmark(epoch('forkserver'))"),
    ],
    ids=["spawn", "forkserver under pytest"],
)
def test_a_loader_s_workers_import_their_own_side(repository, file, text):
    write(repository / file, f"{LOADER}    {text}")
    write(repository / "pytest.ini", "[pytest]\naddopts = --import-mode=importlib")
    finder = "from setuptools import *\nsetup(name='library', packages=['library'], package_dir={'library': 'code'})"
    write(repository / "setup.py", finder)
    library(repository / "code/__init__.py", 1)
    commit_all(repository)
    library(repository / "code/__init__.py", 2)
    done = compare(repository, "--python", install(repository, "-e", "."), "--budget", "1s", what=file)
    assert list(outcomes(done).values()) == ["wrong"]


def test_a_subprocess_keeps_the_user_s_sitecustomize(repository):
    write(repository.parent / "site/sitecustomize.py", "import sys; sys.customized = True")
    command = [sys.executable, "-c", "import sys; sys.customized"]
    write(repository / "library.py", f"import subprocess\nsubprocess.run({command}, check=True)\nfn = abs")
    importing(repository, "library")
    assert run(repository, "b.py", env={"PYTHONPATH": str(repository.parent / "site")}).code == 0


def test_a_killed_build_does_not_hang_the_next_case(repository):
    text = """
        import os, pathlib
        lock = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "spin/lock")
        lock.parent.mkdir(exist_ok=True)
        lock.touch(exist_ok=False)
        fn = abs
    """
    write(repository / "library.py", text)
    importing(repository, "library")
    shared = repository.parent / "extensions"
    assert (run(repository, "b.py", env={"TORCH_EXTENSIONS_DIR": str(shared)}).code, shared.exists()) == (0, False)


def test_each_side_builds_its_extension_once(repository):
    text = """
        import ctypes, pathlib
        from torch.utils.cpp_extension import load
        built = load("factor", [str(pathlib.Path(__file__).with_name("f.cpp"))], is_python_module=False)
        factor = ctypes.CDLL(built).factor()
        def fn(x): return x * factor
    """
    log = repository.parent / "log"
    write(repository / "own.py", text)
    compiler = write(repository.parent / "g++", f'#!/bin/sh\necho "$@" >> {shlex.quote(str(log))}\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    importing(repository, "own")
    write(repository / "f.cpp", 'extern "C" int factor() { return 1; }')
    commit_all(repository)
    write(repository / "f.cpp", 'extern "C" int factor() { return 2; }')
    env = {"TORCH_EXTENSIONS_DIR": str(repository.parent / "extensions"), "CXX": str(compiler)}
    assert outcomes(compare(repository, env=env)) == {"own": "wrong"}
    assert [Path(word).parts[-3] for word in log.read_text().split() if word.endswith("f.cpp")] == ["base", "head"]

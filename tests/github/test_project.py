"""What `init` makes of a repository. test_install_script.py runs the scripts."""

import importlib.metadata
import textwrap
from pathlib import Path

import pytest
import yaml
from github.projects import EXTENSION, FLAT_LAYOUT, PYPROJECT, REQUIREMENTS, SRC_LAYOUT, SUITE, project
from helpers import bench_ci

from bench_ci.commands.project import survey
from bench_ci.plan.what import resolve

TORCH = f"torch=={importlib.metadata.version('torch').partition('+')[0]}"
PLAIN = textwrap.dedent(PYPROJECT)
OPTIONAL = """
[project.optional-dependencies]
docs = ["sphinx"]
test = ["pytest-mock"]
[dependency-groups]
dev = ["pytest"]
benchmark = ["timm"]
"""


@pytest.mark.parametrize(
    ("files", "last"),
    [
        ({"README": ""}, f"numpy {TORCH}"),
        (FLAT_LAYOUT, f"--editable . {TORCH}"),
        (REQUIREMENTS, "-r requirements.txt torch"),
        (SRC_LAYOUT | {"pyproject.toml": PLAIN + OPTIONAL}, f"--editable '.[test]' --group benchmark {TORCH} pytest"),
        (FLAT_LAYOUT | {"pyproject.toml": PLAIN.replace(">=2.9", ">=99")}, "--editable . torch"),
        (FLAT_LAYOUT | {"constraints.txt": "torch==2.9.0"}, "--constraint constraints.txt --editable . torch"),
        (EXTENSION | {"pyproject.toml": PLAIN.replace(">=2.9", "==2.9.0")}, "torch==2.9.0 pytest setuptools wheel"),
        ({"requirements.txt": "torch==2.9.0 --hash=sha256:00"}, "torch"),
        (
            {"benchmarks/test_a.py": SUITE, "benchmarks/requirements.txt": "", "docs/requirements.txt": ""},
            f"-r benchmarks/requirements.txt {TORCH} pytest",
        ),
    ],
)
def test_pip_installs_the_project_s_own_dependencies_and_a_pinned_torch(tmp_path, files, last):
    assert survey(project(tmp_path, files)).install[-1] == f"python -m pip install {last}"


@pytest.mark.parametrize(
    ("files", "python"),
    [
        (FLAT_LAYOUT, "3.12"),
        (FLAT_LAYOUT | {".python-version": "3.11.9\n"}, "3.11"),
        ({"pyproject.toml": PLAIN.replace(">=3.10", ">=3.13")}, "3.13"),
    ],
)
def test_the_python_is_one_that_the_project_allows(tmp_path, files, python):
    assert bench_ci("init", cwd=project(tmp_path, files)).code == 0
    workflow = yaml.safe_load((tmp_path / ".github/workflows/bench-pr.yml").read_text())
    assert workflow["jobs"]["bench"]["with"]["python-version"] == python


def test_the_suites_that_are_there_are_measured(tmp_path):
    others = ("benchmark/a/test_a.py", "tests/test_a: b.py", "third_party/benchmarks/test_a.py", "ignored/test_a.py")
    files = (
        SRC_LAYOUT | dict.fromkeys(others, SUITE) | {"tests/test_b.py": "def test_b(): ...", ".gitignore": "ignored"}
    )
    assert "bench_example" not in bench_ci("init", cwd=project(tmp_path, files)).out
    what = resolve([str(tmp_path / "matrices/bench.yaml")], None, None)
    found = [one.path.relative_to(tmp_path) for one in what.selections]
    assert found == list(map(Path, ("benchmark", "tests/perf", "tests/test_a: b.py"))) and not what.setups


def test_each_side_builds_a_project_that_compiles(tmp_path):
    bench_ci("init", cwd=project(tmp_path, EXTENSION))
    assert resolve([str(tmp_path / "matrices/bench.yaml")], None, None).setups == [
        "pip install --no-build-isolation --editable ."
    ]


@pytest.mark.parametrize("text", ["[project", "project = 1", "[project]\noptional-dependencies = 1"])
def test_a_damaged_project_file_is_named_and_nothing_is_written(tmp_path, text):
    done = bench_ci("init", cwd=project(tmp_path, {"pyproject.toml": text}))
    assert done.code == 2 and "pyproject.toml" in done.err and not (tmp_path / ".github").exists()

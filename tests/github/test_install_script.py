"""The script that `init` writes, with real pip and uv. Wheels in a folder stand for the indexes."""

import os
import subprocess
import venv

import pytest
from github import act
from github.projects import EXTENSION, FLAT_LAYOUT, REQUIREMENTS, SRC_LAYOUT, project, wheel
from github.test_project import TORCH
from helpers import bench_ci, commit_all

from bench_ci.commands.project import UV
from bench_ci.commands.scaffold import SCRIPT
from bench_ci.plan.what import resolve

pytestmark = [
    pytest.mark.act,
    pytest.mark.skipif(not os.environ.get("BENCH_CI_ACT_TIER"), reason="run .ci/act-tier, which has no network"),
]
VERSION = TORCH.partition("==")[2]


@pytest.fixture
def shell(tmp_path):
    """In a new environment, as on a runner."""
    venv.create(tmp_path / "environment", with_pip=True)
    links = [act.TOOLS / "wheels", tmp_path / "wheels"]
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = {list(map(str, links))}")
    env = {"PATH": f"{tmp_path}/environment/bin:{os.defpath}", "HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": " ".join(map(str, links)), "PIP_NO_COMPILE": "0"}
    env |= {"UV_CONFIG_FILE": f"{tmp_path}/uv.toml", "VIRTUAL_ENV": f"{tmp_path}/environment"}

    def run(command):
        done = subprocess.run(["bash", "-c", command], cwd=tmp_path / "p", env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("files", "locked", "torch"),
    [(REQUIREMENTS, False, "2.9.0"), (FLAT_LAYOUT, False, VERSION), (EXTENSION, False, VERSION)]
    + [(files, True, "2.9.0") for files in (SRC_LAYOUT, EXTENSION)],
    ids=["requirements", "flat", "extension", "uv", "uv-extension"],
)
def test_a_cpu_runner_gets_the_project_s_versions_and_no_cuda(tmp_path, shell, files, locked, torch):
    root, wheels = project(tmp_path / "p", files), tmp_path / "wheels"
    for name, version, *requires in [("torch", "2.9.0", "nvidia-cublas"), ("nvidia-cublas", "1"), ("helper", "1")]:
        wheel(wheels, name, version, *requires)
    if locked:
        shell(f"pip install {UV} && uv lock")
        commit_all(root)
    for version in ("2.9.0", VERSION, "99"):
        wheel(wheels, "torch", version, "nvidia-cublas")
        wheel(wheels, "torch", f"{version}+cpu")
    wheel(wheels, "helper", "2")
    wheel(wheels, "pytest", "9")

    assert bench_ci("init", cwd=root).code == 0
    (matrix,) = root.glob("*/*.yaml")
    setups = resolve([str(matrix)], None, None).setups
    shell(" && ".join([f"BENCH_CI_DEVICE=cpu bash {SCRIPT}", *setups, "python -c 'import kernels'"]))
    installed = shell("pip list --format freeze").split()
    assert {f"torch=={torch}+cpu", f"helper=={1 if torch == '2.9.0' else 2}"} <= set(installed)
    assert "nvidia-cublas==1" not in installed and ("pytest==9" in installed) == ("tests/perf/test_speed.py" in files)
    assert bool(list(root.glob("src/kernels/c.*.so"))) == bool(setups) == (files == EXTENSION)

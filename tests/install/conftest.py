"""bench-ci as a stranger gets it: in new environments without torch, away from the checkout."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import Finished, commit_all

ROOT = Path(__file__).parents[2]
PROJECT = (ROOT / "pyproject.toml").read_text()
OLDEST, *_, NEWEST = re.findall(r'Python :: (3\.\d+)"', PROJECT)
# PYTHONPATH may lead to the checkout. Bytecode is written as needed, which is cheaper than pip's compiling all.
ENV = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}


@dataclass
class Installed:
    folder: Path

    @property
    def package(self):
        return next(self.folder.glob("lib/*/site-packages/bench_ci"))

    def __call__(self, *words, **env):
        command = [self.folder / "bin/bench-ci", *map(str, words)]
        done = subprocess.run(command, env=ENV | env, capture_output=True, text=True)
        return Finished(done.returncode, done.stdout, done.stderr)


def call(*words):
    done = subprocess.run(words, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout


def wheel_with_lowest_dependencies(scratch):
    call(sys.executable, "-m", "build", "--outdir", scratch, ROOT)  # the sdist, and the wheel from that
    listed = re.search(r"(?s)\ndependencies = \[(.*?)\n]", PROJECT)[1]
    return [*scratch.glob("*.whl"), *(one.replace(">=", "==") for one in re.findall('"(.*?)"', listed))]


def git_url(scratch):
    """Of a copy, so that changes which are not committed yet are tested too."""
    call(sys.executable, "-m", "build", "--sdist", "--outdir", scratch, ROOT)
    (scratch / "repository").mkdir()
    call("tar", "-xzf", *scratch.glob("*.tar.gz"), "-C", scratch / "repository", "--strip-components=1")
    commit_all(scratch / "repository")
    return [f"git+{(scratch / 'repository').as_uri()}"]


WAYS = {OLDEST: wheel_with_lowest_dependencies, NEWEST: git_url}


@pytest.fixture(scope="session", params=[pytest.param(one, marks=pytest.mark.xdist_group(one)) for one in WAYS])
def installed(request, tmp_path_factory):
    pythons = os.environ.get("BENCH_CI_PYTHONS") or pytest.skip("`.ci/install-tier` fetches the Pythons")
    scratch = tmp_path_factory.mktemp("install")
    folder = scratch / "environment"
    call(Path(pythons, request.param, "bin/python"), "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--quiet", "--no-compile", *WAYS[request.param](scratch))
    return Installed(folder)

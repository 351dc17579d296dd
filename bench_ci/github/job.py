"""What each step of the actions and reusable workflows is given."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench_ci.execute.variables import is_credential
from bench_ci.execute.workspace import DEFAULT_PYTHON
from bench_ci.github.api import Api
from bench_ci.github.environment import keep_lfs_pointers
from bench_ci.github.event import Event
from bench_ci.github.inputs import Inputs
from bench_ci.github.step import Step
from bench_ci.measure.request import Request
from bench_ci.util.errors import InputError


@dataclass
class JobContext:
    step: Step
    event: Event
    inputs: Inputs
    parse_request: Callable[[list[str]], Request]
    """Reads WHAT and its flags, as the command line does."""

    @property
    def api(self) -> Api:
        return Api.of_job(self.inputs["token"])


def new_folder() -> Path:
    """Outside the workspace, which the next job on a self-hosted runner may still see."""
    return Path(tempfile.mkdtemp(prefix="bench-ci-", dir=os.environ.get("RUNNER_TEMP") or None))


def ready_to_measure(install: str) -> None:
    """Runs the `install` command, and makes the job's Python the one to measure with."""
    # It is the workflow's own command, and what it prints reaches only the log, so it keeps the runner's settings.
    env = {name: value for name, value in os.environ.items() if not is_credential(name)}
    command = ["bash", "-eo", "pipefail", "-c", install]
    if install and (code := subprocess.call(command, stdin=subprocess.DEVNULL, env=env)):
        raise InputError(f"the `install` command failed with exit code {code}")
    keep_lfs_pointers()
    os.environ[DEFAULT_PYTHON] = shutil.which("python") or shutil.which("python3") or "python"

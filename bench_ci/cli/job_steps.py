"""What the steps of the actions and reusable workflows have in common."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from bench_ci.util.errors import InputError

if TYPE_CHECKING:
    from bench_ci.github.event import Event
    from bench_ci.github.inputs import Inputs
    from bench_ci.github.step import Step


@contextlib.contextmanager
def job_step() -> "Iterator[tuple[Step, Event, Inputs]]":
    from bench_ci.github.environment import sign_in_to_s3, trust_workspace
    from bench_ci.github.event import Event
    from bench_ci.github.inputs import Inputs
    from bench_ci.github.step import running

    with running() as step:
        trust_workspace()
        inputs = Inputs()
        sign_in_to_s3(
            *(inputs[name] for name in ("s3-endpoint", "aws-region", "s3-access-key-id", "s3-secret-access-key"))
        )
        yield step, Event.current(), inputs


def new_folder() -> Path:
    """Outside the workspace, which the next job on a self-hosted runner may still see."""
    return Path(tempfile.mkdtemp(prefix="bench-ci-", dir=os.environ.get("RUNNER_TEMP") or None))


def ready_to_measure(install: str) -> None:
    """Runs the `install` command, and makes the job's Python the one to measure with."""
    from bench_ci.github.environment import keep_lfs_pointers
    from bench_ci.measure.request import DEFAULT_PYTHON

    if install and (code := subprocess.call(["bash", "-eo", "pipefail", "-c", install], stdin=subprocess.DEVNULL)):
        raise InputError(f"the `install` command failed with exit code {code}")
    keep_lfs_pointers()
    os.environ[DEFAULT_PYTHON] = shutil.which("python") or shutil.which("python3") or "python"


def call(context: typer.Context, words: list[str]) -> list[dict[str, Any]]:
    """Runs a command of ours in this very process, to which the runner sends its signals. Gives the rows."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            code = context.find_root().command.main(words, "bench-ci", standalone_mode=False)
    except Exception as error:
        # Typer's releases differ in where their usage errors come from.
        if not (said := getattr(error, "format_message", None)):
            raise
        raise InputError(f"`args`: {said()}") from error
    if code not in (0, 1):
        raise SystemExit(code)
    try:
        rows: list[dict[str, Any]] = json.loads(printed.getvalue())["rows"]
    except ValueError as error:
        raise InputError("nothing was measured with these `args`") from error
    return rows

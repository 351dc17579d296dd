"""The one place that runs a git command to its end."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bench_ci.util.errors import InputError, ServiceError
from bench_ci.util.secrets import redact

TIMEOUT_SECONDS = 300


class GitError(ServiceError):
    """Git ran and refused. The message is its own."""


def run_git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] = os.environ,
    timeout: float | None = TIMEOUT_SECONDS,
) -> bytes:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            input=stdin,
            capture_output=True,
            env={**env, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            timeout=timeout,
        )
    except OSError as error:
        raise InputError(f"cannot run git: {error.strerror}; install it") from error
    except subprocess.TimeoutExpired as error:
        raise ServiceError(f"git {arguments[0]} did not finish in {timeout} s") from error
    if done.returncode:
        lines = [line.strip() for line in done.stderr.decode(errors="replace").splitlines()]
        said = "; ".join(line for line in lines if line and not line.startswith(("hint:", "To ")))
        raise GitError(redact(said) or f"exit code {done.returncode}")
    return done.stdout


def git_text(folder: Path, *arguments: str, env: Mapping[str, str] = os.environ) -> str:
    return os.fsdecode(run_git(folder, *arguments, env=env)).strip()

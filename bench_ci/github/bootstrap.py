"""Installs this checkout into a private environment, and sets the step's output `python` to its interpreter.

The actions run this file as a script, with the job's own Python, so it uses only the standard library.
"""

import fcntl
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LOCK = CHECKOUT / ".github/actions/install/requirements.txt"
# Where the wheel would put each.
_PARTS = {"bench_ci": "bench_ci", "images": "bench_ci/images", "matrices": "bench_ci/matrices"}
# The job's settings for its own installs, which would send ours elsewhere or forbid our dependencies.
_OF_THE_JOB = {"PYTHONPATH", "PYTHONHOME"} | {
    f"PIP_{name}" for name in ("USER", "TARGET", "PREFIX", "ROOT", "CONSTRAINT", "REQUIREMENT", "NO_BINARY", "PYTHON")
}


def fingerprint() -> str:
    digest = hashlib.sha256(f"{sys.version} {sys.executable}".encode())
    sources = (path for name in _PARTS for path in (CHECKOUT / name).rglob("*"))
    for path in sorted([LOCK, *sources]):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path.relative_to(CHECKOUT)) + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def install(folder: Path) -> None:
    # Borrowing the job's pip saves installing one, and works on Debian, whose Python comes without ensurepip.
    borrowed = _pip_version() >= (22, 3)
    venv.create(folder, clear=True, symlinks=True, with_pip=not borrowed)
    python = str(folder / "bin/python")
    pip = [sys.executable, "-m", "pip", "--python", python] if borrowed else [python, "-m", "pip"]
    options = ["--quiet", "--no-compile", "--no-input", "--disable-pip-version-check", "--no-warn-script-location"]
    env = {name: value for name, value in os.environ.items() if name not in _OF_THE_JOB} | {"PIP_USER": "0"}
    # These jobs may hold a write token, so nothing runs that the lock has no hash of. A build would fetch its tools.
    locked = ["--require-hashes", "--only-binary=:all:", "--no-deps", "--requirement", str(LOCK)]
    subprocess.run([*pip, "install", *options, *locked], cwd=folder, env=env, check=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    for name, place in _PARTS.items():
        shutil.copytree(CHECKOUT / name, packages / place, ignore=shutil.ignore_patterns("__pycache__"))


def _pip_version() -> tuple[int, ...]:
    try:
        return tuple(map(int, importlib.metadata.version("pip").split(".")[:2]))
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return ()


def main() -> None:
    home = Path(os.environ.get("BENCH_CI_HOME") or os.environ.get("RUNNER_TEMP") or tempfile.gettempdir())
    folder = home.absolute() / f"bench-ci-{fingerprint()}"
    try:
        home.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "installed").exists():
                install(folder)
                (folder / "installed").touch()
    except (OSError, subprocess.CalledProcessError) as error:
        print(error)
        wheels = f"the wheels of {LOCK.relative_to(CHECKOUT)}"
        print(f"::error::bench-ci could not install itself. {sys.executable} needs pip, and an index with {wheels}.")
        sys.exit(3)
    with Path(os.environ["GITHUB_OUTPUT"]).open(
        "a", encoding=sys.getfilesystemencoding(), errors="surrogateescape"
    ) as outputs:
        outputs.write(f"python={folder / 'bin/python'}\n")


if __name__ == "__main__":
    main()

"""Temporary folders that outlive no run for long, and that tell a full disk from other failures."""

import contextlib
import fcntl
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench_ci.util.errors import DISK_FAULTS, InputError, ServiceError

_PREFIX = "bench-ci-scratch-"
_LEAST_ROOM = 2**20
# A compiler that ran out of room deletes what it had written, so some is free again.
_LITTLE_ROOM = 2**30


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """One that a kill leaves behind is removed by the next run, which finds its lock free."""
    # Locks may not reach across the machines that share a file system.
    held = f"held-on-{platform.node()}"
    root = Path(tempfile.gettempdir()).resolve()
    for abandoned in root.glob(f"{_PREFIX}*"):
        _remove_if_free(abandoned, held)
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX, dir=root, ignore_cleanup_errors=True))
            )
            lock = stack.enter_context((folder / "lock").open("wb"))
            with contextlib.suppress(OSError):  # without locks, it merely stays after a kill
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "lock").rename(folder / held)
            yield folder
        except (OSError, InputError) as error:
            require_room(root, str(error))
            raise


def _remove_if_free(folder: Path, held: str) -> None:
    with contextlib.suppress(OSError):
        if folder.lstat().st_uid == os.getuid() and (folder / held).is_file():
            with (folder / held).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)


def require_room(folder: Path, failure: str) -> None:
    """After a failure. Programs report a full disk in many ways, and none must be blamed on the code being measured."""
    cause = ""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_LEAST_ROOM))
        if "No space left on device" in failure and shutil.disk_usage(folder).free < _LITTLE_ROOM:
            cause = "No space left on device"
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno in DISK_FAULTS else ""
    if cause:
        raise ServiceError(
            f"cannot write temporary files in {tempfile.gettempdir()}: {cause}; make room, or set TMPDIR"
        )


def leave_awkward_temporary_folder() -> str:
    """Inductor puts its paths into command lines unquoted. Says what was done about that, if anything."""
    given = str(Path(tempfile.gettempdir()).resolve())
    if re.fullmatch(r"[\w./+@=-]+", given) or not os.access("/tmp", os.W_OK):
        return ""
    os.environ["TMPDIR"] = tempfile.tempdir = "/tmp"
    return f"using /tmp, since compilers cannot take all the characters in {given}"

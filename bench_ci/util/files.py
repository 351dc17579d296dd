"""Reading and writing whole files safely."""

import codecs
import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from bench_ci.util.errors import InputError, refusal


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1) if not path.is_file() or path.stat().st_size <= limit else None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if data is None or len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    return data


def decode(data: bytes, name: str) -> str:
    """UTF-8, or UTF-16 behind its byte-order mark, with plain line ends."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: this is not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, data: bytes) -> None:
    """A reader, or a kill, sees the old content or the new, never a part."""
    target = Path(os.path.realpath(path))  # a link stays a link; `resolve` raises no OSError for a loop of them
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(f"cannot write {path}", error) from error


@contextlib.contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    """Keeps other processes of ours out. Without `wait`, it raises BlockingIOError if one is in."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            if isinstance(error, BlockingIOError):  # any other is of a file system without locks
                raise
        yield
    finally:
        os.close(descriptor)

"""A file as text, and the limits on what is read. docs/reference/formats.md states them."""

import gzip
import io
import zlib
from pathlib import Path

from bench_ci.util.errors import InputError
from bench_ci.util.files import decode, read_bytes

MAX_BYTES = 256 * 2**20
MAX_CASES = 1_000_000
MAX_LINES = 1_000_000
MAX_COLUMNS = 1000
MAX_DEPTH = 100
MAX_JSON_CONTAINERS = 10_000_000


class Unrecognised(InputError):
    """The file is sound, but in none of our formats."""


class Empty(InputError):
    """What a tool leaves behind when no benchmark ran."""


class Unreadable(InputError):
    """The file cannot be decoded far enough to tell its format."""


def read_text(path: Path) -> str:
    try:
        data = read_bytes(path, MAX_BYTES)
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1) if data.startswith(b"\x1f\x8b") else data
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES // 2**20} MiB")
        text = decode(data, str(path))
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(f"{path} is a damaged gzip file: {error}") from error
    except InputError as error:
        raise Unreadable(str(error)) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Unreadable(f"{path}:{line}: this is binary data, not UTF-8 text")
    if not text.strip():
        raise Empty(f"{path} is empty")
    return text

"""Writes the dashboard: the files under site/, and the data as scripts, since a page in a file may not fetch."""

import hashlib
import json
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from bench_ci.util.errors import InputError
from bench_ci.util.files import write_atomically
from bench_ci.util.secrets import redactor

_MARK = b'<meta name="generator" content="bench-ci">'
_ASSETS = "bench-ci"


def check_folder(out: Path) -> None:
    """Somebody's own site must not lose its first page."""
    try:
        is_another_site = _MARK not in (out / "index.html").read_bytes()
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot write the dashboard to {out}: {error.strerror}") from error
    if is_another_site:
        raise InputError(f"{out / 'index.html'} is not a dashboard of ours; choose another --out, or delete that file")


def write_site(index: dict[str, Any], blocks: list[list[str]], out: Path) -> Path:
    """The page is written last, and names the others by their content, so no cache mixes two nights."""
    site = files("bench_ci.report") / "site"
    wanted = {file.name: file.read_bytes() for file in site.iterdir() if file.is_file()}
    wanted |= {f"uplot/{file.name}": file.read_bytes() for file in (site / "uplot").iterdir()}
    page = wanted.pop("index.html")
    names = []
    for number, block in enumerate(blocks):
        data = f"BLOCKS[{number}] = {json.dumps(block)};\n".encode()
        names.append(f"values-{_digest(data)}.js")
        wanted[names[-1]] = data
    hide = redactor()
    for change in index["changes"]:
        change["remarks"] = list(map(hide, change["remarks"]))
    # JSON.parse is faster than a literal, and takes a key such as __proto__ for what it is.
    text = json.dumps(index | {"blocks": names}, allow_nan=False, separators=(",", ":"))
    wanted["data.js"] = f"const BLOCKS = [], DATA = JSON.parse({json.dumps(text)});\n".encode()
    for name, data in wanted.items():
        write_atomically(out / _ASSETS / name, data)
    write_atomically(out / "index.html", page.replace(b"VERSION", _digest(b"".join(wanted.values())).encode()))
    for old in (out / _ASSETS).iterdir():
        if re.fullmatch(r"values-[0-9a-f]{12}\.js", old.name) and old.name not in wanted:
            with suppress(OSError):
                old.unlink()
    return out / "index.html"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]

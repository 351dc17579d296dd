"""The Python projects in a checkout."""

import configparser
import contextlib
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from bench_ci.util.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ASIDE = re.compile(r"(?i)_*(third.?party|3rd.?party|vendor(ed)?|extern(al)?|docs?|examples?|tutorials?|fixtures)")


def is_aside(path: Path) -> bool:
    """Whether it describes something other than what the repository ships and runs on."""
    return any(map(_ASIDE.fullmatch, path.parent.parts))


def read_text(file: Path) -> str:
    """Empty for a file that a side does not have."""
    data = file.read_bytes() if file.is_file() else b""
    return data.decode(json.detect_encoding(data), errors="replace")  # by its byte order mark, as pip does


def read_toml(file: Path) -> dict[str, Any]:
    """Empty for a broken one, from which nothing can have been installed."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(read_text(file))
    return {}


def require_toml(root: Path, file: Path) -> None:
    try:
        tomllib.loads(read_text(root / file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"cannot tell which versions {file} pins, since it is not valid TOML: {error}") from error


def declared(root: Path, files: Iterable[Path]) -> dict[str, Path]:
    """Each distribution's name, and its project's folder."""
    found = (file for file in files if file.name in PROJECT_FILES and not is_aside(file))
    return {
        canonicalize_name(name): file.parent
        for file in sorted(found, key=lambda file: -len(file.parts))
        for name in _names(root / file)
        if name and isinstance(name, str)
    }


def _names(file: Path) -> list[Any]:
    if file.suffix == ".toml":
        tables = read_toml(file)
        return [one.get("name") for one in (tables.get("project", {}), tables.get("tool", {}).get("poetry", {}))]
    if file.suffix == ".py":
        return re.findall(r"""(?i)name\s*=\s*["']([\w.-]+)["']""", read_text(file))
    settings = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):
        settings.read_string(read_text(file))
    return [settings.get("metadata", "name", fallback=None)]

"""Reads the versions that a checkout asks for, from requirements files, project files and lock files."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bench_ci.execute.prepare.projects import is_aside, read_text, read_toml, require_toml

_REQUIREMENTS = re.compile(r"(?i).*(requirements|constraints).*\.(txt|in)")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_MAIN = ("requirements.txt", "constraints.txt", "pyproject.toml", *_LOCKS)
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)")
_LINKS = re.compile(r"(?:-f|--find-links)[\s=]*(.+)")
_INDEX = re.compile(r"-i|--(index-url|extra-index-url|no-index|trusted-host|pre|no-binary|only-binary)")
# A URL or a wheel that is given without `name @`.
_UNNAMED = re.compile(
    r".*[#&]egg=([\w.-]+).*|\w+\+\w+://[^/]*/(?:[^@]*/)?([\w.-]+?)(?:\.git)?@.*|(?:.*/)?(\w+)-.*\.whl"
)


@dataclass(frozen=True)
class Pin:
    """Equal wherever it is written, so that moving one to another file changes nothing."""

    requirement: Requirement
    file: Path = field(compare=False)
    main: bool = field(default=False, compare=False)
    """Whether the file describes the environment of the benchmarks, whatever happens to be installed."""
    options: tuple[str, ...] = field(default=(), compare=False)
    """Lines of a requirements file that say where to find it."""
    hashes: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def exact(self) -> bool:
        specifiers = self.requirement.specifier
        return bool(self.requirement.url) or any("==" in one.operator and "*" not in one.version for one in specifiers)


def read_pins(root: Path, files: Iterable[Path], repository: Path, main_folders: set[Path]) -> list[Pin]:
    """Those of the main files come first. `repository` has the folders of wheels that git ignores."""
    pins: list[Pin] = []
    for file in sorted(files):
        if file.name in _LOCKS:
            found = _of_lock(root, file)
        elif file.name == "pyproject.toml":
            found = _of_project(root, file)
        elif file.name in ("setup.py", "setup.cfg"):
            found = _of_setup(root, file)
        elif _REQUIREMENTS.fullmatch(str(file)):
            found = _of_requirements(root, file, repository)
        else:
            continue
        main = file.name in _MAIN and file.parent in main_folders
        if main or not is_aside(file):
            pins += [replace(pin, main=main and pin.main) for pin in found]
    return sorted(pins, key=lambda pin: not pin.main)


def require_readable(head: Path, base: Path) -> None:
    """A change that breaks a main file would hide the bumps in it. One that mends it is welcome."""
    for name in ("pyproject.toml", *_LOCKS):
        if read_text(head / name) != read_text(base / name):
            require_toml(head, Path(name))


def _pin(text: object, file: Path, main: bool = True, **fields: Any) -> Iterator[Pin]:
    """Nothing for what is no requirement, such as `-e .`."""
    with contextlib.suppress(InvalidRequirement):
        yield Pin(Requirement(str(text)), file, main, **fields)


def _of_requirements(root: Path, file: Path, repository: Path) -> Iterator[Pin]:
    def located(place: str, folder: Path) -> str:
        paths = (tree / start / place for tree in (root, repository) for start in (folder, ""))
        return next((path.as_uri() for path in paths if os.path.exists(path)), place)  # noqa: PTH110  # never raises

    lines, options = list(_lines(root, file, set())), []
    for source, line in lines:
        if links := _LINKS.fullmatch(line):
            options.append("--find-links " + located(links[1].strip("\"'"), source.parent))
        elif _INDEX.match(line):
            options.append(line)
    for source, line in lines:
        text = re.sub(r"^(-e|--editable)[\s=]+|\s--.*", "", line).strip()
        if " @ " not in text and not text.startswith("-") and (unnamed := _UNNAMED.fullmatch(text)):
            text = f"{next(filter(None, unnamed.groups()))} @ {located(text, source.parent)}"
        yield from _pin(text, source, options=tuple(options), hashes=" ".join(re.findall(r"--hash[=\s]\S+", line)))


def _lines(root: Path, file: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """With those of the files that it includes."""
    if file not in seen:
        seen.add(file)
        text = re.sub(r"(?m)(^|\s)#.*", "", "\n".join(read_text(root / file).splitlines()))
        for line in map(str.strip, text.replace("\\\n", " ").split("\n")):
            if included := _INCLUDE.fullmatch(line):
                yield from _lines(root, Path(os.path.normpath(file.parent / included[1].strip("\"'"))), seen)
            elif line:
                yield file, line


def _of_project(root: Path, file: Path) -> Iterator[Pin]:
    tables = read_toml(root / file)
    project, uv = tables.get("project", {}), tables.get("tool", {}).get("uv", {})
    needed = (project.get("dependencies"), uv.get("constraint-dependencies"), uv.get("override-dependencies"))
    optional = (*project.get("optional-dependencies", {}).values(), *tables.get("dependency-groups", {}).values())
    for groups, main in ((needed, True), ((*optional, uv.get("dev-dependencies")), False)):
        for text in (text for group in groups for text in group or ()):
            yield from _pin(text, file, main)


def _of_setup(root: Path, file: Path) -> Iterator[Pin]:
    """Whatever looks like a requirement, since running the file is the only other way to know."""
    pattern = r"""["']([\w.\[\],-]+ ?[=~<>!]=?[^"'\n]+)["']""" if file.suffix == ".py" else r"(?m)^[ \t]+(\w.*[=<>].*)"
    for text in re.findall(pattern, read_text(root / file)):
        yield from _pin(text.strip(), file, main=False)


def _of_lock(root: Path, file: Path) -> Iterator[Pin]:
    tables = read_toml(root / file)
    for package in tables.get("package") or tables.get("packages") or ():
        source, wanted, options = package.get("source", {}), f"=={package.get('version')}", []
        if source.keys() & {"editable", "virtual", "directory"} or source.get("type") == "directory":
            continue  # part of the checkout
        if "git" in source:
            wanted = f" @ git+{re.split('[?#]', source['git'])[0]}@{source['git'].rpartition('#')[2]}"
        elif source.get("type") == "git":
            wanted = f" @ git+{source['url']}@{source['resolved_reference']}"
        elif "path" in source:
            wanted = f" @ {(root / file.parent / source['path']).as_uri()}"
        elif source.keys() == {"url"}:
            wanted = f" @ {source['url']}"
        elif index := source.get("registry") or source.get("url"):
            local = f"--find-links {(root / file.parent / index).as_uri()}"
            options = [f"--extra-index-url {index}" if "://" in index else local]
        marker = " or ".join(f"({one})" for one in package.get("resolution-markers", ()))
        yield from _pin(f"{package.get('name')}{wanted}{marker and f' ; {marker}'}", file, options=tuple(options))

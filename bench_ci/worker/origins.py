"""Tells whose a file is: this side's, another copy's of the same repository, or a third party's."""

import filecmp
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

_BUNDLE = str(Path(__file__).parents[2])


@dataclass
class Origins:
    """Paths are strings, since a process has thousands of modules. The controller's `Side` says what each field is."""

    root: str
    scratch: str
    built: list[str]
    sources: list[str]
    fallbacks: list[str]
    copies: dict[str, str]
    landmarks: list[str]
    refused: dict[str, str]
    started: float

    def __post_init__(self) -> None:
        self.own = tuple(f"{path}/" for path in (self.root, *self.built))
        # A virtual environment often sits inside a working tree, and is no part of it.
        prefixes = {sys.prefix, sys.base_prefix, "/usr/lib", _BUNDLE}
        self._environments = {*prefixes, *map(os.path.realpath, prefixes)} - {self.root, *self.copies}
        self._ordinary = tuple(f"{path}/" for path in self._environments if not self.root.startswith(f"{path}/"))
        self._watched = tuple(path for path in (*self.copies, *self.refused) if self._is_installed(f"{path}/"))

    def _is_installed(self, path: str) -> bool:
        return path.startswith(self._ordinary) or "-packages/" in path

    def is_third_party(self, file: str) -> bool:
        """A quick answer for nearly all files. False means only that a closer look is needed."""
        return self._is_installed(file) and not file.startswith(self._watched) and not file.startswith(self.own)

    def add_environment(self, folder: str) -> None:
        self._environments.add(os.path.realpath(folder))

    def twin(self, path: str) -> str | None:
        """Where a path of another copy lies in this one. Copies may be nested, so the innermost counts."""
        real = Path(os.path.realpath(path))
        for folder in map(str, (real, *real.parents)):
            if folder in self.copies:
                return str(self.copies[folder] / real.relative_to(folder))
            if folder in (self.root, self.scratch) or folder in self._environments or folder.endswith("-packages"):
                return None
        return self._twin_in_unknown_copy(real)

    def _twin_in_unknown_copy(self, real: Path) -> str | None:
        """A clone, or a copy in an image, is known by having most of the repository's files."""
        for folder in (real, *real.parents):
            twin = self.root / real.relative_to(folder)
            if twin.exists() and 2 * sum((folder / name).exists() for name in self.landmarks) > len(self.landmarks) > 0:
                self.copies[str(folder)] = self.root
                return str(twin)
        return None

    def refusal(self, file: str) -> str | None:
        """Why this side must not load the file. One that it has built anew is its own."""
        real = Path(os.path.realpath(file))
        reason = next(filter(None, (self.refused.get(str(path)) for path in (real, *real.parents))), None)
        return reason if reason and real.exists() and real.stat().st_ctime < self.started else None

    def objection(self, file: str) -> str | None:
        """Why a file that was loaded does not count as this side's."""
        twin = self.twin(file)
        if reason := self.refusal(file) or (twin and self.refusal(twin)):
            return reason
        if twin and not (Path(twin).is_file() and Path(file).is_file() and filecmp.cmp(file, twin)):
            return (
                f"{file} was loaded, which belongs to another copy of the repository and is not what this side has; "
                "load it by a path relative to __file__, or pass a --setup that installs each side's own"
            )
        return None

    def shared_build(self, library: str) -> str | None:
        """An objection to an extension whose build folder, chosen by the code, last served another copy."""
        recipe = Path(library).with_name("build.ninja")
        if library.startswith((*self.own, f"{self.scratch}/")) or not recipe.is_file():
            return None
        if any(map(self.twin, re.findall(r"(?m)^build \S+: \w*compile (/\S+)", recipe.read_text(errors="replace")))):
            return (
                f"{library} is built in a folder that another copy of the repository builds in too; "
                "leave out `build_directory`, or put it inside the repository"
            )
        return None

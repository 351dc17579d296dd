"""The lasting changes that a project has accepted, as a list in its repository. docs/guides/history.md describes it."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PrivateAttr, StringConstraints, field_validator

from bench_ci.model.alert import Change
from bench_ci.model.base import Config
from bench_ci.model.target import Percent
from bench_ci.util.commits import short
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import YamlFile

ACCEPTED_FILE = Path("matrices/accepted.yaml")
_SHORTEST_HASH = 7
_MOST_NAMED = 20
# A drift's size is an estimate, which must be able to wobble without raising the alert again.
_DRIFT_ROOM = 1.25


class Acceptance(Config):
    commit: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    reason: str = Field(min_length=1)
    benchmarks: list[str] | None = Field(default=None, min_length=1)
    up_to: Percent | None = None
    _where: str = PrivateAttr(default="")

    @field_validator("benchmarks", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @property
    def where(self) -> str:
        return self._where

    def names(self, commit: str) -> bool:
        abbreviated = len(self.commit) >= _SHORTEST_HASH and short(commit) != commit
        return commit == self.commit or (abbreviated and commit.startswith(self.commit.lower()))


class _Document(Config):
    accepted: list[Acceptance]


def read_accepted(path: Path = ACCEPTED_FILE) -> list[Acceptance]:
    if not (path.exists() or path.is_symlink()):
        return []
    file = YamlFile(path)
    if not isinstance(file.data, list | None):
        raise InputError(f"{path}:1: expected a list, with entries like - {{commit: '1a2b3c4', reason: why}}")
    # A bare list, so that a line can be added without looking at the file.
    file.data = {"accepted": file.data or []}
    entries = file.validate(_Document).accepted
    for place, entry in enumerate(entries):
        entry._where = file.where(place).removesuffix(f": [{place}]")
    return entries


def is_acceptable(change: Change) -> bool:
    """A crash or a wrong output is never intended; a matrix lists those as known failures."""
    return change.kind != "failure" and change.verdict in ("regressed", "missing")


def excess(change: Change) -> float:
    """How much worse, as a share: a doubled time and a halved rate are both 1."""
    ratio = change.ratio
    return max(ratio, 1 / ratio) - 1 if ratio and ratio > 0 else math.inf


def entries_for(changes: Iterable[Change]) -> list[str]:
    """The lines that would accept those of these changes that are open."""
    by_commit = defaultdict(list)
    for change in changes:
        if change.status == "open" and is_acceptable(change):
            by_commit[change.commit].append(change)
    lines = []
    for commit, own in by_commit.items():
        names = sorted({change.benchmark for change in own})
        fields = [f"commit: {json.dumps(short(commit))}"]
        if len(names) <= _MOST_NAMED:
            fields.append(f"benchmarks: {json.dumps(names, ensure_ascii=False)}")
        sizes = [size for size in map(excess, own) if size < math.inf]
        if sizes and any(one.kind == "drift" for one in own):
            fields.append(f"up_to: {math.ceil(100 * _DRIFT_ROOM * max(sizes))}%")
        lines.append(f"- {{{', '.join(fields)}, reason: WHY}}")
    return lines

"""JSON files, whole or one document a line, read so that a mistake names its line."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, islice
from typing import Any

from bench_ci.formats.cells import tidy
from bench_ci.formats.dates import Dates
from bench_ci.formats.numbers import Numbers
from bench_ci.formats.text import MAX_DEPTH, MAX_JSON_CONTAINERS, MAX_LINES, Unreadable
from bench_ci.model.base import spell
from bench_ci.util.errors import InputError

# github-action-benchmark's data.js is JSON behind an assignment.
_START = re.compile(r"\s*(?:window\.BENCHMARK_DATA\s*=\s*)?(?=\{|\[\s*(?:[\[\]{\"]|$))")
_BETWEEN_DOCUMENTS = re.compile(r"[\s;\ufeff]*")
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F]\w\w))")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f"'{key:.60}' is given twice in one object")
    return members


_decode = json.JSONDecoder(object_pairs_hook=_object).raw_decode


def _whole_characters(text: str) -> str:
    """JSON can spell half of a character, as a log cut short does, but UTF-8 cannot."""
    return _ESCAPE.sub(lambda found: r"\ufffd" if found["half"] else found[0], text)


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    found = pattern.match(text, offset)
    return found.end() if found else offset


class JsonFile:
    """It remembers the record being read, so that a mistake can be placed."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = _whole_characters(text)
        self.dates = Dates()
        self._check_shape()
        self.documents = list(islice(self._documents(), MAX_LINES + 1))
        if len(self.documents) > MAX_LINES:
            raise Unreadable(f"{name} has more JSON lines than the limit of {MAX_LINES:,}; split the file")
        self.current = self.documents[0]

    def records(self) -> Iterator["Node"]:
        """The documents, with each array replaced by its items."""
        for document in self.documents:
            self.current = document
            yield from document.each() if isinstance(document.value, list) else [document]

    def where(self) -> str:
        offset = self.current.offset
        for step in self.current.path:
            offset = self._offset_of(step, offset)
        return f"{self.name}:{self._line(offset)}"

    def _line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def _offset_of(self, step: str | int, container: int) -> int:
        offset, index = _skip(_BETWEEN_VALUES, self.text, container + 1), 0
        while index != step:
            value, end = _decode(self.text, offset)
            offset = _skip(_BETWEEN_VALUES, self.text, end)
            if isinstance(step, str) and index % 2 == 0 and value == step:
                break
            index += 1
        return offset

    def _check_shape(self) -> None:
        """Measures the brackets outside strings, before anything is built from them."""
        marks = self.text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
        brackets = re.sub(rb'"[^"]*"?', b"", marks.replace(b'""', b""))
        if len(brackets) > 2 * MAX_JSON_CONTAINERS:
            raise Unreadable(f"{self.name} has more objects and arrays than the limit of {MAX_JSON_CONTAINERS:,}")
        if MAX_DEPTH + 1 in accumulate(map(_STEP.__getitem__, brackets)):
            raise Unreadable(f"{self.name} is nested deeper than the limit of {MAX_DEPTH}")

    def _documents(self) -> Iterator["Node"]:
        offset = _skip(_START, self.text, 0)
        while offset < len(self.text):
            try:
                value, end = _decode(self.text, offset)
            except json.JSONDecodeError as error:
                cause = "the file is cut short" if error.pos >= len(self.text.rstrip()) else error.msg
                raise Unreadable(f"{self.name}:{error.lineno}: invalid JSON: {cause}") from error
            except ValueError as error:
                raise Unreadable(f"{self.name}:{self._line(offset)}: invalid JSON: {error}") from error
            yield Node(value, self, offset, ())
            offset = _skip(_BETWEEN_DOCUMENTS, self.text, end)


@dataclass(slots=True)
class Node:
    """A value whose type is checked as it is used. A key that is absent reads as null."""

    value: Any
    file: JsonFile
    offset: int
    """Where its document starts."""
    path: tuple[str | int, ...]

    def __getitem__(self, key: str) -> "Node":
        return Node(self.members().get(key), self.file, self.offset, (*self.path, key))

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def members(self) -> dict[str, Any]:
        if isinstance(self.value, dict | None):
            return self.value or {}
        raise self._expected("an object")

    def each(self) -> Iterator["Node"]:
        if not isinstance(self.value, list | None):
            raise self._expected("an array")
        outer = self.file.current
        for index, item in enumerate(self.value or []):
            self.file.current = Node(item, self.file, self.offset, (*self.path, index))
            yield self.file.current
        self.file.current = outer

    def text(self) -> str:
        if isinstance(self.value, dict | list):
            raise self._expected("text")
        return "" if self.value is None else tidy(spell(self.value))

    def required_text(self) -> str:
        if text := self.text():
            return text
        raise self._expected("text")

    def flag(self) -> bool:
        if self.text().lower() not in ("", "true", "false", "0", "1"):
            raise self._expected("true or false")
        return self.text().lower() in ("true", "1")

    def number(self) -> float:
        """NaN where there is none."""
        if isinstance(self.value, float):
            return self.value
        if isinstance(self.value, bool | dict | list):
            raise self._expected("a number")
        return math.nan if self.value is None else Numbers().read(self.text())

    def date(self) -> datetime | None:
        return self.file.dates.read(self.text())

    def _expected(self, kind: str) -> InputError:
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).lstrip(".")
        found = "nothing" if self.value is None else f"{json.dumps(self.value):.60}"
        return InputError(f"{key}{': ' if key else ''}expected {kind}, but found {found}")

"""JSON files, whole or one document a line, and the field types from which each format's model is made."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Any, TypeVar

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

from bench_ci.formats.cells import tidy
from bench_ci.formats.dates import read_date
from bench_ci.formats.numbers import read_number
from bench_ci.formats.text import MAX_DEPTH, MAX_JSON_CONTAINERS, MAX_LINES, Unreadable
from bench_ci.model.base import spell

# github-action-benchmark's data.js is JSON behind an assignment.
START = re.compile(r"\s*(?:window\.BENCHMARK_DATA\s*=\s*)?(?=\{|\[\s*(?:[\[\]{\"]|$))")
# JSON can spell half of a character, as a log cut short does, but UTF-8 cannot.
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_DOCUMENT = re.compile(r"[^\s;\ufeff]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        value = json.dumps(value, sort_keys=True)
    return "" if value is None else tidy(_HALF_CHARACTER.sub("\ufffd", spell(value)))


def as_number(value: Any) -> float:
    """NaN where there is none."""
    return value if isinstance(value, float) else read_number(as_text(value))


# In each of these, null reads as a key that is absent.
Item = TypeVar("Item")
Text = Annotated[str, BeforeValidator(as_text)]
Number = Annotated[float, BeforeValidator(as_number)]
Flag = Annotated[bool, BeforeValidator(lambda value: value or False)]
Date = Annotated[datetime | None, BeforeValidator(lambda value: read_date(as_text(value)))]
Items = Annotated[list[Item], BeforeValidator(lambda value: [] if value is None else value)]
Members = Annotated[dict[Text, Any], BeforeValidator(lambda value: {} if value is None else value)]


class Imported(BaseModel):
    model_config = ConfigDict(defer_build=True, protected_namespaces=())


def at(*path: Any) -> Any:
    """A field that lies under this path of keys, and may be absent."""
    return Field(None, validation_alias=AliasPath(*path), validate_default=True)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs) and (twice := [key for key, value in pairs if members[key] != value]):
        raise ValueError(f"'{twice[0]:.60}' is given twice in one object")
    return members


class JsonFile:
    """It remembers the record being read, so that a mistake can be placed."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.where = name, name
        self._check_shape(text)
        self.documents: list[tuple[int, Any]] = []
        """Each with the line on which it starts."""
        decode, start = json.JSONDecoder(object_pairs_hook=_object).raw_decode, START.match(text)
        line, counted, offset = 1, 0, start.end() if start else 0
        while found := _DOCUMENT.search(text, offset):
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            try:
                document, offset = decode(text, found.start())
            except ValueError as error:
                is_cut = getattr(error, "pos", 0) >= len(text.rstrip())
                cause = "the file is cut short" if is_cut else getattr(error, "msg", error)
                raise Unreadable(f"{name}:{getattr(error, 'lineno', line)}: invalid JSON: {cause}") from error
            self.documents.append((line, document))
            if len(self.documents) > MAX_LINES:
                raise Unreadable(f"{name} has more JSON lines than the limit of {MAX_LINES:,}; split the file")

    def records(self) -> Iterator[Any]:
        """The documents, with each array replaced by its items."""
        for line, document in self.documents:
            is_array = isinstance(document, list)
            for number, record in enumerate(document if is_array else [document], 1):
                self.where = f"{self.name}:{line}" + f": item {number}" * is_array
                yield record

    def has(self, *keys: str) -> bool:
        return any(isinstance(record, dict) and record.keys() >= set(keys) for record in self.records())

    def _check_shape(self, text: str) -> None:
        """Measures the brackets outside strings, before anything is built from them."""
        marks = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
        brackets = re.sub(rb'"[^"]*"?', b"", marks.replace(b'""', b""))
        if len(brackets) > 2 * MAX_JSON_CONTAINERS:
            raise Unreadable(f"{self.name} has more objects and arrays than the limit of {MAX_JSON_CONTAINERS:,}")
        if MAX_DEPTH + 1 in accumulate(1 if bracket in b"[{" else -1 for bracket in brackets):
            raise Unreadable(f"{self.name} is nested deeper than the limit of {MAX_DEPTH}")

"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from bench_ci.util.errors import InputError

_PLAIN = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SPACED = re.compile(r"[+-]?\d{1,3}(?:[ \u00a0\u202f\u2009'\u2019]\d{3})+(?:[.,]\d+)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
}
_NO_VALUE = re.compile(
    r"|[-\u2013\u2014]+|[+-]?(?:nan|inf|infinity|∞)|n/?a|none|null|#[a-z/0]+[!?]?|oom|timeout|timed out"
    r"|(?:error|fail|crash)\w*",
    re.IGNORECASE,
)


def is_number(text: str) -> bool:
    return _PLAIN.fullmatch(text) is not None


def _read_with(mark: str, text: str) -> float | None:
    """The number that `text` spells if `mark` is the decimal mark."""
    other = "," if mark == "." else "."
    if _SPACED.fullmatch(text):
        text = re.sub(r"[^-\d.,]", "", text)
    elif _GROUPED[mark].fullmatch(text):
        text = text.replace(other, "")
    return float(pointed) if other not in text and is_number(pointed := text.replace(mark, ".")) else None


class Numbers:
    """Reads one file's numbers. The others in the file tell whether 1,234 is above or below two."""

    def __init__(self, cells: Callable[[], Iterable[str]] = tuple, delimiter: str = ",") -> None:
        self._cells = cells
        self._delimiter = delimiter

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the file is proven to use."""
        marks = set()
        for text in set(self._cells()):
            possible = [mark for mark in ".," if _read_with(mark, text) is not None]
            if len(possible) == 1:
                marks.add(possible[0])
        return marks

    def read(self, text: str) -> float:
        """NaN where the text says that there is no value."""
        text = text.replace("\u2212", "-")
        if doubtful := _EITHER_WAY.fullmatch(text):
            mark = self._decimal_mark(doubtful[1])
            if mark is None:
                whole, fraction = text.split(doubtful[1])
                raise InputError(f"'{text}' is ambiguous; write {whole}{fraction} or {whole}.{fraction}0")
            return float(text.replace(",", ".") if mark == doubtful[1] else text.replace(doubtful[1], ""))
        if is_number(text):
            return float(text)
        for mark in ".,":
            if (number := _read_with(mark, text)) is not None:
                return number
        if _NO_VALUE.fullmatch(text):
            return math.nan
        raise InputError(f"'{text:.60}' is not a number")

    def _decimal_mark(self, seen: str) -> str | None:
        usual = "," if self._delimiter == ";" else "."
        if not self.marks:
            return usual if seen == usual else None
        if len(self.marks) > 1 or (self._delimiter == "," and self.marks == {","} and seen == "."):
            return None
        return next(iter(self.marks))

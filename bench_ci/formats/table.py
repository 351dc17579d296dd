"""CSV files as people save them: any delimiter, a title above the header, blank rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from bench_ci.formats.cells import is_protected, respell, unprotect
from bench_ci.formats.dates import day_first, read_date
from bench_ci.formats.numbers import proven_marks, read_number, readings
from bench_ci.formats.text import MAX_COLUMNS, MAX_LINES
from bench_ci.model.base import spell
from bench_ci.util.errors import InputError

_TITLE_LINES = 50
_HEADER_CHARACTERS = 100_000
_LINE = re.compile(r"[^\n]+")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*([.,]0+)?")
_NO_SHAPE = re.compile(r"^\d+$|[.,]0\d")

Row = dict[str, str]


class Header(NamedTuple):
    cells: list[str]
    delimiter: str
    offset: int
    written: bool = True
    """False where the format has no header, and the rows start at `offset`."""

    @property
    def keys(self) -> list[str]:
        return [fold(cell) for cell in self.cells]


def fold(name: str) -> str:
    return name.strip().lstrip("#\ufeff ").lower().replace(" ", "_")


def possible_headers(text: str) -> Iterator[Header]:
    for line in islice(_LINE.finditer(text), _TITLE_LINES):
        # A line that starts with a bar is a Markdown table, such as a report of ours beside the results.
        for delimiter in ",;\t" if line[0].startswith("|") else ",;\t|":
            if delimiter in line[0]:
                # A quoted name may go on to the next line.
                lines = io.StringIO(text[line.start() : line.start() + _HEADER_CHARACTERS])
                cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
                yield Header(cells, delimiter, line.start())


class Table:
    """The rows under a header. It remembers the line being read, so that a mistake can be placed."""

    def __init__(self, name: str, text: str, header: Header) -> None:
        self.name = name
        self.header = header
        self._text = text
        self.line = self._header_line = text.count("\n", 0, header.offset) + 1
        self._numeric: list[str] = []
        self._counted: dict[str, bool] = {}

    @property
    def where(self) -> str:
        return f"{self.name}:{self.line}"

    def has(self, *keys: str) -> bool:
        return set(keys) <= set(self.header.keys)

    def is_above_numbers(self) -> bool:
        """Whether the first row is as wide as the header, and has a number."""
        lines = self._text[self.header.offset : self.header.offset + _HEADER_CHARACTERS].splitlines()[1:]
        first = next((row for row in csv.reader(lines, delimiter=self.header.delimiter) if "".join(row).strip()), [])
        return len(first) == len(self.header.cells) and any(readings(cell.strip()) for cell in first)

    def rows(self, numeric: list[str], key: Callable[[str], str] = fold) -> Iterator[Row]:
        """Cells by column, still as written. `numeric` names the columns of numbers, and `key` spells a column."""
        self._numeric = numeric
        self._keys = keys = [key(cell) for cell in self.header.cells]
        if keys[0].lower() in ("unnamed:_0", "unnamed: 0"):
            keys[0] = ""
        if len(keys) > MAX_COLUMNS:
            raise InputError(f"more columns than the limit of {MAX_COLUMNS:,}")
        if repeated := [name for name in keys if name and keys.count(name) > 1]:
            raise InputError(f"the column '{repeated[0]}' is given twice")
        # pandas and R write row numbers in a first column without a name.
        unnamed = [index for index, name in enumerate(keys) if index and not name]
        if not self._body:
            raise InputError("there are no rows under the header")
        for line, cells in self._body:
            self.line = line
            if len(cells) != len(keys) or unnamed:
                cells = self._fitted(cells, unnamed)
            row = dict(zip(keys, cells, strict=True))
            row.pop("", None)
            yield row

    def number(self, cell: str) -> float:
        return read_number(unprotect(cell), lambda: self._marks, self.header.delimiter)

    def date(self, row: Row) -> datetime | None:
        return read_date(row.get("timestamp", "").strip(), self._day_first)

    def target(self, cell: str) -> float:
        """NaN where the row has none. A broken formula must not switch its row's gate off."""
        value = self.number(cell)
        if math.isnan(value) and unprotect(cell).lower() not in ("", "-", "n/a", "na", "none", "null"):
            raise InputError(f"the target '{cell.strip()}' is not a number; leave the cell empty if there is none")
        return value

    def setting(self, row: Row, column: str) -> str:
        if is_protected(cell := row.get(column, "")):
            return cell[1:]
        text = unprotect(cell)
        if _GROUPED.fullmatch(text) and ("," in text or self._marks == {","}) and self._holds_numbers(column):
            return spell(self.number(text))
        if self.header.delimiter != "," and re.fullmatch(r"-?\d+,\d+", text) and self._marks == {","}:
            text = text.replace(",", ".")
        return respell(text)

    def _holds_numbers(self, column: str) -> bool:
        """3,224,224 may be a shape. It is a number beside 512 or 1,024, which cannot be one."""
        if column not in self._counted:
            cells = set(self._cells([column])) - {""}
            self._counted[column] = all(map(readings, cells)) and any(map(_NO_SHAPE.search, cells))
        return self._counted[column]

    @cached_property
    def _marks(self) -> set[str]:
        return proven_marks(self._cells(self._numeric))

    @cached_property
    def _day_first(self) -> bool | None:
        return day_first(set(self._cells(["timestamp"])))

    def _fitted(self, cells: list[str], unnamed: list[int]) -> list[str]:
        width = len(self._keys)
        counts = f"the header has {width} columns, but this row has {len(cells)}"
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(f"{counts}; put quotes around a cell that holds '{self.header.delimiter}'")
        lost = self._keys[len(cells) :]
        # Empty cells at the end are often left off, but a last line without its end was cut short.
        cut_short = self.line == self._body[-1][0] and not self._text.endswith("\n")
        if any(lost) and (cut_short or any(name in self._numeric and name != "target" for name in lost)):
            raise InputError(f"{counts}; is the file cut short?")
        cells = cells[:width] + [""] * len(lost)
        if filled := [index for index in unnamed if cells[index].strip()]:
            raise InputError(f"column {filled[0] + 1} holds '{cells[filled[0]]:.60}' but has no name in the header")
        return cells

    def _cells(self, names: list[str]) -> Iterator[str]:
        indexes = [index for index, name in enumerate(self._keys) if name in names]
        return (cells[index].strip() for _, cells in self._body for index in indexes if index < len(cells))

    @cached_property
    def _body(self) -> list[tuple[int, list[str]]]:
        """Each row with its line, but for blank rows, comments and the headers of files that were joined."""
        if self._text.count("\n") > MAX_LINES:
            raise InputError(f"more lines than the limit of {MAX_LINES:,}; split the file")
        lines = io.StringIO(self._text[self.header.offset :])
        height = "".join(self.header.cells).count("\n") + 1 if self.header.written else 0
        first = self._header_line + height
        reader = csv.reader(
            islice(lines, height, None), delimiter=self.header.delimiter, skipinitialspace=True, strict=True
        )
        keys, body, line = self.header.keys, [], first
        try:
            for cells in reader:
                if "".join(cells).strip():
                    comment = cells[0].startswith("# ") or (len(cells) == 1 and cells[0].startswith(("#", "```")))
                    again = fold(cells[0]) == keys[0] and [fold(cell) for cell in cells] == keys
                    if not again and not (comment and len(cells) != len(keys)):
                        body.append((line, cells))
                line = first + reader.line_num
        except csv.Error as error:
            self.line = line
            raise InputError(f"invalid CSV: {error}; check the quotes") from error
        return body

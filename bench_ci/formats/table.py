"""CSV files as people save them: any delimiter, a title above the header, blank rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from bench_ci.formats.cells import is_protected, respell, unprotect
from bench_ci.formats.dates import day_first, read_date
from bench_ci.formats.numbers import proven_marks, read_number, readings
from bench_ci.formats.text import MAX_COLUMNS, MAX_LINES
from bench_ci.model.base import spell
from bench_ci.util.errors import InputError

_TITLE_LINES = 50
_HEADER_CHARACTERS = 100_000
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,\s])\d{3}(\1\d{3})*([.,]\d+)?")
_NO_SHAPE = re.compile(r"^\d+$|[.,\s]0\d")

Row = dict[str, str]


def fold(name: str) -> str:
    return name.strip().lstrip("#\ufeff ").lower().replace(" ", "_")


def possible_tables(name: str, text: str) -> Iterator["Table"]:
    """One for each line near the top that could be the header."""
    for line in islice(re.finditer(r"[^\n]+", text), _TITLE_LINES):
        # A line that starts with a bar is a Markdown table, such as a report of ours beside the results.
        delimiters = ",;\t" if line[0].startswith("|") else ",;\t|"
        yield from (Table(name, text, line.start(), delimiter) for delimiter in delimiters if delimiter in line[0])


class Table:
    """The rows under a header. It remembers the line being read, so that a mistake can be placed."""

    def __init__(self, name: str, text: str, offset: int, delimiter: str) -> None:
        self.name, self._text, self._offset, self._delimiter = name, text, offset, delimiter
        self.line = self._header_line = text.count("\n", 0, offset) + 1
        top = self._reader(text[offset : offset + _HEADER_CHARACTERS], strict=False)
        self.header: list[str] = next(top)
        self.keys, self._height = [fold(cell) for cell in self.header], top.line_num
        self.first_row: list[str] = next((cells for cells in top if "".join(cells).strip()), [])
        self._counted: dict[str, bool] = {}

    def name_columns(self, keys: list[str]) -> None:
        """For a format without a header, whose first line is a row."""
        self.header, self.keys, self._height = keys, keys, 0

    @property
    def where(self) -> str:
        return f"{self.name}:{self.line}"

    def has(self, *keys: str) -> bool:
        return set(keys) <= set(self.keys)

    def rows(self, numeric: Collection[str], key: Callable[[str], str] = fold) -> Iterator[Row]:
        """Cells by column, still as written. `numeric` names the columns of numbers, and `key` spells a column."""
        self._numeric = numeric
        self._keys = keys = [key(cell) for cell in self.header]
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
            yield {name: cell for name, cell in zip(keys, cells, strict=True) if name}

    def number(self, cell: str) -> float:
        return read_number(unprotect(cell), lambda: self._marks, self._delimiter)

    def date(self, row: Row) -> datetime | None:
        return read_date(row.get("timestamp", "").strip(), self._day_first)

    def target(self, cell: str) -> float:
        """NaN where the row has none. A broken formula must not switch its row's gate off."""
        if unprotect(cell).lower() in ("", "-", "n/a", "na", "none", "null"):
            return math.nan
        if math.isnan(value := self.number(cell)):
            raise InputError(f"the target '{cell.strip()}' is not a number; leave the cell empty if there is none")
        return value

    def setting(self, row: Row, column: str) -> str:
        if is_protected(cell := row.get(column, "")):
            return cell[1:]
        text = unprotect(cell)
        grouped = _GROUPED.fullmatch(text)
        if grouped and (grouped[1] != "." or self._marks == {","}) and self._holds_numbers(column):
            return spell(self.number(text))
        if self._delimiter != "," and re.fullmatch(r"-?\d+,\d+", text) and self._marks == {","}:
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
            raise InputError(f"{counts}; put quotes around a cell that holds '{self._delimiter}'")
        lost = self._keys[len(cells) :]
        # Empty cells at the end are often left off, but a last line without its end was cut short.
        cut_short = self.line == self._body[-1][0] and not self._text.endswith("\n")
        if any(lost) and (cut_short or any(name in self._numeric and name != "target" for name in lost)):
            raise InputError(f"{counts}; is the file cut short?")
        cells = cells[:width] + [""] * len(lost)
        if filled := [index for index in unnamed if cells[index].strip()]:
            raise InputError(f"column {filled[0] + 1} holds '{cells[filled[0]]:.60}' but has no name in the header")
        return cells

    def _cells(self, names: Collection[str]) -> Iterator[str]:
        indexes = [index for index, name in enumerate(self._keys) if name in names]
        return (cells[index].strip() for _, cells in self._body for index in indexes if index < len(cells))

    def _reader(self, text: str, strict: bool) -> Any:
        return csv.reader(io.StringIO(text), delimiter=self._delimiter, skipinitialspace=True, strict=strict)

    @cached_property
    def _body(self) -> list[tuple[int, list[str]]]:
        """Each row with its line, but for blank rows, comments and the headers of files that were joined."""
        if self._text.count("\n") > MAX_LINES:
            raise InputError(f"more lines than the limit of {MAX_LINES:,}; split the file")
        reader, body, line = self._reader(self._text[self._offset :], strict=True), [], self._header_line
        try:
            for cells in reader:
                if reader.line_num > self._height and "".join(cells).strip():
                    comment = cells[0].startswith("# ") or (len(cells) == 1 and cells[0].startswith(("#", "```")))
                    again = fold(cells[0]) == self.keys[0] and [fold(cell) for cell in cells] == self.keys
                    if not again and not (comment and len(cells) != len(self.keys)):
                        body.append((line, cells))
                line = self._header_line + reader.line_num
        except csv.Error as error:
            self.line = line
            raise InputError(f"invalid CSV: {error}; check the quotes") from error
        return body

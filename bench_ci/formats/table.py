"""CSV files as people save them: any delimiter, a title above the header, blank rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from bench_ci.formats.cells import is_protected, respell, unprotect
from bench_ci.formats.dates import Dates
from bench_ci.formats.numbers import Numbers
from bench_ci.formats.text import MAX_COLUMNS, MAX_LINES
from bench_ci.util.errors import InputError

_TITLE_LINES = 50
_HEADER_CHARACTERS = 100_000
_LINE = re.compile(r"[^\n]+")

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
        self._numbers = Numbers(lambda: self._cells(self._numeric), header.delimiter)
        self.dates = Dates(lambda: self._cells(["timestamp"]))

    def where(self) -> str:
        return f"{self.name}:{self.line}"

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
        return self._numbers.read(unprotect(cell))

    def target(self, cell: str) -> float:
        """NaN where the row has none. A broken formula must not switch its row's gate off."""
        value = self.number(cell)
        if math.isnan(value) and unprotect(cell).lower() not in ("", "-", "n/a", "na", "none", "null"):
            raise InputError(f"the target '{cell.strip()}' is not a number; leave the cell empty if there is none")
        return value

    def setting(self, cell: str) -> str:
        if is_protected(cell):
            return cell[1:]
        text = unprotect(cell)
        if self.header.delimiter != "," and re.fullmatch(r"-?\d+,\d+", text) and self._numbers.marks == {","}:
            text = text.replace(",", ".")
        return respell(text)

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

"""Reads a tidy plain CSV by columns, since a history of a million rows is too slow and large as records.

It decides nothing itself. Names, units and dates go through the row reader's functions, once for each distinct value,
and so do whole rows that record anything but a value. At any doubt or mistake, the row reader takes the whole file.
"""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from bench_ci.formats import plain_csv
from bench_ci.formats.cells import is_protected, respell, unprotect, write_rows
from bench_ci.formats.dates import Dates
from bench_ci.formats.metrics import Meaning, is_failure, meaning
from bench_ci.formats.numbers import Numbers
from bench_ci.formats.reading import read_table
from bench_ci.formats.text import MAX_COLUMNS, MAX_LINES
from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS
from bench_ci.model.device import Device
from bench_ci.model.results import Results, Revision
from bench_ci.model.run_summary import CaseName, summary_of
from bench_ci.model.run_table import Column, Run, RunTable
from bench_ci.model.timeline import State
from bench_ci.util.errors import InputError

Array = NDArray[Any]
MAX_BYTES = 2**31 - 2**20
_CELL = r'(?:"(?:[^"]|"")*"|[^",\n]*)'
_NUMBER = r"^[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
_LONGEST_CELL = 100_000


class _Untidy(Exception):
    """The file is for the row reader."""


def read_columns(path: Path, run_table: RunTable) -> bool:
    """Whether the file was read. If not, the table is as it was."""
    try:
        file = _File(path)
    except (_Untidy, InputError, pa.ArrowException, OSError, UnicodeDecodeError, csv.Error):
        return False
    try:
        file.interpret()
    except _Untidy:
        return False
    except InputError as error:
        if file.table.num_rows < MAX_LINES:
            return False
        raise InputError(f"{path}: {error}") from error  # The row reader would only refuse its size.
    file.enter(run_table)
    return True


class _File:
    def __init__(self, path: Path) -> None:
        # A pipe can be read only once.
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise _Untidy
        with path.open("rb") as file:
            first = file.readline(_LONGEST_CELL).decode("utf-8-sig")
        if "benchmark" not in first or "\r" in first.rstrip():
            raise _Untidy
        self.header = next(csv.reader([first], strict=True))
        self.keys = [plain_csv.column_key(cell) for cell in self.header]
        named = all(self.keys) and len(set(self.keys)) == len(self.keys) <= MAX_COLUMNS
        if not (named and plain_csv.recognises(self.keys) and "benchmark" in self.header):
            raise _Untidy
        if self.keys[0].lower().startswith("unnamed") or not {"commit", "timestamp"} & set(self.keys):
            raise _Untidy
        data = path.read_bytes()
        data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
        if b"\0" in data or b"\r" in data:
            raise _Untidy
        quoted = b'"' in data
        # Arrow forgives stray quotes, which the row reader refuses or keeps.
        if quoted and not _matches(pa.array([data.removeprefix(b"\xef\xbb\xbf")]), rf"^{_CELL}(?:[,\n]{_CELL})*$")[0]:
            raise _Untidy
        texts = pa.dictionary(pa.int32(), pa.string())
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=self.keys, skip_rows=1, block_size=2**22),
            pyarrow.csv.ParseOptions(newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.keys, texts) | {"value": pa.string()}),
        )
        if not table.num_rows:
            raise _Untidy
        self.table = table.unify_dictionaries().combine_chunks()
        self.texts = {key: self.table[key].chunk(0).dictionary.to_pylist() for key in self.keys if key != "value"}
        if any(text.startswith(" ") or len(text) > _LONGEST_CELL for texts in self.texts.values() for text in texts):
            raise _Untidy

    def _codes(self, key: str) -> Array:
        return np.asarray(self.table[key].chunk(0).indices)

    def _distinct(self, keys: list[str]) -> tuple[Array, list[dict[str, str]]]:
        """A number for each row, and for each number its cells in these columns, in the order of the file."""
        keys = [key for key in keys if key in self.texts]
        numbers, count = np.zeros(self.table.num_rows, np.int32), 1
        for key in keys:
            if len(self.texts[key]) > 1:
                encoded = pa.array(numbers * np.int64(len(self.texts[key])) + self._codes(key)).dictionary_encode()
                numbers, count = np.asarray(encoded.indices), len(encoded.dictionary)
        example = np.zeros(count, np.int64)
        example[numbers] = np.arange(len(numbers))
        cells = {key: [self.texts[key][code] for code in self._codes(key)[example].tolist()] for key in keys}
        return numbers, [{key: cells[key][number] for key in keys} for number in range(count)]

    def interpret(self) -> None:
        dates = Dates(lambda: map(str.strip, self.texts["timestamp"]))
        self.values = _numbers(self.table["value"].chunk(0))
        self.targets = None
        odd = ~((self.values >= 0) & (self.values < 1e280))
        if "target" in self.texts:
            targets = _numbers(pa.array(self.texts["target"]))
            unusual = np.array(list(map(bool, self.texts["target"]))) & ~((targets >= 0) & (targets < 1e280))
            self.targets = targets[self._codes("target")]
            odd |= unusual[self._codes("target")]
        self.run_numbers, cells = self._distinct(["device", "commit", "timestamp"])
        devices = {text: Device.parse(unprotect(text)) for text in self.texts.get("device", [""])}
        revisions = {text: Revision(commit=unprotect(text)) for text in self.texts.get("commit", [""])}
        self.runs = [
            Run(devices[one.get("device", "")], revisions[one.get("commit", "")], dates.read(when.strip()))
            for one in cells
            for when in [one.get("timestamp", "")]
        ]
        if not all(run.time or run.revision.commit for run in self.runs):
            raise _Untidy
        settings = [key for key in self.keys if key not in plain_csv.OWN and not key.startswith("meta.")]
        described = ["benchmark", *settings, "metric", "unit", "meta.better", "meta.status", "meta.known_failure"]
        self.kind_numbers, cells = self._distinct(described)
        self.names = [_case_name(one, settings) for one in cells]
        self.meanings = list(map(_meaning, cells))
        self.passed = np.array(list(map(_is_passed_check, cells)))[self.kind_numbers]
        self.measured = np.array([meant is not None for meant in self.meanings])[self.kind_numbers] & ~odd
        zero_fails = np.array([meant is not None and is_failure(0, meant) for meant in self.meanings])
        self.measured &= (self.values > 0) | ~zero_fails[self.kind_numbers]
        self.passed &= np.isnan(self.targets) & ~unusual[self._codes("target")] if self.targets is not None else True
        self._check_agreement()
        self.others = list(self._read_rows(np.flatnonzero(~self.measured & ~self.passed)))

    def _check_agreement(self) -> None:
        """Rows of one run must agree on a metric's unit and target, and only the row reader can say which do not."""
        known: dict[tuple[str, str], tuple[str, str, int]] = {}
        numbers = np.zeros(len(self.names), np.int64)
        for kind, (name, meant) in enumerate(zip(self.names, self.meanings, strict=True)):
            if meant:
                first = known.setdefault((_identity(name), meant.metric), (meant.unit, meant.better, len(known)))
                numbers[kind] = first[2]
                if first[:2] != (meant.unit, meant.better):
                    raise _Untidy
        if self.targets is not None:
            probe = RunTable()
            runs = np.array([probe.imported_run(run) for run in self.runs])[self.run_numbers]
            cells = (numbers[self.kind_numbers] * len(self.runs) + runs)[self.targets == self.targets]
            if len(np.unique(cells)) < len(cells):
                raise _Untidy

    def _read_rows(self, rows: Array) -> Iterator[Results]:
        if len(rows):
            cells = {key: self.table[key].take(rows).to_pylist() for key in self.keys}
            if "timestamp" in cells:
                # Alone, these rows might not tell days from months.
                times = (self.runs[number].time for number in self.run_numbers[rows].tolist())
                cells["timestamp"] = [time.isoformat() if time else "" for time in times]
            try:
                yield from read_table("", write_rows([self.header, *zip(*cells.values(), strict=True)]))
            except InputError as error:
                raise InputError(re.sub(r"^:\d+: ", "", str(error))) from error

    def enter(self, run_table: RunTable) -> None:
        runs = np.array([run_table.imported_run(run) for run in self.runs], np.int32)[self.run_numbers]
        cases = [run_table.case(name) for name in self.names]
        series = [
            run_table.one_series(case, meant.metric, meant.unit, meant.better) if meant else -1
            for case, meant in zip(cases, self.meanings, strict=True)
        ]
        kinds, measured = self.kind_numbers, self.measured
        scales = np.array([meant.scale if meant else 1.0 for meant in self.meanings])[kinds]
        states = np.where(self.passed, np.uint8(State.CORRECT), np.uint8(State.UNCHECKED))
        _extend(run_table.states, measured | self.passed, runs, np.array(cases, np.int32)[kinds], states)
        numbers = np.array(series, np.int32)[kinds]
        _extend(run_table.values, measured, runs, numbers, self.values * scales)
        if self.targets is not None:
            _extend(run_table.targets, measured & (self.targets == self.targets), runs, numbers, self.targets * scales)
        for results in self.others:
            run_table.add(summary_of(results))


def _extend(column: Column, wanted: Array, *parts: Array) -> None:
    everything = wanted.all()
    for stored, part in zip((column.runs, column.keys, column.found), parts, strict=True):
        stored.frombytes((part if everything else part[wanted]).view(np.uint8).data)


def _matches(texts: Any, pattern: str) -> Array:
    from pyarrow.compute import match_substring_regex

    return np.asarray(match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False))


def _numbers(texts: Any) -> Array:
    """NaN where a cell has no value. A number with any mark but a decimal point could change how the others read."""
    with suppress(pa.ArrowInvalid):
        if np.isfinite(numbers := np.asarray(texts.cast(pa.float64()))).all():
            return numbers
    plain = _matches(texts, _NUMBER)
    for text in texts.filter(pa.array(~plain)).unique().to_pylist():
        with suppress(InputError):
            if math.isnan(Numbers().read(text)):
                continue
        raise _Untidy
    numbers = np.full(len(plain), np.nan)
    try:
        numbers[plain] = np.asarray(texts.filter(pa.array(plain)).cast(pa.float64()))
    except pa.ArrowInvalid as error:
        raise _Untidy from error
    return numbers


def _case_name(cells: dict[str, str], settings: list[str]) -> CaseName:
    if not (benchmark := unprotect(cells["benchmark"])):
        raise _Untidy
    chosen = {
        key.removeprefix(plain_csv.SETTING): cells[key][1:] if is_protected(cells[key]) else respell(unprotect(text))
        for key in settings
        if (text := cells[key]).strip()
    }
    return {"benchmark": benchmark, "settings": dict(sorted(chosen.items()))}


def _identity(name: CaseName) -> str:
    chosen = [item for item in name["settings"].items() if item[1] != spell(DEFAULTS.get(item[0], ""))]
    return repr((name["benchmark"], chosen))


def _is_passed_check(cells: dict[str, str]) -> bool:
    return cells["metric"] == "accuracy" and cells.get("meta.status") == "pass" and not cells.get("meta.known_failure")


def _meaning(cells: dict[str, str]) -> Meaning | None:
    """None for rows that are more than a value."""
    metric, better = unprotect(cells["metric"]), cells.get("meta.better", "")
    if cells.get("meta.status") or metric.lower() == "accuracy" or better not in plain_csv.DIRECTIONS:
        return None
    with suppress(InputError):
        return meaning(metric, unprotect(cells["unit"]), plain_csv.DIRECTIONS[better])
    return None

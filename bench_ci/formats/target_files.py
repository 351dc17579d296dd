"""Targets in our format, or in the files that say what PyTorch's dynamo benchmarks are expected to give."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bench_ci.formats import dynamo
from bench_ci.formats.cells import unprotect
from bench_ci.formats.collect import given
from bench_ci.formats.table import Row, Table, possible_tables
from bench_ci.formats.text import read_text
from bench_ci.model.target import Target, TargetFile, TargetsDocument
from bench_ci.protocol import DEVICE_KINDS
from bench_ci.targets.reading import read_targets
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.yaml_file import explain

_SETTINGS = {"data_type": "dtype", "shape": "shapes", "wrapper": "wrapper", "backend": "backend"}


def load_targets(paths: list[Path]) -> list[TargetFile]:
    return [file for path in paths for file in read_imported_targets(path) or read_targets(path)]


def read_imported_targets(path: Path) -> list[TargetFile]:
    """Empty for a folder, or a file of another kind."""
    text = read_text(path) if path.is_file() and path.suffix.lower() not in (".yaml", ".yml") else ""
    # A comment in a YAML file of ours could pass for a header.
    for table in () if re.search(r"(?m)^targets:", text) else possible_tables(str(path), text):
        found = _DynamoTargets(table)
        try:
            if not found.read():
                continue
        except InputError as error:
            raise InputError(f"{table.where}: {error}") from error
        if not found.targets and not found.expected:
            raise InputError(f"{path} holds no targets")
        document = TargetsDocument.model_validate({"device": {"kind": found.kind}, "targets": found.targets})
        return [TargetFile(path, document, found.places.__getitem__, expected=found.expected)]
    return []


class _DynamoTargets:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.kind: str | None = None
        self.targets: list[Target] = []
        self.places: list[str] = []
        self.expected: dict[str, str] = {}

    def read(self) -> bool:
        """Whether the table is in one of the layouts."""
        speedups = [key for key in self.table.keys if key.startswith("perf_speedup_target")]
        if self.table.has("name") and speedups:
            self._read_speedups(*speedups)
        elif self.table.has("name", "accuracy"):
            self._read_accuracy()
        elif self.table.has("name", "dev", "speedup"):
            self._read_performance()
        elif self.table.keys[1:2] == ["compile_time_instruction_count"]:
            self._read_instruction_counts()
        else:
            return False
        return True

    def _rows(self, *numeric: str) -> Iterator[tuple[str, Row]]:
        """Each with its benchmark, but for those that are switched off."""
        for row in self.table.rows(numeric):
            if not (name := unprotect(row["name"])):
                raise InputError("the benchmark has no name")
            if not name.startswith("#"):
                yield name, row

    def _add(self, benchmark: str, metric: str, cell: str, **more: Any) -> None:
        value = self.table.number(cell)
        if not 0 <= value < math.inf or (value == 0 and metric != "graph_breaks"):
            raise InputError(f"'{cell.strip()}' cannot be a target for {metric}")
        try:
            self.targets.append(Target(benchmark=benchmark, metric=metric, value=value, **more))
        except ValidationError as error:
            raise InputError(explain(error.errors(), Target)) from error
        self.places.append(self.table.where)

    def _read_accuracy(self) -> None:
        for name, row in self._rows("graph_breaks"):
            if (status := unprotect(row["accuracy"]).lower()) not in dynamo.STATUSES:
                raise InputError(f"unknown accuracy status '{status:.60}'; {suggestion(status, dynamo.STATUSES)}")
            if name in self.expected:
                raise InputError(f"'{name}' is listed twice")
            self.expected[name] = "" if status.startswith("pass") else f"expected {status}"
            if status == "pass" and "graph_breaks" in row:
                self._add(name, "graph_breaks", row["graph_breaks"])

    def _read_speedups(self, column: str, *others: str) -> None:
        if others:
            raise InputError(f"both {column} and {others[0]} hold targets; keep the one for this machine")
        self.kind, listed = "cpu", Counter(name for name, _ in self._rows(column))
        for name, row in self._rows(column):
            # A performance CSV does not record these settings, so they count only where a name alone is not enough.
            case = given({ours: unprotect(row.get(theirs, "")).lower() for theirs, ours in _SETTINGS.items()})
            self._add(name, "speedup", row[column], case=case if listed[name] > 1 else {})

    def _read_performance(self) -> None:
        """The file names no machine, so only its ratios can be targets."""
        for name, row in self._rows(*dynamo.METRIC_COLUMNS):
            kind, allowed = unprotect(row["dev"]).lower().partition(":")[0], [self.kind] if self.kind else DEVICE_KINDS
            if kind not in allowed:
                raise InputError(f"targets belong to one device, {' or '.join(allowed)}, but dev is '{kind}'")
            self.kind = kind
            case = given({setting: self.table.setting(row, setting) for setting in ("batch_size", "tag")})
            self._add(name, "speedup", row["speedup"], case=case)
            if self.table.number(row.get("compression_ratio", "0")) != 0:
                self._add(name, "compression_ratio", row["compression_ratio"], case=case)

    def _read_instruction_counts(self) -> None:
        self.table.name_columns(["name", "metric", "value", "margin"])
        for name, row in self._rows("value", "margin"):
            if not 0 <= (margin := self.table.number(row["margin"])) <= 1:
                raise InputError(f"the margin '{row['margin']}' is not a share between 0 and 1")
            self._add(name, unprotect(row["metric"]), row["value"], tolerance=f"{margin * 100:f}%")

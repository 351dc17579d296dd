"""The files that say what PyTorch's dynamo benchmarks are expected to give, read as targets."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench_ci.formats import dynamo
from bench_ci.formats.cells import unprotect
from bench_ci.formats.collect import given
from bench_ci.formats.table import Header, Table, possible_headers
from bench_ci.formats.text import read_text
from bench_ci.model.target import DevicePattern, Target, TargetFile, TargetsDocument
from bench_ci.protocol import DEVICE_KINDS
from bench_ci.util.errors import InputError, suggestion

_SPEEDUP_COLUMN = "perf_speedup_target"
_SETTINGS = {"data_type": "dtype", "shape": "shapes", "wrapper": "wrapper", "backend": "backend"}


@dataclass
class _Found:
    table: Table
    kind: str | None = None
    targets: list[dict[str, Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    expected: dict[str, str] = field(default_factory=dict)

    def add(self, benchmark: str, metric: str, cell: str, **more: Any) -> None:
        value = self.table.number(cell)
        if not 0 <= value < math.inf or (value == 0 and metric != "graph_breaks"):
            raise InputError(f"'{cell.strip()}' cannot be a target for {metric}")
        self.targets.append({"benchmark": benchmark, "metric": metric, "value": value, **more})
        self.lines.append(self.table.line)


def read_imported_targets(path: Path) -> TargetFile | None:
    """Targets from a dynamo file, or None for a folder or a file of another kind."""
    if not path.is_file():
        return None
    text = read_text(path)
    if re.search(r"^targets:", text, re.MULTILINE):
        # A comment in a YAML file of ours could pass for a header.
        return None
    for header in possible_headers(text):
        if read := _reader(table := Table(str(path), text, header)):
            return _read(path, table, read)
        if header.keys[1:2] == ["compile_time_instruction_count"]:
            names = Header(["name", "metric", "value", "margin"], header.delimiter, header.offset, written=False)
            return _read(path, Table(str(path), text, names), _read_instruction_counts)
    return None


def _reader(table: Table) -> Callable[[_Found], None] | None:
    if table.has("name") and any(key.startswith(_SPEEDUP_COLUMN) for key in table.header.keys):
        return _read_speedups
    if table.has("name", "accuracy"):
        return _read_accuracy
    return _read_performance if table.has("name", "dev", "speedup") else None


def _read(path: Path, table: Table, read: Callable[[_Found], None]) -> TargetFile:
    found = _Found(table)
    try:
        read(found)
    except InputError as error:
        raise InputError(f"{table.where}: {error}") from error
    if not found.targets and not found.expected:
        raise InputError(f"{path} holds no targets")
    document = TargetsDocument(
        device=DevicePattern.model_validate({"kind": found.kind}),
        targets=[Target.model_validate(target) for target in found.targets],
    )
    return TargetFile(path, document, lambda index: f"{path}:{found.lines[index]}", expected=found.expected)


def _name(cell: str) -> str:
    """Empty for a row that is switched off."""
    if not (name := unprotect(cell)):
        raise InputError("the benchmark has no name")
    return "" if name.startswith("#") else name


def _read_accuracy(found: _Found) -> None:
    for row in found.table.rows(["graph_breaks"]):
        if not (name := _name(row["name"])):
            continue
        status = unprotect(row["accuracy"]).lower()
        if status not in dynamo.STATUSES:
            raise InputError(f"unknown accuracy status '{status:.60}'; {suggestion(status, dynamo.STATUSES)}")
        if name in found.expected:
            raise InputError(f"'{name}' is listed twice")
        found.expected[name] = "" if status.startswith("pass") else f"expected {status}"
        if status == "pass" and "graph_breaks" in row:
            found.add(name, "graph_breaks", row["graph_breaks"])


def _read_speedups(found: _Found) -> None:
    column, *others = (key for key in found.table.header.keys if key.startswith(_SPEEDUP_COLUMN))
    if others:
        raise InputError(f"both {column} and {others[0]} hold targets; keep the one for this machine")
    found.kind = "cpu"
    for row in found.table.rows([column]):
        if name := _name(row["name"]):
            case = given({ours: unprotect(row.get(theirs, "")).lower() for theirs, ours in _SETTINGS.items()})
            found.add(name, "speedup", row[column], case=case)
    # A performance CSV does not record these settings, so they count only where a name alone is not enough.
    listed = Counter(target["benchmark"] for target in found.targets)
    for target in found.targets:
        if listed[target["benchmark"]] == 1:
            del target["case"]


def _read_performance(found: _Found) -> None:
    """The file names no machine, so only its ratios can be targets."""
    for row in found.table.rows(list(dynamo.METRIC_COLUMNS)):
        if not (name := _name(row["name"])):
            continue
        kind = unprotect(row["dev"]).lower().partition(":")[0]
        if kind not in DEVICE_KINDS or found.kind not in (None, kind):
            raise InputError(
                f"targets belong to one device, {found.kind or ' or '.join(DEVICE_KINDS)}, but dev is '{kind}'"
            )
        found.kind = kind
        case = given({setting: found.table.setting(row, setting) for setting in ("batch_size", "tag")})
        found.add(name, "speedup", row["speedup"], case=case)
        if found.table.number(row.get("compression_ratio", "0")) != 0:
            found.add(name, "compression_ratio", row["compression_ratio"], case=case)


def _read_instruction_counts(found: _Found) -> None:
    for row in found.table.rows(["value", "margin"]):
        if name := _name(row["name"]):
            margin = found.table.number(row["margin"])
            if not 0 <= margin <= 1:
                raise InputError(f"the margin '{row['margin']}' is not a share between 0 and 1")
            found.add(name, unprotect(row["metric"]), row["value"], tolerance=f"{margin * 100:f}%")

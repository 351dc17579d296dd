"""Finds a report's traces on this machine. Results name them relative to their own file, wherever that has gone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench_ci.model.places import TRACE_SUFFIX
from bench_ci.model.verdict import Report
from bench_ci.util.grouping import grouped


def with_trace_paths(report: Report, places: Sequence[Path]) -> Report:
    """`places` are results files, or folders with some. A trace that is not there just once keeps its name."""
    if not any(row.traces for row in report.rows):
        return report
    folders = [place.parent / "traces" if place.is_file() else place for place in places]
    files = {file for folder in folders for file in folder.rglob(f"*{TRACE_SUFFIX}")}
    by_name = grouped(files, lambda file: "/".join(file.parts[-2:]))
    paths = {name: str(some[0]) for name, some in by_name.items() if len(some) == 1}
    rows = [replace(row, traces=[paths.get(name, name) for name in row.traces]) for row in report.rows]
    return replace(report, rows=rows)

"""What a format's module provides."""

from collections.abc import Callable
from dataclasses import dataclass

from bench_ci.formats.collect import Collector
from bench_ci.formats.json_file import JsonFile, Node
from bench_ci.formats.table import Table
from bench_ci.model.results import Results


@dataclass
class CsvFormat:
    name: str
    recognises: Callable[[list[str]], bool]
    """From the header's keys."""
    read: Callable[[Table, Collector], None]
    write: Callable[[list[Results]], str] | None = None


@dataclass
class JsonFormat:
    name: str
    recognises: Callable[[Node], bool]
    """From one record."""
    read: Callable[[JsonFile, Collector], None]
    write: Callable[[list[Results]], str] | None = None


Format = CsvFormat | JsonFormat

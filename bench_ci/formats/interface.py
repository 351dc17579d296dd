"""What a format's module provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from bench_ci.formats.collect import Collector
from bench_ci.formats.json_file import JsonFile
from bench_ci.formats.table import Table
from bench_ci.model.results import Results

File = TypeVar("File", Table, JsonFile)


@dataclass
class Format(Generic[File]):
    name: str
    kind: type[File]
    recognises: Callable[[File], bool]
    read: Callable[[File, Collector], None]
    write: Callable[[list[Results]], str] | None = None


def having(*layouts: str) -> Callable[[Table | JsonFile], bool]:
    """Recognises a file that has all the keys of one layout, which names them between spaces."""
    return lambda file: any(file.has(*layout.split()) for layout in layouts)

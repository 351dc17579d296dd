"""The CSV that `triton.testing.perf_report` saves: the x values, then a column for each provider."""

import re
from pathlib import Path

from bench_ci.formats.cells import unprotect
from bench_ci.formats.collect import Collector, given
from bench_ci.formats.interface import Format
from bench_ci.formats.metrics import direction_of_unit, meaning_of_unit
from bench_ci.formats.numbers import readings
from bench_ci.formats.table import Table
from bench_ci.model.base import spell
from bench_ci.util.errors import InputError

ADVICE = "Triton's CSV needs a unit, at the end of its name (add-ms.csv) or of each provider (Triton (GB/s))"
_SUFFIX = re.compile(r"(?i)\.[ct]sv(\.gz)?$")
# Without labels, only a fraction or a failure tells a measurement from a size.
_MEASURED = re.compile(r"[.,]\d{0,5}[1-9]\d*\s*$|E-|^\s*(nan|inf)?\s*$", re.IGNORECASE)
# Triton puts the plot's ylabel in brackets, and that may have brackets of its own: Torch (Time (ms)).
_LABELLED = re.compile(r"(.+?) ?\((?:.*\()?([^()]+)\)+")


def _plot(table: Table) -> tuple[str, str]:
    """Its name, and the unit with which that ends."""
    name = unprotect(_SUFFIX.sub("", Path(table.name).name))
    unit = re.split("[-_. ]", name)[-1].replace("Bps", "B/s")
    # A lone letter is likelier a dimension than seconds, hours or bytes.
    return name, unit if len(unit) > 1 and direction_of_unit(unit) else ""


def _labelled(table: Table) -> dict[str, tuple[str, str]]:
    """The provider and unit of each column that names them."""
    matches = (_LABELLED.fullmatch(unprotect(cell)) for cell in table.header)
    return {found[0]: (found[1], found[2]) for found in matches if found and direction_of_unit(found[2])}


def recognises(table: Table) -> bool:
    """Its header has no fixed word, so a log or a title could pass for one."""
    is_header = len(table.first_row) == len(table.header) and any(map(readings, map(unprotect, table.first_row)))
    named = _SUFFIX.search(table.name) and not table.has("metric")
    return bool(is_header and named and (_labelled(table) or _plot(table)[1]))


def read(table: Table, collector: Collector) -> None:
    (name, unit), columns = _plot(table), [column for column in map(unprotect, table.header) if column]
    if not (providers := _labelled(table)):
        rows = list(table.rows(columns, unprotect))
        first = next((key for key in columns if any(_MEASURED.search(row[key]) for row in rows)), columns[-1])
        if first == columns[0]:
            raise InputError(f"cannot tell the x columns from the providers; write each like {first} ({unit})")
        providers = {column: (column, unit) for column in columns[columns.index(first) :]}
    for row in table.rows(columns, unprotect):
        texts = {column: unprotect(cell) for column, cell in row.items() if column not in providers}
        sizes = {column: spell(table.number(text)) if readings(text) else text for column, text in texts.items()}
        for column, (provider, unit) in providers.items():
            draft = collector.case(collector.run(), name, given(sizes) | {"provider": provider})
            draft.add(meaning_of_unit(unit), table.number(row[column]))


FORMAT = Format("triton", Table, recognises, read)

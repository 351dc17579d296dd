"""The CSV that `triton.testing.perf_report` saves: the x values, then a column for each provider."""

import re
from pathlib import Path

from bench_ci.formats.cells import unprotect
from bench_ci.formats.collect import Collector, given
from bench_ci.formats.interface import Format
from bench_ci.formats.metrics import direction_of_unit, meaning_of_unit
from bench_ci.formats.table import Table

ADVICE = "Triton's CSV needs a unit, at the end of its name (add-ms.csv) or of each provider (Triton (GB/s))"
_SUFFIX = re.compile(r"(?i)\.[ct]sv(\.gz)?$")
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
    matches = (_LABELLED.fullmatch(unprotect(cell)) for cell in table.header.cells[1:])
    return {found[0]: (found[1], found[2]) for found in matches if found and direction_of_unit(found[2])}


def recognises(table: Table) -> bool:
    """Its header has no fixed word, so a log or a title could pass for one."""
    named = _SUFFIX.search(table.name) and not table.has("metric")
    return bool(named and (_labelled(table) or _plot(table)[1])) and table.is_above_numbers()


def read(table: Table, collector: Collector) -> None:
    (name, unit), columns = _plot(table), [column for column in map(unprotect, table.header.cells) if column]
    rows = list(table.rows(columns[1:], unprotect))
    # Without labels, only their fractions tell measurements from sizes.
    measured = (column for column in columns[1:] if any(re.search(r"\d[.,]0*[1-9]", row[column]) for row in rows))
    first = columns.index(next(measured, columns[-1]))
    providers = _labelled(table) or {column: (column, unit) for column in columns[first:]}
    for row in table.rows(list(providers), unprotect):
        sizes = {column: table.setting(row, column) for column in row if column not in providers}
        for column, (provider, unit) in providers.items():
            draft = collector.case(collector.run(), name, given(sizes) | {"provider": provider})
            draft.add(meaning_of_unit(unit), table.number(row[column]))


FORMAT = Format("triton", Table, recognises, read)

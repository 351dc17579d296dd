"""Plain CSV: benchmark, metric, value and unit, with any settings beside them."""

import math
import re
from datetime import timezone
from functools import partial

from bench_ci.formats.cells import protect, unprotect, write_rows
from bench_ci.formats.collect import CHECKS, Collector, Draft, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.lines import Line, lines
from bench_ci.formats.metrics import NoDirection, meaning, stated_direction
from bench_ci.formats.table import Row, Table, fold
from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS
from bench_ci.model.metrics import COUNTED_NOTE, SIGNED_NOTE
from bench_ci.model.results import Results
from bench_ci.model.units import direction
from bench_ci.util.errors import InputError

REQUIRED = ("benchmark", "metric", "value", "unit")
_OPTIONAL = ("device", "commit", "timestamp", "target")
# These notes carry what the other columns cannot, so that a failure survives an export.
_READ_NOTES = ("meta.status", "meta.reason", "meta.better", "meta.known_failure")
OWN = (*REQUIRED, *_OPTIONAL, *_READ_NOTES)
SETTING = "setting."


def column_key(cell: str, keep_case: bool = True) -> str:
    if fold(cell) in OWN or fold(cell) in DEFAULTS:
        return fold(cell)
    name = re.sub(r"(?i)^meta\.", "meta.", unprotect(cell))
    return name if keep_case else name.lower()


def read(table: Table, collector: Collector) -> None:
    # M and m can be two parameters, but under a header typed as BENCHMARK or Benchmark the case means nothing.
    key = partial(column_key, keep_case="benchmark" in map(str.strip, table.header))
    others = [name for name in map(key, table.header) if name and name not in OWN]
    notes = [name for name in others if name.startswith("meta.")]
    settings = [name for name in others if name not in notes]
    # It is a setting like any other, but a row that it marks as failed must not pass.
    status_column = next((name for name in settings if fold(name) == "status"), "")
    # A long history repeats these cells, and reading them is much of a row's cost.
    runs: dict[object, Results] = {}
    chosen: dict[object, dict[str, str]] = {}
    for row in table.rows(["value", "target"], key):
        if (when := (row.get("device", ""), row.get("commit", ""), row.get("timestamp"))) not in runs:
            runs[when] = collector.run(unprotect(when[0]), unprotect(when[1]), table.date(row))
        if (cells := tuple(map(row.get, settings))) not in chosen:
            filled = (name for name in settings if row[name].strip())
            chosen[cells] = {name.removeprefix(SETTING): table.setting(row, name) for name in filled}
        draft = collector.case(runs[when], unprotect(row["benchmark"]), chosen[cells])
        if notes:
            draft.meta.update(given({name.removeprefix("meta."): unprotect(row[name]) for name in notes}))
        _read_row(table, row, draft, status_column)


def _read_row(table: Table, row: Row, draft: Draft, status_column: str) -> None:
    metric, unit = unprotect(row["metric"]), unprotect(row["unit"])
    status, reason = unprotect(row.get("meta.status", "")).lower(), unprotect(row.get("meta.reason", ""))
    draft.known_failure = draft.known_failure or unprotect(row.get("meta.known_failure", ""))
    value, target = table.number(row["value"]), table.target(row.get("target", ""))
    statuses = (status, unprotect(row.get(status_column, "")).lower())
    if any(statuses) and not all(draft.ran(word, reason, metric) for word in statuses):
        return
    if metric.lower() == "accuracy":
        draft.check(status if status in CHECKS else _accuracy_status(value, unit, target), reason, value)
    elif math.isnan(value):
        draft.fail(reason or f"the file records {metric} as '{row['value'].strip()}', not as a number", metric)
    else:
        better = stated_direction(row.get("meta.better", "").strip(), "meta.better")
        try:
            draft.add(meaning(metric, unit, better), value, target)
        except NoDirection as error:
            raise InputError(f"{error}; add a column meta.better that says higher or lower") from error


def _accuracy_status(value: float, unit: str, target: float) -> str:
    if unit.lower() != "ratio" or not math.isnan(target):
        raise InputError(
            "accuracy is the output's error as a ratio of the error allowed, and takes no target; "
            "give a model's score another name, such as top1_accuracy"
        )
    return "pass" if 0 <= value <= 1 else "wrong"


def write(all_results: list[Results]) -> str:
    rows = [_row(line) for line in lines(all_results)]
    used = {name for row in rows for name, cell in row.items() if cell}
    others = sorted(used - set(OWN), key=lambda name: (name.startswith("meta."), name))
    columns = [*REQUIRED, *(name for name in (*_OPTIONAL, *others, *_READ_NOTES) if name in used)]
    return write_rows([[protect(name) for name in columns], *([row.get(name, "") for name in columns] for row in rows)])


def _row(line: Line) -> Row:
    results, result = line.results, line.result
    # A mark is read as a note of the whole case, but belongs only on the lines that need it.
    notes = {name: note for name, note in result.meta.items() if name not in (COUNTED_NOTE, SIGNED_NOTE)} | line.marks
    texts = {
        **{f"meta.{name}": note for name, note in notes.items() if fold(f"meta.{name}") not in OWN},
        "benchmark": result.case.benchmark,
        "metric": line.metric,
        "value": "" if line.value is None else spell(line.value),
        "unit": line.unit,
        "device": "" if results.device.id == "unknown" else results.device.id,
        "commit": results.revision.commit,
        "timestamp": results.timestamp.astimezone(timezone.utc).isoformat() if results.timestamp else "",
        "target": "" if line.target is None else spell(line.target),
        "meta.status": line.status,
        "meta.reason": line.reason[:10_000],
        "meta.better": line.better if line.better and line.better != direction(line.metric, line.unit) else "",
        "meta.known_failure": result.known_failure,
    }
    # A lone apostrophe is the empty text, since an empty cell is a setting that the case does not have.
    settings = {_column(name): protect(text) or "'" for name, text in result.case.chosen.items()}
    return {name: protect(text) for name, text in texts.items()} | settings


def _column(setting: str) -> str:
    taken = fold(setting) in (*OWN, "status", "") or setting.startswith(("meta.", SETTING))
    return SETTING + setting if taken or column_key(protect(setting)) != setting else setting


FORMAT = Format("csv", Table, having(" ".join(REQUIRED)), read, write)

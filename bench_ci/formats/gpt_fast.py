"""PyTorch's micro-benchmark CSV, in its current layout and the earlier, wide one."""

import re

from bench_ci.formats.cells import protect, unprotect, write_rows
from bench_ci.formats.collect import Collector, given
from bench_ci.formats.interface import Format
from bench_ci.formats.lines import Line, lines
from bench_ci.formats.metrics import Meaning, meaning, split_unit
from bench_ci.formats.table import Table
from bench_ci.model.base import spell
from bench_ci.model.case import Case
from bench_ci.model.metrics import STANDARD
from bench_ci.model.results import Results
from bench_ci.model.units import direction
from bench_ci.util.errors import InputError

COLUMNS = ("name", "metric", "target", "actual", "dtype", "device", "arch", "is_model")
V3_NAME = "PyTorch gpt-fast benchmark"
_UNITS = {"memory_bandwidth": "GB/s", "compilation_time": "s"}
_CASE_ID = re.compile(r"(.+?)\[([\w.]+=[^,=\[\]]*(?:,[\w.]+=[^,=\[\]]*)*)\]")
_UTILIZATION_NOTE = (
    "A flops_utilization above 1 is no share of a peak. "
    "PyTorch's script multiplies by time where it should divide, so its figure rises when the code slows."
)


def recognises(table: Table) -> bool:
    return table.has("name") and (table.has("metric", "actual") or any("[actual]" in key for key in table.keys))


def meaning_of(label: str) -> Meaning:
    metric, unit = split_unit(label)
    return meaning(metric, unit or _UNITS.get(metric.lower(), ""))


def read(table: Table, collector: Collector) -> None:
    wide = sorted(key.removesuffix("[actual]") for key in table.keys if key.endswith("[actual]"))
    numeric = ["actual", "target", *(f"{metric}[{part}]" for metric in wide for part in ("actual", "target"))]
    for row in table.rows(numeric):
        kind, arch = unprotect(row.get("device", "")), unprotect(row.get("arch", ""))
        run = collector.run(f"{kind.partition(':')[0]}/{arch}" if arch else kind)
        benchmark, settings = _split_id(unprotect(row["name"]))
        # The wide layout keeps the dtype in a column called mode.
        dtype = unprotect(row.get("dtype", row.get("mode", "") if wide else "")).lower()
        draft = collector.case(run, benchmark, settings | given({"dtype": dtype}))
        draft.meta |= given({"is_model": unprotect(row.get("is_model", "")).lower()})
        readings = [(metric, row[f"{metric}[actual]"], row.get(f"{metric}[target]", "")) for metric in wide]
        for label, actual, target in readings or [(unprotect(row["metric"]), row["actual"], row.get("target", ""))]:
            if label.lower() == "error":
                draft.fail("the file records an error")
            elif label.lower() == "wrong":
                draft.check("wrong", "the file records a wrong output")
            else:
                meant, value = meaning_of(label), table.number(actual)
                draft.add(meant, value, table.target(target))
                if meant.metric == "flops_utilization" and value > 1:
                    run.notes.append(_UTILIZATION_NOTE)


def _split_id(name: str) -> tuple[str, dict[str, str]]:
    """The layout has no column for settings other than dtype, so `write` puts them in the name."""
    if found := _CASE_ID.fullmatch(name):
        return found[1], dict(pair.split("=") for pair in found[2].split(","))
    return name, {}


def write(all_results: list[Results]) -> str:
    kept = [line for line in lines(all_results) if line.better or line.status in ("error", "wrong")]
    # The layout has no place for a direction, or for the marks that keep a line from failing a gate.
    kept = [line for line in kept if not line.marks and not _needs_direction(line)]
    if not kept:
        raise InputError("there are no measurements to write")
    return write_rows([COLUMNS, *(_row(line) for line in kept)])


def _needs_direction(line: Line) -> bool:
    return bool(line.result.definition and line.better and line.better != direction(line.metric, line.unit))


def _row(line: Line) -> list[str]:
    result, settings, device = line.result, line.result.case.chosen, line.results.device
    dtype = settings.pop("dtype", "")
    name = Case(benchmark=result.case.benchmark, settings={**settings}).id
    implied = not line.unit or (line.metric in STANDARD and line.unit in ("x", "ratio", "count", "tokens/s"))
    metric = line.status or (line.metric if implied else f"{line.metric}({line.unit})")
    target, actual = ("" if number is None or line.status else spell(number) for number in (line.target, line.value))
    is_model = result.meta.get("is_model") == "true" or result.measurement("token_per_sec") is not None
    cells = [name, metric, target, actual, dtype, device.kind or ("" if device.arch else device.name), device.arch]
    return [*map(protect, cells), str(is_model)]


FORMAT = Format("gpt-fast", Table, recognises, read, write)

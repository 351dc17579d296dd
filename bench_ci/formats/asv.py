"""The result files of airspeed velocity: one for each machine, commit and environment."""

import itertools
import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from bench_ci.formats.collect import Collector, device_id, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Imported, Items, JsonFile, Number, Text, at
from bench_ci.formats.metrics import Meaning, direction_of_unit, meaning, meaning_of_unit
from bench_ci.formats.text import read_text
from bench_ci.util.errors import InputError

_TYPES = {"time": meaning("latency", "s"), "peakmem": meaning("peak_memory", "B"), "mem": meaning("memory", "B")}


class _Run(Imported):
    commit_hash: Text
    date: Date
    env_name: Text = ""
    machine: Text = at("params", "machine")
    arch: Text = at("params", "arch")
    result_columns: list[Text]
    results: dict[Text, list[Any]]


class _Benchmark(Imported):
    """Its row of a run, and its entry in benchmarks.json."""

    result: list[Number | None] | None = None
    params: Items[list[Text]] = []
    version: Text = ""
    param_names: Items[Text] = []
    unit: Text = ""


def read(file: JsonFile, collector: Collector) -> None:
    if not file.has("result_columns"):
        raise InputError("these results are in asv's earlier format; `asv update` converts them")
    index = Path(file.name).absolute().parent.parent / "benchmarks.json"
    entries = _entries(index, index.stat().st_mtime_ns) if index.is_file() else {}
    for found in map(_Run.model_validate, file.records()):
        run = collector.run(device_id("cpu", found.arch, found.machine), found.commit_hash, found.date)
        for name, cells in found.results.items():
            entry = _Benchmark.model_validate(entries.get(name, {}))
            row = _Benchmark.model_validate(dict(zip(found.result_columns, cells, strict=False)))
            # The index describes only today's benchmarks. Unnamed parameters are called as asv calls them.
            numbered = [f"param{number}" for number in range(1, len(row.params) + 1)]
            names = entry.param_names if len(entry.param_names) == len(row.params) else numbered
            if row.result and len(row.result) != math.prod(map(len, row.params)):
                raise InputError(f"{name} does not have one result for each combination of its parameters")
            results = row.result or itertools.repeat(None)
            for values, value in zip(itertools.product(*row.params), results, strict=False):
                settings = {key: text.strip("'") for key, text in zip(names, values, strict=True)}
                draft = collector.case(run, name, given({"env": found.env_name}) | settings)
                draft.definition = row.version
                if value is None:
                    draft.fail("asv records a failure")
                elif math.isnan(value):
                    draft.skip("asv skipped it")
                else:
                    draft.add(_meaning(name, entry.unit), value)


@lru_cache(maxsize=1)
def _entries(index: Path, modified: int) -> Any:
    return next(JsonFile(str(index), read_text(index)).records())


def _meaning(name: str, unit: str) -> Meaning:
    """The start of a function's name gives its type. asv takes lower for better, which no rate is."""
    kind = re.match("time|peakmem|mem", name.rpartition(".")[2].lower())
    return _TYPES[kind[0]] if kind else meaning_of_unit(unit, direction_of_unit(unit) or "lower")


FORMAT = Format("asv", JsonFile, having("commit_hash results params"), read)

"""github-action-benchmark's custom JSON, and the data.js in which it keeps a history."""

import re
from collections import Counter
from pathlib import Path

from pydantic import TypeAdapter

from bench_ci.formats.collect import Collector, Draft, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Imported, Items, JsonFile, Number, Text, at
from bench_ci.formats.metrics import direction_of_unit, meaning_of_unit
from bench_ci.model.metrics import Better
from bench_ci.util.errors import InputError


class _Bench(Imported):
    name: Text
    unit: Text = ""
    value: Number = at("value")
    range: Text = ""
    extra: Text = ""


class _Entry(Imported):
    commit: Text = at("commit", "id")
    committed: Date = at("commit", "timestamp")
    date: Date = None
    tool: Text = ""
    benches: Items[_Bench] = []


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        if isinstance(record, dict) and "entries" in record:
            _read_history(TypeAdapter(dict[Text, Items[_Entry]]).validate_python(record["entries"]), collector)
        else:
            bench = _Bench.model_validate(record)
            # The action takes the direction from its `tool` input, which is not in the file.
            better = _stated(bench.name) or _stated(Path(file.name).name)
            _read_bench(bench, collector.case(collector.run(), bench.name), better)


def _read_history(suites: dict[str, list[_Entry]], collector: Collector) -> None:
    names = [{bench.name for entry in entries for bench in entry.benches} for entries in suites.values()]
    uses = Counter(name for of_suite in names for name in of_suite)
    for suite, entries in suites.items():
        for entry in entries:
            run = collector.run("", entry.commit, entry.date or entry.committed)
            usual: Better = "higher" if entry.tool in ("benchmarkjs", "pytest") else "lower"
            for bench in entry.benches:
                draft = collector.case(run, bench.name, {"suite": suite} if uses[bench.name] > 1 else {})
                better = _stated(entry.tool) or direction_of_unit(bench.unit) or (usual if entry.tool else None)
                _read_bench(bench, draft, better)


def _stated(text: str) -> Better | None:
    letters = re.sub(r"[^a-z]", "", text.lower())
    return "higher" if "biggerisbetter" in letters else "lower" if "smallerisbetter" in letters else None


def _read_bench(bench: _Bench, draft: Draft, better: Better | None) -> None:
    if not (better or direction_of_unit(bench.unit)):
        raise InputError(f"'{bench.name}' has no direction; put BiggerIsBetter or SmallerIsBetter in the file's name")
    draft.add(meaning_of_unit(bench.unit, better), bench.value)
    draft.meta |= given({"range": bench.range, "extra": bench.extra})


_LAYOUTS = ("name value unit", "entries lastUpdate", "entries repoUrl")
FORMAT = Format("github-action-benchmark", JsonFile, having(*_LAYOUTS), read)

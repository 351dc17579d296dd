"""github-action-benchmark's custom JSON, and the data.js in which it keeps a history."""

import re
from collections import Counter
from pathlib import Path

from bench_ci.formats.collect import Collector, Draft, given
from bench_ci.formats.interface import JsonFormat
from bench_ci.formats.json_file import JsonFile, Node
from bench_ci.formats.metrics import Meaning, NoDirection, base_unit, direction_of_unit, meaning
from bench_ci.model.metrics import Better
from bench_ci.util.errors import InputError

_METRICS = {"s": "latency", "B": "memory", "tokens/s": "token_per_sec"}
_HIGHER_TOOLS = ("benchmarkjs", "pytest")


def recognises(record: Node) -> bool:
    return (
        record.has("name", "value", "unit") or record.has("entries", "lastUpdate") or record.has("entries", "repoUrl")
    )


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        if record.has("entries"):
            _read_history(record["entries"], collector)
            continue
        name = record["name"].required_text()
        # The action takes the direction from its `tool` input, which is not in the file.
        better = _stated(name) or _stated(Path(file.name).name)
        try:
            _read_bench(record, collector.case(collector.run(), name), better)
        except NoDirection as error:
            raise InputError(
                f"cannot tell whether higher or lower is better for '{name}'; "
                "put BiggerIsBetter or SmallerIsBetter in the file's name"
            ) from error


def _read_history(entries: Node, collector: Collector) -> None:
    suites = Counter(name for suite in entries.members() for name in _names(entries[suite]))
    for suite in entries.members():
        for entry in entries[suite].each():
            timestamp = entry["date"].date() or entry["commit"]["timestamp"].date()
            run, tool = collector.run("", entry["commit"]["id"].text(), timestamp), entry["tool"].text()
            for bench in entry["benches"].each():
                name = bench["name"].required_text()
                draft = collector.case(run, name, {"suite": suite} if suites[name] > 1 else {})
                try:
                    _read_bench(bench, draft, _stated(tool))
                except NoDirection:
                    if not tool:
                        raise
                    _read_bench(bench, draft, "higher" if tool in _HIGHER_TOOLS else "lower")


def _names(suite: Node) -> set[str]:
    return {bench["name"].text() for entry in suite.each() for bench in entry["benches"].each()}


def _stated(text: str) -> Better | None:
    letters = re.sub(r"[^a-z]", "", text.lower())
    return "higher" if "biggerisbetter" in letters else "lower" if "smallerisbetter" in letters else None


def _read_bench(bench: Node, draft: Draft, better: Better | None) -> None:
    draft.add(_meaning(bench["unit"].text(), better), bench["value"].number())
    draft.meta |= given({name: bench[name].text() for name in ("range", "extra")})


def _meaning(unit: str, better: Better | None) -> Meaning:
    """The format names no metric, so the unit does."""
    natural = direction_of_unit(unit)
    if natural is None or better not in (None, natural):
        return meaning("value", unit, better)
    return meaning(_METRICS.get(base_unit(unit) or "", "throughput" if natural == "higher" else "value"), unit)


FORMAT = JsonFormat("github-action-benchmark", recognises, read)

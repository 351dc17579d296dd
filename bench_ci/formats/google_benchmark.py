"""The JSON that Google Benchmark writes."""

from bench_ci.formats.collect import Collector, Draft
from bench_ci.formats.interface import JsonFormat
from bench_ci.formats.json_file import JsonFile, Node
from bench_ci.formats.metrics import meaning

_RATES = {"bytes_per_second": meaning("memory_bandwidth", "B/s"), "items_per_second": meaning("throughput", "items/s")}
# Single repetitions say most. A file may have been asked to hold only their summaries.
_BEST_FIRST = ("", "median", "mean")


def recognises(record: Node) -> bool:
    return record.has("context", "benchmarks")


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        run = collector.run("cpu", timestamp=record["context"]["date"].date())
        names = {entry["name"].text() for entry in record["benchmarks"].each()}
        present = {_identity(entry, names) for entry in record["benchmarks"].each()}
        for entry in record["benchmarks"].each():
            name, aggregate = _identity(entry, names)
            if entry["error_occurred"].flag():
                collector.case(run, name).fail(entry["error_message"].text())
            elif entry["skipped"].flag():
                collector.case(run, name).skip(entry["skip_message"].text())
            elif aggregate == next((best for best in _BEST_FIRST if (name, best) in present), None):
                _read_entry(entry, collector.case(run, name))


def _identity(entry: Node, names: set[str]) -> tuple[str, str]:
    """The benchmark, and which summary of it this entry is."""
    name = entry["name"].required_text()
    if entry["run_name"].text():
        return entry["run_name"].text(), entry["aggregate_name"].text()
    # Older releases tell a summary only by the end of its name, and summaries never come alone.
    stem, _, ending = name.rpartition("_")
    summarised = f"{stem}_stddev" in names or f"{stem}_RMS" in names
    return (stem, ending) if summarised and ending in ("mean", "median", "stddev", "BigO", "RMS") else (name, "")


def _read_entry(entry: Node, draft: Draft) -> None:
    unit = entry["time_unit"].required_text()
    draft.add(meaning("latency", unit), entry["real_time"].number())
    if entry.has("cpu_time"):
        draft.add(meaning("cpu_time", unit), entry["cpu_time"].number())
    for key, meant in _RATES.items():
        if entry.has(key):
            draft.add(meant, entry[key].number())


FORMAT = JsonFormat("google-benchmark", recognises, read)

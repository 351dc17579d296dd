"""The JSON that Google Benchmark writes."""

from bench_ci.formats.collect import Collector, Draft
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Flag, Imported, Items, JsonFile, Number, Text, at
from bench_ci.formats.metrics import meaning

# Single repetitions say most. A file may have been asked to hold only their summaries.
_BEST_FIRST = ("", "median", "mean")


class _Entry(Imported):
    name: Text
    run_name: Text = ""
    aggregate_name: Text = ""
    error_occurred: Flag = False
    error_message: Text = ""
    skipped: Flag = False
    skip_message: Text = ""
    time_unit: Text = ""
    real_time: Number = at("real_time")
    cpu_time: Number | None = None
    bytes_per_second: Number | None = None
    items_per_second: Number | None = None


class _Report(Imported):
    date: Date = at("context", "date")
    benchmarks: Items[_Entry]


def read(file: JsonFile, collector: Collector) -> None:
    for report in map(_Report.model_validate, file.records()):
        run = collector.run("cpu", timestamp=report.date)
        names = {entry.name for entry in report.benchmarks}
        present = {_identity(entry, names) for entry in report.benchmarks}
        for entry in report.benchmarks:
            name, aggregate = _identity(entry, names)
            if entry.error_occurred:
                collector.case(run, name).fail(entry.error_message)
            elif entry.skipped:
                collector.case(run, name).skip(entry.skip_message)
            elif aggregate == next((best for best in _BEST_FIRST if (name, best) in present), None):
                _read_entry(entry, name, collector.case(run, name))


def _identity(entry: _Entry, names: set[str]) -> tuple[str, str]:
    """The benchmark, and which summary of it this entry is."""
    if entry.run_name:
        return entry.run_name, entry.aggregate_name
    # Older releases tell a summary only by the end of its name, and summaries never come alone.
    stem, _, ending = entry.name.rpartition("_")
    summarised = f"{stem}_stddev" in names or f"{stem}_RMS" in names
    return (stem, ending) if summarised and ending in ("mean", "median", "stddev", "BigO", "RMS") else (entry.name, "")


def _read_entry(entry: _Entry, name: str, draft: Draft) -> None:
    draft.add(meaning("latency", entry.time_unit), entry.real_time)
    # A benchmark that declares another clock, as one for a GPU does, spends its CPU time waiting.
    if entry.cpu_time is not None and not {"real_time", "manual_time"} & set(name.split("/")[1:]):
        draft.add(meaning("cpu_time", entry.time_unit), entry.cpu_time)
    if entry.bytes_per_second is not None:
        draft.add(meaning("memory_bandwidth", "B/s"), entry.bytes_per_second)
    if entry.items_per_second is not None:
        draft.add(meaning("throughput", "items/s"), entry.items_per_second)


FORMAT = Format("google-benchmark", JsonFile, having("context benchmarks"), read)

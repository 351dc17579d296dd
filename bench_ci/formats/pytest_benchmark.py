"""The JSON that pytest-benchmark saves."""

from bench_ci.formats.collect import Collector, device_id, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Flag, Imported, Items, JsonFile, Number, Text, at
from bench_ci.formats.metrics import meaning


class _Benchmark(Imported):
    name: Text = ""
    fullname: Text = ""
    median: Number = at("stats", "median")


class _Session(Imported):
    datetime: Date = None
    arch: Text = at("machine_info", "machine")
    brand_raw: Text = at("machine_info", "cpu", "brand_raw")
    brand: Text = at("machine_info", "cpu", "brand")
    python: Text = at("machine_info", "python_version")
    commit: Text = at("commit_info", "id")
    branch: Text = at("commit_info", "branch")
    dirty: Flag = at("commit_info", "dirty")
    benchmarks: Items[_Benchmark]


def read(file: JsonFile, collector: Collector) -> None:
    for session in map(_Session.model_validate, file.records()):
        device = device_id("cpu", session.arch, _known(session.brand_raw or session.brand))
        run = collector.run(device, _known(session.commit), session.datetime)
        run.revision.branch, run.revision.dirty = _known(session.branch), session.dirty
        run.software |= given({"python": session.python})
        for benchmark in session.benchmarks:
            collector.case(run, benchmark.fullname or benchmark.name).add(meaning("latency", "s"), benchmark.median)


def _known(text: str) -> str:
    return "" if text in ("unknown", "(unknown)", "unversioned", "(detached head)") else text


FORMAT = Format("pytest-benchmark", JsonFile, having("benchmarks machine_info", "benchmarks commit_info"), read)

"""The JSON that pytest-benchmark saves."""

from bench_ci.formats.collect import Collector, device_id, given
from bench_ci.formats.interface import JsonFormat
from bench_ci.formats.json_file import JsonFile, Node
from bench_ci.formats.metrics import meaning


def recognises(record: Node) -> bool:
    return record.has("benchmarks", "machine_info") or record.has("benchmarks", "commit_info")


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        machine, revision = record["machine_info"], record["commit_info"]
        processor = machine["cpu"]["brand_raw"].text() or machine["cpu"]["brand"].text()
        device = device_id("cpu", machine["machine"].text(), _known(processor))
        run = collector.run(device, _known(revision["id"].text()), record["datetime"].date())
        run.revision |= {"branch": _known(revision["branch"].text()), "dirty": revision["dirty"].flag()}
        run.software |= given({"python": machine["python_version"].text()})
        for benchmark in record["benchmarks"].each():
            draft = collector.case(run, benchmark["fullname"].text() or benchmark["name"].required_text())
            draft.add(meaning("latency", "s"), benchmark["stats"]["median"].number())


def _known(text: str) -> str:
    return "" if text in ("unknown", "(unknown)", "unversioned", "(detached head)") else text


FORMAT = JsonFormat("pytest-benchmark", recognises, read)

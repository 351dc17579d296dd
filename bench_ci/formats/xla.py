"""The results.jsonl of pytorch/xla's benchmark runner."""

import math
import statistics

from bench_ci.formats.collect import Collector, Draft, device_id, given
from bench_ci.formats.interface import JsonFormat
from bench_ci.formats.json_file import JsonFile, Node
from bench_ci.formats.metrics import meaning

_MODES = {"eval": "inference", "train": "training"}
_NOT_VERIFIED = ("", "VERIFIER_SKIPPED", "VERIFIER_DIDNT_RUN")


def recognises(record: Node) -> bool:
    return record.has("model", "experiment")


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        run = collector.run(_device(record["experiment"]), timestamp=record["timestamp"].date())
        settings = _settings(record)
        draft = collector.case(run, record["model"]["model_name"].required_text(), settings)
        code = record["verification_code"].text().upper()
        if record["metrics"]["error"].value is not None:
            draft.fail(record["metrics"]["error"].text()[-2000:])
        elif code in _NOT_VERIFIED:
            _read_times(record, draft, compiled=settings["backend"] != "eager")
        elif code in ("PASS", "FAIL"):
            draft.check("pass" if code == "PASS" else "wrong", f"verification_code is {code}")
            if _times(record, "per_iter_time")[1:]:
                _read_times(record, draft, compiled=settings["backend"] != "eager")
        else:
            draft.fail(f"verification_code is {code}")


def _device(experiment: Node) -> str:
    kind, model = experiment["accelerator"].text().lower(), experiment["accelerator_model"].text()
    if model.startswith("One of "):
        # The runner lists every GPU in the machine.
        models = sorted({name.strip() for name in model.removeprefix("One of ").split(",")} - {""})
        model = models[0] if len(models) == 1 else "One of " + ", ".join(models)
    return device_id(kind, "" if kind == "cpu" else model, model)


def _settings(record: Node) -> dict[str, str]:
    experiment = record["experiment"]
    test, dynamo, xla = experiment["test"].text(), experiment["dynamo"].text(), experiment["xla"].text()
    settings = {
        "suite": record["model"]["suite_name"].text(),
        "backend": dynamo or ("xla-lazy" if xla else "eager"),
        "mode": _MODES.get(test, test),
        "xla": "" if xla == "PJRT" else xla,
        **{name: experiment[name].text() for name in ("batch_size", "xla_flags", "torch_xla2")},
        "enable_functionalization": "true" if experiment["enable_functionalization"].flag() else "",
    }
    return given(settings)


def _times(record: Node, name: str) -> list[float]:
    return [entry.number() for entry in record["metrics"][name].each()]


def _read_times(record: Node, draft: Draft, compiled: bool) -> None:
    """The first entry of each list includes compiling."""
    steady, totals = _times(record, "per_iter_time")[1:], _times(record, "total_time")
    if not steady:
        draft.fail("the file has no per_iter_time after the first repeat, which includes compiling")
    elif not all(0 < seconds < math.inf for seconds in steady + totals):
        draft.fail("the file records a time that is zero, negative or no number")
    else:
        draft.add(meaning("latency", "s"), statistics.median(steady), samples=steady)
        if compiled and totals[1:] and (extra := totals[0] - statistics.median(totals[1:])) > 0:
            draft.add(meaning("compilation_time", "s"), extra)


FORMAT = JsonFormat("xla", recognises, read)

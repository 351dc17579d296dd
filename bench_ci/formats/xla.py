"""The results.jsonl of pytorch/xla's benchmark runner."""

import math
import statistics

from bench_ci.formats.collect import Collector, Draft, device_id, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Flag, Imported, Items, JsonFile, Members, Number, Text, as_text, at
from bench_ci.formats.metrics import meaning

_MODES = {"eval": "inference", "train": "training"}
_NOT_VERIFIED = ("", "VERIFIER_SKIPPED", "VERIFIER_DIDNT_RUN")


class _Record(Imported):
    name: Text = at("model", "model_name")
    suite: Text = at("model", "suite_name")
    experiment: Members
    functionalized: Flag = at("experiment", "enable_functionalization")
    timestamp: Date = None
    verification_code: Text = ""
    error: object = at("metrics", "error")
    per_iter_time: Items[Number] = at("metrics", "per_iter_time")
    total_time: Items[Number] = at("metrics", "total_time")

    def option(self, name: str) -> str:
        return as_text(self.experiment.get(name))


def read(file: JsonFile, collector: Collector) -> None:
    for record in map(_Record.model_validate, file.records()):
        settings, code = _settings(record), record.verification_code.upper()
        draft = collector.case(collector.run(_device(record), timestamp=record.timestamp), record.name, settings)
        if record.error is not None:
            draft.fail(as_text(record.error)[-2000:])
        elif code not in ("PASS", "FAIL", *_NOT_VERIFIED):
            draft.fail(f"verification_code is {code}", "accuracy")
        else:
            if code in ("PASS", "FAIL"):
                draft.check("pass" if code == "PASS" else "wrong", f"verification_code is {code}")
            if code in _NOT_VERIFIED or record.per_iter_time[1:]:
                _read_times(record, draft, compiled=settings["backend"] != "eager")


def _device(record: _Record) -> str:
    kind, model = record.option("accelerator").lower(), record.option("accelerator_model")
    if model.startswith("One of "):
        # The runner lists every GPU in the machine.
        models = sorted({name.strip() for name in model.removeprefix("One of ").split(",")} - {""})
        model = models[0] if len(models) == 1 else "One of " + ", ".join(models)
    return device_id(kind, "" if kind == "cpu" else model, model)


def _settings(record: _Record) -> dict[str, str]:
    test, xla = record.option("test"), record.option("xla")
    settings = {
        "suite": record.suite,
        "backend": record.option("dynamo") or ("xla-lazy" if xla else "eager"),
        "mode": _MODES.get(test, test),
        "xla": "" if xla == "PJRT" else xla,
        **{name: record.option(name) for name in ("batch_size", "xla_flags", "torch_xla2")},
        "enable_functionalization": "true" if record.functionalized else "",
    }
    return given(settings)


def _read_times(record: _Record, draft: Draft, compiled: bool) -> None:
    """The first entry of each list includes compiling."""
    steady, totals = record.per_iter_time[1:], record.total_time
    if not steady:
        draft.fail("the file has no per_iter_time after the first repeat, which includes compiling", "latency")
    elif not all(0 < seconds < math.inf for seconds in steady + totals):
        draft.fail("the file records a time that is zero, negative or no number", "latency")
    else:
        draft.add(meaning("latency", "s"), statistics.median(steady), samples=steady)
        if compiled and totals[1:] and (extra := totals[0] - statistics.median(totals[1:])) > 0:
            draft.add(meaning("compilation_time", "s"), extra)


FORMAT = Format("xla", JsonFile, having("model experiment"), read)

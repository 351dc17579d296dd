"""PyTorch's v3 benchmark records, read. They have no field for a unit or a direction."""

import math
import re
from collections.abc import Iterator
from typing import Any

from bench_ci.formats import dynamo, gpt_fast, vllm
from bench_ci.formats.cells import respell
from bench_ci.formats.collect import CHECKS, Collector, Draft, device_id, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Imported, Items, JsonFile, Members, Number, Text, as_text, at
from bench_ci.formats.metrics import Meaning, NoDirection, meaning, needs_unit, split_unit, stated_direction
from bench_ci.formats.pytorch_v3_writer import OUR_NAME, write
from bench_ci.model.device import canonical_arch
from bench_ci.model.metrics import COUNTED_NOTE, SIGNED_NOTE
from bench_ci.model.results import Results
from bench_ci.protocol import DEVICE_KINDS

_NOT_SETTINGS = ("device", "arch", "description")
_UNIT_AT_END = re.compile(r"(.+)_(s|ms|us|ns|sec|seconds|bytes|kb|mb|gb)", re.IGNORECASE)


class _Record(Imported):
    timestamp: Date = None
    head_sha: Text = ""
    head_branch: Text = ""
    repo: Text = ""
    workflow_id: Text = ""
    run_attempt: Text = ""
    runner: Members = at("runners", 0)
    inputs: Members = {}
    suite: Text = at("benchmark", "name")
    mode: Text = at("benchmark", "mode")
    dtype: Text = at("benchmark", "dtype")
    suite_info: Members = at("benchmark", "extra_info")
    arguments: object = at("benchmark", "extra_info", "args")
    name: Text = at("model", "name")
    backend: Text = at("model", "backend")
    model_info: Members = at("model", "extra_info")
    metric: Members = {}
    label: Text = at("metric", "name")
    values: Items[Number] = at("metric", "benchmark_values")
    target: Number = at("metric", "target_value")
    metric_info: Members = at("metric", "extra_info")

    def note(self, name: str) -> str:
        return as_text(self.metric_info.get(name))


def recognises(file: JsonFile) -> bool:
    is_nested = (isinstance(one, dict) and isinstance(one.get("metric"), dict) for one in file.records())
    return having("metric model", "metric benchmark")(file) and any(is_nested)


def read(file: JsonFile, collector: Collector) -> None:
    # A record without a metric holds only a job's metadata.
    for record in (record for record in map(_Record.model_validate, file.records()) if record.metric):
        run = collector.run(_device(record), record.head_sha, record.timestamp)
        _read_job(record, run)
        draft = collector.case(run, record.name or record.suite, _settings(record))
        try:
            _read_metric(record, draft)
        except NoDirection as error:
            if record.target > 0:
                raise
            run.notes.append(f"A metric was left out: {error}.")
            draft.skip(str(error), record.label)


def _device(record: _Record) -> str:
    kind, arch = as_text(record.suite_info.get("device")), as_text(record.suite_info.get("arch"))
    if not record.runner:
        return device_id(kind, arch) if arch or kind.lower().startswith(DEVICE_KINDS) else kind
    runner = as_text(record.runner.get("name"))
    if runner == "arm64-cpu":
        kind, arch = "cpu", "arm64"
    elif runner in (*DEVICE_KINDS, "rocm", "mps", "xpu"):  # anything else is a host's name
        kind, arch = runner, as_text(record.runner.get("type")) or arch
    name = as_text(record.runner.get("cpu_info" if kind == "cpu" else "gpu_info"))
    return device_id(kind, arch, "" if canonical_arch(name) == canonical_arch(arch) else name)


def _read_job(record: _Record, run: Results) -> None:
    run.revision.branch = record.head_branch.removeprefix("refs/heads/") or run.revision.branch
    run.job.repository, run.job.run = record.repo or run.job.repository, record.workflow_id or run.job.run
    if re.fullmatch(r"[0-9]{1,6}", record.run_attempt):
        run.job.attempt = int(record.run_attempt)
    if found := re.fullmatch(r"refs/pull/([0-9]{1,9})/\w+", record.head_branch):
        run.job.pull_request = int(found[1])


def _settings(record: _Record) -> dict[str, str]:
    named = given({"mode": record.mode, "dtype": record.dtype, "backend": record.backend})
    if record.suite == OUR_NAME:
        return named | dict(_flattened(record.model_info))
    if record.suite == vllm.V3_NAME and isinstance(record.arguments, dict):
        record.suite_info["args"] = vllm.settings(record.arguments)
    extra = {name: text for name, text in _flattened(record.suite_info) if name not in _NOT_SETTINGS}
    extra |= _flattened(record.model_info)
    extra |= _flattened(record.inputs, "inputs.")
    return given({name: respell(text) for name, text in extra.items()}) | named


def _flattened(members: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in members.items():
        if isinstance(value, dict):
            yield from _flattened(value, prefix if key == "extra_info" else f"{prefix}{as_text(key)}.")
        else:
            yield prefix + as_text(key), as_text(value)


def _read_metric(record: _Record, draft: Draft) -> None:
    label, values, status = record.label, record.values, record.note("status").lower()
    draft.known_failure = draft.known_failure or record.note("known_failure")
    for name in (COUNTED_NOTE, SIGNED_NOTE) if record.suite == OUR_NAME else ():
        if mark := record.note(name):
            draft.meta[name] = mark
    if not draft.ran(status, record.note("reason"), _split(label)[0]):
        return
    is_serving = record.suite == vllm.V3_NAME or record.metric_info.keys() >= {"completed", "failed"}
    if is_serving and (reason := vllm.Result.model_validate(record.metric_info).failure()):
        draft.fail(reason)
    elif label == "accuracy" and status in CHECKS:
        draft.check(status, record.note("reason"), values[0] if values else math.nan)
    elif label == "accuracy" and not values:
        words = record.metric_info.get("benchmark_values")
        for word in map(as_text, words if words and isinstance(words, list) else [words or ""]):
            if word == "pass_due_to_skip":
                # The model's counters are records of their own, so the case may not be empty.
                draft.check("unchecked", word)
            else:
                dynamo.record_status(draft, word)
    elif record.suite == dynamo.V3_NAME:
        for value in values or [math.nan] if label in dynamo.METRIC_COLUMNS else []:
            dynamo.record_value(draft, label, value)
    else:
        # PyTorch's database gives 0 where there is no target.
        target = record.target if record.target or record.suite == OUR_NAME else math.nan
        for value in values or [math.nan]:
            if not (is_serving and vllm.does_not_apply(label, value)):
                draft.add(_meaning(record), value, target)


def _split(label: str) -> tuple[str, str]:
    name, unit = split_unit(label)
    if not unit and (found := _UNIT_AT_END.fullmatch(name)) and not re.search(r"(?i)(^|_)per(_|$)", found[1]):
        return found[1], found[2].lower()
    return name, unit


def _meaning(record: _Record) -> Meaning:
    better = stated_direction(record.note("better"), "metric.extra_info.better")
    if "unit" in record.metric_info:
        return meaning(record.label, record.note("unit"), better)
    if record.suite == gpt_fast.V3_NAME:
        return gpt_fast.meaning_of(record.label)
    name, unit = _split(record.label)
    if not unit and needs_unit(name):
        # Under our name for it, the number would be taken for seconds or bytes.
        name += "_without_unit"
    elif name.lower() == "accuracy":
        name = "model_accuracy"
    return meaning(name, unit or ("count" if name.endswith("_count") else ""), better)


FORMAT = Format("pytorch-v3", JsonFile, recognises, read, write)

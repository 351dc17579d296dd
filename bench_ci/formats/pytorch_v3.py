"""PyTorch's v3 benchmark records, read. They have no field for a unit or a direction."""

import json
import math
import re
from collections.abc import Iterator

from bench_ci.formats import dynamo, gpt_fast
from bench_ci.formats.cells import respell
from bench_ci.formats.collect import CHECKS, Collector, Draft, Run, device_id, given
from bench_ci.formats.interface import JsonFormat
from bench_ci.formats.json_file import JsonFile, Node
from bench_ci.formats.metrics import Meaning, NoDirection, meaning, needs_unit, split_unit
from bench_ci.formats.pytorch_v3_writer import OUR_NAME, write
from bench_ci.model.device import canonical_arch
from bench_ci.model.metrics import Better
from bench_ci.protocol import DEVICE_KINDS
from bench_ci.util.errors import InputError

_NOT_SETTINGS = ("device", "arch", "description")
_UNIT_AT_END = re.compile(r"(.+)_(s|ms|us|ns|sec|seconds|bytes|kb|mb|gb)", re.IGNORECASE)
_DIRECTIONS: dict[str, Better] = {"lower": "lower", "higher": "higher"}


def recognises(record: Node) -> bool:
    return (record.has("metric", "model") or record.has("metric", "benchmark")) and record["metric"].has("name")


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        if record["metric"].value is None:
            # Such a record holds only a job's metadata.
            continue
        run = collector.run(_device(record), record["head_sha"].text(), record["timestamp"].date())
        _read_job(record, run)
        name = record["model"]["name"].text() or record["benchmark"]["name"].required_text()
        draft = collector.case(run, name, _settings(record))
        try:
            _read_metric(record, draft)
        except NoDirection as error:
            if record["metric"]["target_value"].number() > 0:
                raise
            run.notes.add(f"A metric was left out: {error}.")
            draft.skip(str(error))


def _device(record: Node) -> str:
    runner = next(iter(list(record["runners"].each())), None)
    extra = record["benchmark"]["extra_info"]
    kind, arch = extra["device"].text(), extra["arch"].text()
    if runner is None:
        return device_id(kind, arch) if arch or kind.lower().startswith(DEVICE_KINDS) else kind
    if runner["name"].text() == "arm64-cpu":
        kind, arch = "cpu", "arm64"
    elif runner["name"].text() in (*DEVICE_KINDS, "rocm", "mps", "xpu"):  # anything else is a host's name
        kind, arch = runner["name"].text(), runner["type"].text() or arch
    name = runner["cpu_info" if kind == "cpu" else "gpu_info"].text()
    return device_id(kind, arch, "" if canonical_arch(name) == canonical_arch(arch) else name)


def _read_job(record: Node, run: Run) -> None:
    run.revision |= given({"branch": record["head_branch"].text().removeprefix("refs/heads/")})
    run.job |= given({"repository": record["repo"].text(), "run": record["workflow_id"].text()})
    if re.fullmatch(r"[0-9]{1,6}", attempt := record["run_attempt"].text()):
        run.job["attempt"] = int(attempt)
    if found := re.fullmatch(r"refs/pull/([0-9]{1,9})/\w+", record["head_branch"].text()):
        run.job["pull_request"] = int(found[1])


def _settings(record: Node) -> dict[str, str]:
    benchmark, model = record["benchmark"], record["model"]
    named = given(
        {"mode": benchmark["mode"].text(), "dtype": benchmark["dtype"].text(), "backend": model["backend"].text()}
    )
    if benchmark["name"].text() == OUR_NAME:
        return named | dict(_flattened(model["extra_info"]))
    extra = {name: text for name, text in _flattened(benchmark["extra_info"]) if name not in _NOT_SETTINGS}
    extra |= _flattened(model["extra_info"])
    extra |= _flattened(record["inputs"], "inputs.")
    return given({name: respell(text) for name, text in extra.items()}) | named


def _flattened(node: Node, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in node.members().items():
        if isinstance(value, dict):
            yield from _flattened(node[key], prefix if key == "extra_info" else f"{prefix}{key}.")
        else:
            yield (
                prefix + key,
                json.dumps(value, sort_keys=True) if isinstance(value, list) else node[key].text(),
            )


def _read_metric(record: Node, draft: Draft) -> None:
    metric, suite = record["metric"], record["benchmark"]["name"].text()
    name, extra = metric["name"].required_text(), metric["extra_info"]
    values = [value.number() for value in metric["benchmark_values"].each()]
    status, reason = extra["status"].text(), extra["reason"].text()
    draft.known_failure = draft.known_failure or extra["known_failure"].text()
    if status == "error":
        draft.fail(reason)
    elif status == "skipped":
        draft.skip(reason)
    elif name == "accuracy" and status in CHECKS:
        draft.check(status, reason, values[0] if values else math.nan)
    elif name == "accuracy" and not values:
        for word in [word.text() for word in extra["benchmark_values"].each()] or [""]:
            if word == "pass_due_to_skip":
                # The model's counters are records of their own, so the case may not be empty.
                draft.check("unchecked", word)
            else:
                dynamo.record_status(draft, word)
    elif suite == dynamo.V3_NAME:
        for value in values or [math.nan] if name in dynamo.METRIC_COLUMNS else []:
            dynamo.record_value(draft, name, value)
    else:
        meant, target = _meaning(name, suite, extra), metric["target_value"].number()
        for value in values or [math.nan]:
            # PyTorch's database gives 0 where there is no target.
            draft.add(meant, value, target if target or suite == OUR_NAME else math.nan)


def _meaning(label: str, suite: str, extra: Node) -> Meaning:
    stated = extra["better"].text().lower()
    if stated and stated not in _DIRECTIONS:
        raise InputError(f"metric.extra_info.better is '{stated:.60}'; write higher or lower")
    better = _DIRECTIONS.get(stated)
    if extra.has("unit"):
        return meaning(label, extra["unit"].text(), better)
    if suite == gpt_fast.V3_NAME:
        return gpt_fast.meaning_of(label)
    name, unit = split_unit(label)
    if not unit and (found := _UNIT_AT_END.fullmatch(name)) and not re.search(r"(?i)(^|_)per(_|$)", found[1]):
        name, unit = found[1], found[2].lower()
    if not unit and needs_unit(name):
        # Under our name for it, the number would be taken for seconds or bytes.
        name += "_without_unit"
    elif name.lower() == "accuracy":
        name = "model_accuracy"
    return meaning(name, unit or ("count" if name.endswith("_count") else ""), better)


FORMAT = JsonFormat("pytorch-v3", recognises, read, write)

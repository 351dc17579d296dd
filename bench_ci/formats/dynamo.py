"""The performance and accuracy CSVs of PyTorch's dynamo benchmarks."""

import math

from bench_ci.formats.cells import unprotect
from bench_ci.formats.collect import Collector, Draft, device_id, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.metrics import meaning
from bench_ci.formats.table import Table

V3_NAME = "TorchInductor"
METRIC_COLUMNS = {
    "abs_latency": meaning("latency", "ms"),
    "speedup": meaning("speedup", "x"),
    "compilation_latency": meaning("compilation_time", "s"),
    "dynamo_peak_mem": meaning("peak_memory", "GB"),
    "compression_ratio": meaning("compression_ratio", "ratio"),
    "graph_breaks": meaning("graph_breaks", "count"),
}
_WRONG = ("fail_accuracy", "not_bitwise_equivalent")
STATUSES = (
    *("pass", "pass_due_to_skip", *_WRONG),
    *("fail_to_run", "oom", "timeout", "model_fail_to_load", "warmup_failed", "infra_error"),
    *("eager_fail_to_run", "eager_two_runs_differ", "eager_variation"),
    *("eager_1st_run_fail", "eager_1st_run_oom", "eager_2nd_run_fail", "eager_2nd_run_oom"),
)


def read(table: Table, collector: Collector) -> None:
    columns = [column for column in METRIC_COLUMNS if column in table.keys]
    for row in table.rows(columns):
        run = collector.run(device_id(unprotect(row.get("dev", ""))))
        batch_size = table.setting(row, "batch_size")
        # A failure row has lost its batch size, and says 0.
        settings = given({"batch_size": "" if batch_size == "0" else batch_size, "tag": unprotect(row.get("tag", ""))})
        draft = collector.case(run, unprotect(row["name"]), settings)
        if "accuracy" in row and not record_status(draft, unprotect(row["accuracy"])):
            continue
        values = {column: table.number(row[column]) for column in columns}
        if failed := [name for name in ("speedup", "abs_latency") if not 0 < values.get(name, 1) < math.inf]:
            draft.fail(f"the file records a failure: {failed[0]} is '{row[failed[0]].strip()}'")
            continue
        for column, value in values.items():
            record_value(draft, column, value)


def record_status(draft: Draft, status: str) -> bool:
    """Whether the model ran. If not, the rest of its row is padding."""
    word = status.lower()
    if word == "pass":
        draft.check("pass")
    elif word in _WRONG:
        draft.check("wrong", word)
    elif word == "pass_due_to_skip":
        draft.skip(word, "accuracy")
    else:
        draft.fail(status or "the file gives no accuracy status", "accuracy")
    return word in ("pass", *_WRONG)


def record_value(draft: Draft, column: str, value: float) -> None:
    # Zero is what the harness writes for what it did not measure. Its compile time, a difference, can be below that.
    if not (value <= 0 and column in ("compilation_latency", "dynamo_peak_mem", "compression_ratio")):
        draft.add(METRIC_COLUMNS[column], value)


_LAYOUTS = ("name dev speedup", "name dev abs_latency", "name dev accuracy", "name accuracy graph_breaks")
FORMAT = Format("dynamo", Table, having(*_LAYOUTS), read)

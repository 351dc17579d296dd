"""The JSON that `vllm bench serve`, `latency` and `throughput` save."""

import re
from collections.abc import Mapping
from typing import Any

from bench_ci.formats.cells import respell
from bench_ci.formats.collect import Collector, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Imported, Items, JsonFile, Number, Text, as_text
from bench_ci.formats.metrics import meaning

V3_NAME = "vLLM benchmark"
# The options that shape the work. The others name files and ports, and each release adds more.
_WORK = re.compile(
    r"label|backend|endpoint|dataset_name|hf_(name|subset|split)|num_prompts|n|use_beam_search|ignore_eos"
    r"|request_rate|burstiness|max_concurrency|ramp_up_(strategy|start_rps|end_rps)|random_range_ratio"
    r"|(random_|sonnet_|sharegpt_|hf_|custom_)?(input_len|output_len|prefix_len|batch_size)"
    r"|(tensor|pipeline|data)_parallel_size|dtype|kv_cache_dtype|quantization|enforce_eager|speculative_config"
    r"|max_(model_len|num_seqs|num_batched_tokens)|enable_(prefix_caching|chunked_prefill|expert_parallel|lora)"
)
_TIME = re.compile(r"((?:mean|median|p[\d.]+)_(?:ttft|tpot|itl|e2el))_ms")
_RATES = {
    **dict.fromkeys(("request_throughput", "request_goodput", "requests_per_second"), "requests/s"),
    **dict.fromkeys(("output_throughput", "total_token_throughput", "tokens_per_second"), "tokens/s"),
}
_COMMANDS = {"request_throughput": "serve", "avg_latency": "latency", "requests_per_second": "throughput"}


class _Requests(Imported):
    num_prompts: Number = 0
    completed: Number | None = None
    failed: Number | None = None


class _Result(Imported):
    model_id: Text = ""
    date: Date = None
    latencies: Items[Number] = []
    figures: dict[str, Number]


def settings(options: Mapping[str, Any]) -> dict[str, str]:
    return given({name: respell(as_text(value)) for name, value in options.items() if _WORK.fullmatch(name)})


def failure(result: Mapping[str, Any]) -> str:
    """vLLM times only the requests that succeed. Older releases do not count the others."""
    counts = _Requests.model_validate(result)
    lacking = 0 if counts.completed is None else counts.num_prompts - counts.completed
    failed = lacking if counts.failed is None else counts.failed
    if counts.completed == 0:
        return "no request succeeded"
    return "" if failed <= 0 else f"{failed:.0f} of {failed + (counts.completed or 0):.0f} requests failed"


def does_not_apply(metric: str, value: float) -> bool:
    """A reply of one token has no time between tokens, and a request need not wait in a queue."""
    return value == 0 and re.search("_(tpot|itl|client_queue_time)_ms$", metric) is not None


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        reason = failure(record)
        figures = {key: record[key] for key in record if key in _RATES or _TIME.fullmatch(key)}
        figures = {key: value for key, value in figures.items() if value is not None or key != "request_goodput"}
        result = _Result.model_validate(record | {"figures": figures})
        command = next((name for key, name in _COMMANDS.items() if key in record), "")
        chosen = settings({"num_prompts": record.get("num_requests")} | record) | given({"model": result.model_id})
        draft = collector.case(collector.run(timestamp=result.date), command, chosen)
        if reason:
            draft.fail(reason)
            continue
        for seconds in result.latencies if command == "latency" else ():
            draft.add(meaning("latency", "s"), seconds)
        for key, value in result.figures.items():
            if not does_not_apply(key, value):
                draft.add(meaning(key.removesuffix("_ms"), _RATES.get(key, "ms")), value)


_LAYOUTS = ("completed request_throughput", "avg_latency latencies", "requests_per_second num_requests")
FORMAT = Format("vllm", JsonFile, having(*_LAYOUTS), read)

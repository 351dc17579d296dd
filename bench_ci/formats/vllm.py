"""The JSON that `vllm bench serve`, `latency` and `throughput` save."""

import re
from collections.abc import Mapping
from typing import Any

from bench_ci.formats.cells import respell
from bench_ci.formats.collect import Collector, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Date, Imported, Items, JsonFile, Number, Text, as_number, as_text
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


class Result(Imported):
    """vLLM's v3 records hold the same keys in `metric.extra_info`."""

    model_id: Text = ""
    date: Date = None
    num_prompts: Number = 0
    completed: Number | None = None
    failed: Number | None = None
    latencies: Items[Number] = []

    def failure(self) -> str:
        """vLLM times only the requests that succeed. Older releases do not count the others."""
        completed = self.num_prompts if self.completed is None else self.completed
        failed = self.num_prompts - completed if self.failed is None else self.failed
        if self.completed == 0:
            return "no request succeeded"
        return "" if failed <= 0 else f"{failed:.0f} of {failed + completed:.0f} requests failed"


def settings(options: Mapping[str, Any]) -> dict[str, str]:
    return given({name: respell(as_text(value)) for name, value in options.items() if _WORK.fullmatch(name)})


def does_not_apply(metric: str, value: object) -> bool:
    """Goodput must be asked for. A reply of one token has no time between tokens, and a request need not queue."""
    is_optional = re.search("_(tpot|itl|client_queue_time)_ms$", metric) is not None
    return (is_optional and value == 0) or (metric == "request_goodput" and value is None)


def read(file: JsonFile, collector: Collector) -> None:
    for record in file.records():
        result = Result.model_validate(record)
        command = next((name for key, name in _COMMANDS.items() if key in record), "")
        chosen = settings({"num_prompts": record.get("num_requests")} | record) | given({"model": result.model_id})
        draft = collector.case(collector.run(timestamp=result.date), command, chosen)
        if reason := result.failure():
            draft.fail(reason)
        for seconds in result.latencies if command == "latency" else ():
            draft.add(meaning("latency", "s"), seconds)
        for key in () if reason else (key for key in record if key in _RATES or _TIME.fullmatch(key)):
            if not does_not_apply(key, record[key]):
                draft.add(meaning(key.removesuffix("_ms"), _RATES.get(key, "ms")), as_number(record[key]))


_LAYOUTS = ("completed request_throughput", "avg_latency latencies", "requests_per_second num_requests")
FORMAT = Format("vllm", JsonFile, having(*_LAYOUTS), read)

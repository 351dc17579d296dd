"""Holds the llm suite's compiled decoder against transformers' `generate`, and int8 against float32.

    python benchmarks/decoder_speed.py

Both sample the same number of tokens in the same way, from the same weights, and take turns in one process.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from bench_ci.suites.llm.benchmarks import PROMPT
from bench_ci.suites.llm.decoder import Decoder
from bench_ci.suites.llm.generation import TEMPERATURE, TOP_K, generate, sampling_step
from bench_ci.suites.llm.shapes import SHAPES, Shape
from bench_ci.suites.llm.weights import Storage
from bench_ci.worker.devices.processor import this_processor

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from transformers_twin import transformers_twin

MODELS = {
    "small": SHAPES["llama", "small"],
    # Beyond a processor's caches, as a real model is.
    "58M": Shape(layers=8, width=512, heads=8, kv_heads=8, hidden=1408, vocabulary=32000),
}
LEAST_OVER_TRANSFORMERS = 1.2


def build(shape: Shape, dtype: torch.dtype, length: int) -> Decoder:
    torch.manual_seed(0)
    return Decoder(shape, Storage(torch.device("cpu"), dtype), length, cache_batch=1)


def contenders(shape: Shape, new_tokens: int) -> dict[str, Callable[[], object]]:
    text = torch.randint(shape.vocabulary, (1, PROMPT + new_tokens - 1))
    plain, quantised = (build(shape, dtype, text.shape[1]) for dtype in (torch.float32, torch.int8))
    twin = transformers_twin(plain)
    sampling = {"do_sample": True, "top_k": TOP_K, "temperature": TEMPERATURE, "max_new_tokens": new_tokens}

    def theirs() -> None:
        assert twin.generate(text[:, :PROMPT], **sampling).shape[1] == PROMPT + new_tokens

    def ours(decoder: Decoder) -> Callable[[], object]:
        step = torch.compile(sampling_step(decoder, 1), fullgraph=True, dynamic=False)
        return lambda: generate(step, text, PROMPT)

    return {"transformers": theirs, "float32": ours(plain), "int8": ours(quantised)}


def interleave(calls: dict[str, Callable[[], object]], turns: int) -> dict[str, list[float]]:
    for call in calls.values():
        call()
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(turns):
        for name in sorted(calls, reverse=turn % 2 == 1):
            started = time.perf_counter()
            calls[name]()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=MODELS, default="58M")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--turns", type=int, default=9)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with torch.no_grad():
        seconds = interleave(contenders(MODELS[options.model], options.new_tokens), options.turns)
    print(f"{options.model} on {this_processor()[0]}, {options.threads} threads, torch {torch.__version__}")
    for name, readings in seconds.items():
        print(f"{name:>12}: {options.new_tokens / statistics.median(readings):7.1f} tokens/s")
    met = True
    for fast, slow, least in (("float32", "transformers", LEAST_OVER_TRANSFORMERS), ("int8", "float32", 1.0)):
        ratios = [theirs / ours for theirs, ours in zip(seconds[slow], seconds[fast], strict=True)]
        ratio = statistics.median(ratios)
        print(f"{fast} over {slow}: {ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f}), and {least}x is the aim")
        met &= ratio > least
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())

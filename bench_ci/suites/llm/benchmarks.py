"""Generation as a whole, and its prefill and decode apart."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench_ci import Workload, benchmark
from bench_ci.suites._memory import require_room
from bench_ci.suites.llm.decoder import Decoder
from bench_ci.suites.llm.generation import generate, sampling_step, token_times
from bench_ci.suites.llm.shapes import SHAPES
from bench_ci.suites.llm.weights import Storage

PROMPT = 6
DTYPES = ("float32", "bfloat16", "float16", "int8")
LOGITS = operator.itemgetter(0)

_prefill = benchmark(params={"length": [64]}, full_params={"length": [512]}, dtypes=DTYPES)
_decode = benchmark(params={"context": [64]}, full_params={"context": [512]}, dtypes=DTYPES, modes=["inference"])


def _generation(function: Callable[..., Workload]) -> Callable[..., Workload]:
    @functools.wraps(function)
    def with_token_times(ctx: Any, new_tokens: int) -> Workload:
        built = function(ctx, new_tokens)
        return dataclasses.replace(built, metrics=lambda _: token_times(built.fn, *built.args))

    sizes: dict[str, Any] = {"params": {"new_tokens": [16]}, "full_params": {"new_tokens": [200]}}
    return benchmark(**sizes, dtypes=DTYPES, modes=["inference"])(with_token_times)


@_generation
def llama(ctx: Any, new_tokens: int) -> Workload:
    return _generate(ctx, "llama", new_tokens)


@_prefill
def llama_prefill(ctx: Any, length: int) -> Workload:
    return _read_prompt(ctx, "llama", length)


@_decode
def llama_decode(ctx: Any, context: int) -> Workload:
    return _decode_one(ctx, "llama", context)


@_generation
def mixtral(ctx: Any, new_tokens: int) -> Workload:
    return _generate(ctx, "mixtral", new_tokens)


@_prefill
def mixtral_prefill(ctx: Any, length: int) -> Workload:
    return _read_prompt(ctx, "mixtral", length)


@_decode
def mixtral_decode(ctx: Any, context: int) -> Workload:
    return _decode_one(ctx, "mixtral", context)


def _generate(ctx: Any, model: str, new_tokens: int) -> Workload:
    decoder, text = _build(ctx, model, PROMPT + _count("new_tokens", new_tokens) - 1)
    return Workload(
        functools.partial(generate, _compiled_step(ctx, decoder, len(text)), prompt=PROMPT),
        args=(text,),
        check=LOGITS,
        place=False,
        tokens=len(text) * new_tokens,
        bytes=new_tokens * _streamed_bytes(ctx, decoder, len(text)),
    )


def _read_prompt(ctx: Any, model: str, length: int) -> Workload:
    if ctx.mode != "inference" and ctx.dtype == torch.int8:
        ctx.skip("int8 weights have no gradients")
    decoder, text = _build(ctx, model, _count("length", length))
    args = (text, torch.arange(length, device=ctx.device))
    if ctx.mode != "inference":
        labels = text.roll(-1, 1).flatten()

        def loss(logits: Tensor) -> Tensor:
            return functional.cross_entropy(logits.flatten(0, 1).float(), labels)

        return Workload(decoder, args, loss=loss, place=False, tokens=text.numel())
    shape = decoder.shape
    head = shape.vocabulary * shape.width
    per_token = shape.weights(shape.active_experts) - head + shape.layers * shape.width * (length + 1)
    return Workload(
        _compiled_step(ctx, decoder, len(text)),
        args,
        check=LOGITS,
        place=False,
        tokens=text.numel(),
        flops=2 * (text.numel() * per_token + len(text) * head),
    )


def _decode_one(ctx: Any, model: str, context: int) -> Workload:
    decoder, text = _build(ctx, model, _count("context", context) + 1)
    # A cache of random values costs the same to read as a real one, and needs no prefill.
    for name, cache in decoder.named_buffers():
        if name.endswith(("keys", "values")):
            cache.copy_(torch.randn(cache.shape, dtype=cache.dtype))
    return Workload(
        _compiled_step(ctx, decoder, len(text)),
        args=(text, torch.tensor([context], device=ctx.device)),
        check=LOGITS,
        place=False,
        tokens=len(text),
        bytes=_streamed_bytes(ctx, decoder, len(text)),
    )


def _count(name: str, value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"the parameter '{name}' must be a whole number from 1, not {value!r}")
    return value


def _build(ctx: Any, model: str, length: int) -> tuple[Decoder, Tensor]:
    shape, storage, batch = SHAPES[model, ctx.size], Storage(ctx.device, ctx.dtype), ctx.batch_size or 1
    cached = ctx.mode == "inference"
    cache = 2 * shape.layers * batch * length * shape.kv_heads * shape.head_width if cached else 0
    floating = (shape.vocabulary * shape.width + cache) * storage.activations.itemsize
    require_room(ctx, model, shape.weights(shape.experts) * storage.dtype.itemsize + floating)
    decoder = Decoder(shape, storage, length, batch if cached else None)
    return decoder, torch.randint(shape.vocabulary, (batch, length)).to(ctx.device)


def _compiled_step(ctx: Any, decoder: Decoder, batch: int) -> Callable[..., Any]:
    # On a GPU, Inductor writes its own matrix-vector kernel, with the cast fused in, only when it may tune it.
    options = {"coordinate_descent_tuning": ctx.device.type == "cuda"}
    return ctx.compile(sampling_step(decoder, batch), fullgraph=True, options=options)  # type: ignore[no-any-return]


def _streamed_bytes(ctx: Any, decoder: Decoder, batch: int) -> int:
    """The matrices that one step must read. The embedding and the cache are left out, as in the published figures."""
    shape = decoder.shape
    return shape.weights(min(shape.experts, batch * shape.active_experts)) * int(ctx.dtype.itemsize)

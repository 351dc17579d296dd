"""Runs a decoder token by token."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bench_ci import Metric
from bench_ci.suites.llm.decoder import Decoder

TOP_K, TEMPERATURE = 200, 0.8
# A first token is one short step, which a single interruption would double.
FIRST_TOKENS = 5

Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def sampling_step(decoder: Decoder, batch: int) -> Step:
    """Reads `text` [batch, length] at `positions`, and gives the next token's logits and a sample from them."""
    # Drawn once, since backends differ in their random numbers. The largest of logit plus this noise is a sample.
    gumbel = -torch.empty(batch, TOP_K).exponential_().log().to(decoder.embedding.device)

    def step(text: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        logits = decoder(text[:, positions], positions)[:, -1]
        best, candidates = logits.topk(TOP_K)
        return logits, candidates.gather(1, (best / TEMPERATURE + gumbel).argmax(1, keepdim=True))

    return step


def generate(
    step: Step, text: Tensor, prompt: int, on_token: Callable[[Tensor], bool] | None = None
) -> tuple[Tensor, Tensor]:
    """A prefill of the first `prompt` tokens, then one step for each further token of `text`.

    Each step samples a token, but the next one reads the fixed text. That is the same work, and rounding cannot
    send two runs down different paths, so every logit can be checked. `on_token` tells whether to go on.
    """
    end_step = _step_boundary(text.device)
    positions = torch.arange(prompt, device=text.device)
    logits, samples = [], []
    for _ in range(text.shape[1] - prompt + 1):
        step_logits, sample = step(text, positions)
        # The next replay of a CUDA graph overwrites its outputs.
        logits.append(step_logits.clone())
        samples.append(sample.clone())
        positions = positions[-1:] + 1
        end_step()
        if on_token and not on_token(samples[-1]):
            break
    return torch.stack(logits, 1), torch.cat(samples, 1)


def token_times(generating: Callable[..., Any], text: Tensor) -> dict[str, Metric]:
    """Of a generation that hands each token to the host, as a server must. The timed one does not wait for that."""

    def waits(whole: bool) -> list[float]:
        times = [time.perf_counter()]

        def arrive(token: Tensor) -> bool:
            token.cpu()
            times.append(time.perf_counter())
            return whole

        generating(text, on_token=arrive)
        return [later - earlier for earlier, later in itertools.pairwise(times)]

    first, *between = waits(whole=True)
    first = min(first, *(waits(whole=False)[0] for _ in range(FIRST_TOKENS - 1)))
    metrics = {"time_to_first_token": Metric(first, "s")}
    return metrics | ({"time_between_tokens": Metric(statistics.fmean(between), "s")} if between else {})


def _step_boundary(device: torch.device) -> Callable[[], Any]:
    """Without one, XLA would compile the whole generation as a single graph."""
    if device.type != "xla":
        return lambda: None
    import torch_xla

    return torch_xla.sync  # type: ignore[no-any-return]

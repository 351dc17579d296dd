"""A Llama-style decoder with a static key-value cache. With several experts to a layer it is Mixtral."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench_ci.suites.llm.shapes import Shape
from bench_ci.suites.llm.weights import Matrix, Storage, unit_rows

NORM_EPSILON = 1e-5


class Norm(nn.Module):
    def __init__(self, shape: Shape, storage: Storage) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(shape.width).uniform_(0.9, 1.1).to(storage.device, storage.activations))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + NORM_EPSILON)).to(x.dtype) * self.weight


def _routing_channels(shape: Shape) -> int:
    """A random router has near ties, where rounding picks another expert and no output can be checked.

    So the first channels of each embedding rank the experts with clear gaps, no layer writes to them, and each
    router reads them in an order of its own. Only the values of weights are special; the arithmetic is not.
    """
    return shape.experts if shape.experts > 1 else 0


def _rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Rotary positions: channel i and channel i + half form a point, which turns by the angle of its position."""
    (first, second), (cos, sin) = x.float().chunk(2, -1), turns.unbind(1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Attention(nn.Module):
    keys: Tensor | None
    values: Tensor | None

    def __init__(self, shape: Shape, storage: Storage) -> None:
        super().__init__()
        self.head_counts, self.head_width = [shape.heads, shape.kv_heads, shape.kv_heads], shape.head_width
        self.project = Matrix(storage, sum(self.head_counts) * shape.head_width, shape.width)
        self.output = Matrix(storage, shape.width, shape.width, silent_rows=_routing_channels(shape))
        self.register_buffer("keys", None)
        self.register_buffer("values", None)

    def forward(self, x: Tensor, positions: Tensor, turns: Tensor, visible: Tensor) -> Tensor:
        heads = self.project(x).unflatten(-1, (-1, self.head_width)).transpose(1, 2)  # [batch, head, token, channel]
        query, key, value = heads.split(self.head_counts, 1)
        query, key = _rotate(query, turns), _rotate(key, turns)
        if self.keys is not None and self.values is not None:
            self.keys[:, :, positions], self.values[:, :, positions] = key, value
            key, value = self.keys, self.values
        mixed = functional.scaled_dot_product_attention(
            query, key, value, visible, enable_gqa=self.head_counts[0] != self.head_counts[1]
        )
        return self.output.forward(mixed.transpose(1, 2).flatten(2))


def _gated(both: Tensor) -> Tensor:
    gate, up = both.chunk(2, -1)
    return functional.silu(gate) * up


class FeedForward(nn.Module):
    def __init__(self, shape: Shape, storage: Storage) -> None:
        super().__init__()
        self.widen = Matrix(storage, 2 * shape.hidden, shape.width)
        self.narrow = Matrix(storage, shape.width, shape.hidden)

    def forward(self, x: Tensor) -> Tensor:
        return self.narrow.forward(_gated(self.widen(x)))


class Experts(nn.Module):
    def __init__(self, shape: Shape, storage: Storage) -> None:
        super().__init__()
        self.count, self.active = shape.experts, shape.active_experts
        router = torch.eye(shape.experts, shape.width)[torch.randperm(shape.experts)]
        self.router = nn.Parameter(router.to(storage.device, storage.activations))
        self.widen = Matrix(storage, shape.experts, 2 * shape.hidden, shape.width)
        self.narrow = Matrix(storage, shape.experts, shape.width, shape.hidden, silent_rows=_routing_channels(shape))

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        scores, chosen = functional.linear(tokens, self.router).topk(self.active)
        shares = scores.softmax(-1)
        if chosen.numel() < self.count:
            outputs = self.narrow.gathered(_gated(self.widen.gathered(tokens[:, None], chosen)), chosen)
        else:
            # Gathering would now read more than all the weights, and sorting tokens by expert has no static shape.
            outputs = torch.stack([self.narrow(_gated(self.widen(tokens, n)), n) for n in range(self.count)], 1)
            shares = shares.new_zeros(len(tokens), self.count).scatter(1, chosen, shares)
        return (outputs * shares[..., None]).sum(1).view_as(x)


class Layer(nn.Module):
    def __init__(self, shape: Shape, storage: Storage) -> None:
        super().__init__()
        self.attention_norm, self.attention = Norm(shape, storage), Attention(shape, storage)
        self.feed_forward_norm = Norm(shape, storage)
        self.feed_forward = (Experts if shape.experts > 1 else FeedForward)(shape, storage)

    def forward(self, x: Tensor, positions: Tensor, turns: Tensor, visible: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x), positions, turns, visible)
        output: Tensor = x + self.feed_forward(self.feed_forward_norm(x))
        return output


class Decoder(nn.Module):
    """Holds up to `length` positions. Without `cache_batch` it has no cache, and takes whole sequences."""

    turns: Tensor

    def __init__(self, shape: Shape, storage: Storage, length: int, cache_batch: int | None = None) -> None:
        super().__init__()
        self.shape, self.cached = shape, cache_batch is not None
        embedding = unit_rows(storage, shape.vocabulary, shape.width)
        if channels := _routing_channels(shape):
            embedding[:, :channels] = torch.linspace(-2, 2, channels)[torch.rand(shape.vocabulary, channels).argsort()]
        self.embedding = nn.Parameter(embedding.to(storage.device))
        layers = [Layer(shape, storage) for _ in range(shape.layers)]
        self.layers = nn.ModuleList(layers)
        self.norm, self.head = Norm(shape, storage), Matrix(storage, shape.vocabulary, shape.width)
        rates = shape.rope_base ** -(torch.arange(0, shape.head_width, 2) / shape.head_width)
        angles = torch.arange(length)[:, None] * rates
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()], 1).to(storage.device))
        if cache_batch is not None:
            size = (cache_batch, shape.kv_heads, length, shape.head_width)
            for layer in layers:
                layer.attention.keys, layer.attention.values = (
                    torch.zeros(size, dtype=storage.activations, device=storage.device) for _ in range(2)
                )

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Logits [batch, token, vocabulary]. With a cache only the last token's are needed, and computed."""
        x, turns = functional.embedding(tokens, self.embedding), self.turns[positions]
        slots = torch.arange(len(self.turns), device=positions.device) if self.cached else positions
        visible = slots <= positions[:, None]
        for layer in self.layers:
            x = layer(x, positions, turns, visible)
        return self.head.forward(self.norm(x[:, -1:] if self.cached else x))

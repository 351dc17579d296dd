"""The dimensions of each decoder, and the counts that follow from them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int
    rope_base: float = 1e4
    experts: int = 1
    active_experts: int = 1

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    def weights(self, experts: int) -> int:
        """The elements of every matrix but the embedding, with this many experts to a layer."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_width
        router = self.experts if self.experts > 1 else 0
        return self.width * (self.layers * (attention + router + 3 * experts * self.hidden) + self.vocabulary)


SHAPES = {
    ("llama", "small"): Shape(layers=2, width=256, heads=4, kv_heads=4, hidden=704, vocabulary=2048),
    ("llama", "full"): Shape(layers=32, width=4096, heads=32, kv_heads=32, hidden=11008, vocabulary=32000),
    ("mixtral", "small"): Shape(
        layers=2,
        width=128,
        heads=4,
        kv_heads=2,
        hidden=448,
        vocabulary=2048,
        rope_base=1e6,
        experts=8,
        active_experts=2,
    ),
    # Half of Mixtral-8x7B's layers, as in the published figures: the whole does not fit in 40 GB.
    ("mixtral", "full"): Shape(
        layers=16,
        width=4096,
        heads=32,
        kv_heads=8,
        hidden=14336,
        vocabulary=32000,
        rope_base=1e6,
        experts=8,
        active_experts=2,
    ),
}

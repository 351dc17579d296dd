"""Collectives, data-parallel training and tensor parallelism. Each rank runs every function."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional

from bench_ci import Workload, benchmark
from bench_ci.suites._memory import require_room
from bench_ci.suites.llm.decoder import Decoder
from bench_ci.suites.llm.shapes import SHAPES, Shape
from bench_ci.suites.llm.weights import Storage

# About a billion weights, so that they fit in 40 GB with their gradients and Adam's moments.
TRAINED = {
    "small": SHAPES["llama", "small"],
    "full": Shape(layers=16, width=2048, heads=16, kv_heads=16, hidden=5632, vocabulary=32000),
}
DTYPES = ("float32", "bfloat16")

_collective = benchmark(
    ranks=[2],
    params={"kibibytes": [4, 4096]},
    full_params={"kibibytes": [4, 1024, 65536, 1048576]},
    dtypes=DTYPES,
    modes=["inference"],
)
_model = benchmark(
    ranks=[2], params={"length": [64]}, full_params={"length": [512]}, dtypes=DTYPES, modes=["inference"]
)


class Message(nn.Module):
    """Every rank's whole message, of which it sends its own. Small whole numbers, so that any sum is exact."""

    def __init__(self, ctx: Any, kibibytes: int) -> None:
        super().__init__()
        self.ctx, self.part = ctx, max(kibibytes * 1024 // ctx.dtype.itemsize // ctx.world_size, 1)
        self.sent, self.received = self.of(ctx.rank), torch.empty_like(self.of(ctx.rank))

    def of(self, rank: int) -> Tensor:
        """One row for each rank."""
        places = torch.arange(self.ctx.world_size * self.part, dtype=torch.int32, device=self.ctx.device)
        return ((places + rank) % 7 - 3).to(self.ctx.dtype).view(-1, self.part)

    def workload(self, call: Callable[[], Tensor], expected: Tensor, passes: int) -> Workload:
        """As in nccl-tests, the size is that of the larger buffer, and (n - 1) / n of it crosses the bus in a pass."""
        if not torch.equal(call().flatten(), expected.flatten()):
            raise AssertionError("the collective gives other values than its definition")
        self.sent.copy_(self.of(self.ctx.rank))
        ranks = self.ctx.world_size
        return Workload(call, place=False, bus_bytes=passes * self.sent.nbytes * (ranks - 1) / ranks or None)

    def total(self) -> Tensor:
        return torch.stack([self.of(rank) for rank in range(self.ctx.world_size)]).sum(0)


@_collective
def all_reduce(ctx: Any, kibibytes: int) -> Workload:
    message = Message(ctx, kibibytes)

    def call() -> Tensor:
        dist.all_reduce(message.sent)
        return message.sent

    return message.workload(call, message.total(), passes=2)


@_collective
def all_gather(ctx: Any, kibibytes: int) -> Workload:
    message = Message(ctx, kibibytes)
    own, whole = message.sent[0], message.received.flatten()

    def call() -> Tensor:
        dist.all_gather_into_tensor(whole, own)
        return whole

    return message.workload(call, torch.stack([message.of(rank)[0] for rank in range(ctx.world_size)]), passes=1)


@_collective
def reduce_scatter(ctx: Any, kibibytes: int) -> Workload:
    message = Message(ctx, kibibytes)
    own, whole = message.received[0], message.sent.flatten()

    def call() -> Tensor:
        dist.reduce_scatter_tensor(own, whole)
        return own

    return message.workload(call, message.total()[ctx.rank], passes=1)


@_collective
def all_to_all(ctx: Any, kibibytes: int) -> Workload:
    message = Message(ctx, kibibytes)

    def call() -> Tensor:
        dist.all_to_all_single(message.received, message.sent)
        return message.received

    return message.workload(call, torch.stack([message.of(rank)[ctx.rank] for rank in range(ctx.world_size)]), passes=1)


@_model
def ddp_step(ctx: Any, length: int) -> Workload:
    return _training_step(ctx, nn.parallel.DistributedDataParallel(_trained(ctx, length)), length)


@_model
def fsdp_step(ctx: Any, length: int) -> Workload:
    from torch.distributed.fsdp import fully_shard

    decoder, mesh = _trained(ctx, length), dist.device_mesh.init_device_mesh(ctx.device.type, (ctx.world_size,))
    for module in (*decoder.layers, decoder):
        fully_shard(module, mesh=mesh)
    return _training_step(ctx, decoder, length)


def _trained(ctx: Any, length: int) -> Decoder:
    shape = TRAINED[ctx.size]
    require_room(ctx, "llama", 4 * shape.weights(1) * ctx.dtype.itemsize)
    return Decoder(shape, Storage(ctx.device, ctx.dtype), length)


def _training_step(ctx: Any, model: nn.Module, length: int) -> Workload:
    """Each rank has a batch of its own."""
    text = torch.randint(TRAINED[ctx.size].vocabulary, (ctx.world_size, ctx.batch_size or 1, length))[ctx.rank]
    # Adam's first steps follow a gradient's sign alone, which rounding may flip.
    optimizer, forward = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9), ctx.compile(model)

    def step(text: Tensor, positions: Tensor) -> Tensor:
        optimizer.zero_grad()
        with torch.enable_grad():
            loss = functional.cross_entropy(forward(text, positions).flatten(0, 1).float(), text.roll(-1, 1).flatten())
            loss.backward()
        optimizer.step()
        return loss.detach()

    args = (text.to(ctx.device), torch.arange(length, device=ctx.device))
    return Workload(step, args, place=False, tokens=ctx.world_size * text.numel())


@_model
def llama_tensor_parallel(ctx: Any, length: int) -> Workload:
    """Each rank has some of the heads and of the hidden channels. The reference is the whole decoder on one rank."""
    shape = SHAPES["llama", ctx.size]
    if shape.kv_heads % ctx.world_size or shape.hidden % ctx.world_size:
        raise ValueError(f"{shape.kv_heads} heads cannot be split evenly among {ctx.world_size} ranks")
    require_room(ctx, "llama", 2 * shape.weights(1) * ctx.dtype.itemsize)
    whole = Decoder(shape, Storage(ctx.device, ctx.dtype), length)
    split: Any = copy.deepcopy(whole)

    def keep_own(matrix: nn.Module, axis: int, parts: list[int]) -> None:
        own = [part.chunk(ctx.world_size, axis)[ctx.rank] for part in matrix.weight.split(parts, axis)]  # type: ignore[operator]
        matrix.weight = nn.Parameter(torch.cat(own, axis))

    for layer in split.layers:
        attention, feed_forward = layer.attention, layer.feed_forward
        keep_own(attention.project, 0, [count * shape.head_width for count in attention.head_counts])
        keep_own(attention.output, 1, [shape.width])
        keep_own(feed_forward.widen, 0, [shape.hidden] * 2)
        keep_own(feed_forward.narrow, 1, [shape.hidden])
        attention.head_counts = [count // ctx.world_size for count in attention.head_counts]
        for module in (attention, feed_forward):
            module.register_forward_hook(_sum_over_ranks)
    text = torch.randint(shape.vocabulary, (ctx.batch_size or 1, length)).to(ctx.device)
    args = (text, torch.arange(length, device=ctx.device))
    return Workload(split, args, reference=whole, place=False, tokens=text.numel())


def _sum_over_ranks(module: nn.Module, args: object, output: Tensor) -> Tensor:
    dist.all_reduce(output)
    return output

"""Image models of the timm library, by name."""

import functools
import itertools
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from bench_ci import Workload, benchmark
from bench_ci.suites import _models
from bench_ci.suites._models import Recorded

SMALL_SIDE = 64
CALIBRATION_BATCH = 8


@dataclass(frozen=True)
class Listed:
    batch: Recorded
    small: dict[str, Any] = field(default_factory=dict)
    """Arguments of timm.create_model at the small size."""


_HALVED = Recorded(128, {"cuda": 2, "cpu": 2})
_PATCHES = {"img_size": SMALL_SIDE, "embed_dim": 96, "num_heads": 3, "depth": 1}

LISTED = {
    "beit_base_patch16_224": Listed(_HALVED, _PATCHES),
    "convnextv2_nano": Listed(Recorded(128), {"dims": (16, 32, 64, 128)}),
    "deit_tiny_patch16_224": Listed(Recorded(128), _PATCHES),
    "mobilenetv2_100": Listed(Recorded(128, {"cpu": 4})),
    "mobilenetv3_large_100": Listed(Recorded(512, {"cpu": 16})),
    "nfnet_l0": Listed(Recorded(128)),
    "repvgg_a2": Listed(Recorded(128)),
    "swin_base_patch4_window7_224": Listed(
        _HALVED, {"img_size": SMALL_SIDE, "embed_dim": 32, "depths": (2, 1), "num_heads": (2, 4), "window_size": 8}
    ),
    "tf_efficientnet_b0": Listed(Recorded(128)),
    "visformer_small": Listed(Recorded(128), {"img_size": SMALL_SIDE, "embed_dim": 96, "depth": (1, 1, 1)}),
}


@benchmark(params={"model": list(LISTED), "pretrained": [False]})
def timm(ctx: Any, model: str, pretrained: bool) -> Workload:
    _models.require_switch("pretrained", pretrained)
    library, name = _models.library("timm", extra="timm"), str(model)
    if ":" not in name and not library.is_model(name):
        raise _models.unknown_model("timm", name, library.list_models(), "timm.list_models() names them all")
    listed = LISTED.get(name.partition(".")[0])
    cut = listed if ctx.size == "small" and not pretrained else None
    create = functools.partial(library.create_model, name, **(cut.small if cut else {}))
    _models.require_room_for(ctx, name, create)
    network = create(pretrained=pretrained)
    for module in network.modules():
        # Stochastic depth saves no work, and would make the output of training random.
        if isinstance(module, library.layers.DropPath):
            module.drop_prob = 0.0
    image = (3, SMALL_SIDE, SMALL_SIDE) if cut else network.pretrained_cfg["input_size"]
    if cut:
        _drop_repeated_blocks(network)
    if not pretrained:
        _make_lifelike(network, image)
    batch = _models.batch_size(ctx, listed.batch if listed else _models.UNRECORDED)
    return Workload(
        network.train(ctx.mode != "inference"),
        args=(torch.randn(batch, *image),),
        inputs=[(torch.randn(other, *image),) for other in _models.other_batches(batch)],
    )


def _drop_repeated_blocks(network: nn.Module) -> None:
    """A block that is built just like the one before it adds compile time, and no new kind of work."""
    for stage in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        blocks = list(stage.named_children())
        for (_, before), (name, block) in itertools.pairwise(blocks):
            if repr(block) == repr(before):
                delattr(stage, name)


@torch.no_grad()
def _make_lifelike(network: nn.Module, image: tuple[int, ...]) -> None:
    """As initialised, activations fade, so a wrong kernel would not show."""
    _models.randomise_zeros(network)
    norms = {norm: norm.momentum for norm in network.modules() if isinstance(norm, nn.BatchNorm2d)}
    if norms:
        network.eval()
        for norm in norms:
            norm.train().momentum = 1.0
        network(torch.randn(CALIBRATION_BATCH, *image))
        for norm, momentum in norms.items():
            norm.momentum = momentum

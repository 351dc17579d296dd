"""Models of the user's own checkout of pytorch/benchmark, found wherever `torchbenchmark` can be imported from."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench_ci import Workload, benchmark
from bench_ci.suites import _models

PACKAGE = "torchbenchmark"
# A share, since some models' batch size is their problem size: two points of a pyhpc grid have no interior to compute.
SMALL_DIVISOR = 64


def _models_in(folder: str) -> dict[str, str]:
    """Each model's name and module. Nothing is imported, since the package needs all of its dependencies for that."""
    spec = importlib.util.find_spec(PACKAGE)
    roots = (spec.submodule_search_locations or []) if spec else []
    names = sorted(file.parent.name for root in roots for file in Path(root, folder).glob("*/__init__.py"))
    return {name: f"{PACKAGE}.{folder}.{name}" for name in names}


# Without a checkout there is still one case, whose error says what to do.
@benchmark(params={"model": list(_models_in("models")) or ["resnet50"]})
def torchbench(ctx: Any, model: str) -> Workload:
    network, inputs = _build(ctx, str(model))
    if isinstance(network, nn.Module):
        network.train(ctx.mode != "inference")
    if isinstance(inputs, Mapping):
        return Workload(network, kwargs=inputs)
    return Workload(network, args=(inputs,) if isinstance(inputs, Tensor) else tuple(inputs))


def _build(ctx: Any, name: str) -> tuple[Any, Any]:
    known = _models_in("canary_models") | _models_in("models")
    if not known:
        raise ModuleNotFoundError(
            "this suite needs a checkout of pytorch/benchmark with its models installed; "
            "run inside it, or add its root to PYTHONPATH"
        )
    if name not in known:
        raise _models.unknown_model("the checkout", name, known, "`bench-ci list torchbench` names them")
    kind = importlib.import_module(known[name]).Model
    test = "eval" if ctx.mode == "inference" else "train"
    create = functools.partial(
        kind,
        test=test,
        device="cuda" if ctx.device.type == "cuda" else "cpu",
        batch_size=_batch_size(ctx, kind, test),
    )
    manual_seed = torch.manual_seed
    try:
        network, inputs = _uncast(ctx, create).get_module()
    except NotImplementedError as refusal:
        # This is how a model declines a device, a precision or a batch size.
        ctx.skip(f"the model declines: {str(refusal) or 'not implemented'}")
    finally:
        # The checkout replaces it by one that ignores its argument, which would hide randomness from the check.
        torch.manual_seed = manual_seed
    return network, inputs


def _batch_size(ctx: Any, kind: Any, test: str) -> int | None:
    """None leaves the size to the model, which has one on record for each test and device."""
    # A model marks a test as absent by having no size for it. The checkout notices that only if it is given none.
    if not (recorded := getattr(kind, f"DEFAULT_{test.upper()}_BSIZE", 0)):
        ctx.skip(f"the model does not implement {'inference' if test == 'eval' else 'training'}")
    small = ctx.size == "small" and getattr(kind, "ALLOW_CUSTOMIZE_BSIZE", True)
    return ctx.batch_size or (max(recorded // SMALL_DIVISOR, _models.SMALL_BATCH) if small else None)


def _uncast(ctx: Any, create: Callable[..., Any]) -> Any:
    """Left alone, the checkout casts many models to float16 on CUDA. Casting is for the case's dtype to decide."""
    try:
        return create(extra_args=["--precision", "fp32"])
    except NotImplementedError:
        if ctx.dtype != torch.float16:
            raise
    # Some models exist in no other precision.
    return create(extra_args=["--precision", "fp16"])

"""Which kind of GPU this torch can drive, which the machine has, and why the two may not meet."""

import os
from pathlib import Path

import torch

from bench_ci.protocol import GPU_KINDS
from bench_ci.worker.errors import CaseError

DEVICE_FILES = Path("/dev")
_HIDING = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def built_for() -> str:
    """Empty for a torch that drives none."""
    accelerator = torch.accelerator.current_accelerator()
    kind = accelerator.type if accelerator else ""
    return "rocm" if kind == "cuda" and torch.version.hip else kind * (kind in GPU_KINDS)


def why_unusable(kind: str) -> str:
    """Empty if it can be used."""
    if built_for() != kind:
        return f"torch {torch.__version__} is built for {built_for() or 'the CPU'}, not for {kind}"
    if torch.accelerator.is_available():
        return ""
    if hiding := _hiding():
        return f"{hiding} hides every GPU"
    try:
        # `is_available` only warns of the cause, such as a driver that is too old for this torch.
        torch.get_device_module(torch.accelerator.current_accelerator()).init()
    except (RuntimeError, AssertionError) as error:
        chosen = "".join(f" ({name}={os.environ[name]})" for name in _HIDING if name in os.environ)
        return " ".join(str(error).split()).rstrip(".") + chosen
    return "no GPU is visible"


def require_none_unused() -> None:
    """For a run that names no device, and would get the CPU.

    AMD's and Intel's drivers also serve the graphics built into processors, so those count only with their torch.
    """
    found = "cuda" if any(DEVICE_FILES.glob("nvidia[0-9]*")) else "rocm" * (DEVICE_FILES / "kfd").exists()
    if found in ("cuda", built_for() or "cuda") and not _hiding():
        raise CaseError(f"this machine has a GPU, but {why_unusable(found)}; mend that, or use --device cpu")


def _hiding() -> str:
    return next((f"{name}={os.environ[name]}" for name in _HIDING if os.environ.get(name) in ("", "-1")), "")

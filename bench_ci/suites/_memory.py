"""Refuses a model that cannot fit, before the kernel has to kill something to make room."""

import contextlib
from pathlib import Path
from typing import Any

import torch

_CGROUP = Path("/sys/fs/cgroup")


def require_room(ctx: Any, what: str, weight_bytes: int, *, built_on_host: bool = False) -> None:
    """The backward modes hold a gradient for each weight. Activations are left out, so this is a lower bound."""
    needs = {ctx.device: weight_bytes * (1 if ctx.mode == "inference" else 2)}
    if built_on_host:
        needs.setdefault(torch.device("cpu"), weight_bytes)
    for device, needed in needs.items():
        free = free_bytes(device)
        if free is not None and needed > free:
            raise MemoryError(
                f"{what} needs at least {needed / 1e9:.1f} GB, and {device.type} has {free / 1e9:.1f} GB free; "
                "use a narrower --dtype or --size small"
            )


def free_bytes(device: torch.device) -> int | None:
    """None where it is not known."""
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    if device.type == "xla":
        import torch_xla

        if torch_xla.runtime.device_type() != "CPU":
            memory = torch_xla.core.xla_model.get_memory_info(device)
            return int(memory["bytes_limit"] - memory["bytes_used"])
    return _free_on_host() if device.type in ("cpu", "xla") else None


def _free_on_host() -> int | None:
    """A container's limit counts too, less what is in use and cannot be dropped like the page cache."""
    bounds = []
    with contextlib.suppress(OSError):
        bounds.append(1024 * _field(Path("/proc/meminfo"), "MemAvailable:"))
    with contextlib.suppress(OSError):
        if (limit := (_CGROUP / "memory.max").read_text().strip()) != "max":
            bounds.append(int(limit) - _field(_CGROUP / "memory.stat", "anon"))
    return min(bounds, default=None)


def _field(file: Path, name: str) -> int:
    return next(int(words[1]) for words in map(str.split, file.read_text().splitlines()) if words[0] == name)

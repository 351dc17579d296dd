"""Applies a case's backend, and gathers evidence of what the compiler did."""

import contextlib
import hashlib
import os
import pkgutil
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from bench_ci.protocol import Settings
from bench_ci.worker.errors import CaseError

if TYPE_CHECKING:
    from bench_ci.worker.devices.base import Device

UNCOMPILED = ("eager", "xla-lazy", "tpu-eager")


def use_caches(folder: Path, others: dict[str, str]) -> None:
    """Overrides the user's caches, shared ones included, or compile time would depend on earlier runs."""
    os.environ.update(others)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
    os.environ["TRITON_CACHE_DIR"] = f"{folder}/triton"


def backend_names() -> list[str]:
    return [*UNCOMPILED, "openxla", *torch.compiler.list_backends(exclude_tags=())]


class Compiler:
    def __init__(self, settings: Settings, options: dict[str, Any]) -> None:
        self.settings, self.options = settings, options
        self.backend: str = settings.backend
        self.active = self.backend not in UNCOMPILED
        self.applied = False
        if self.active:
            from torch._dynamo import config

            # Either of these would otherwise end in eager code under a compiled case's name.
            config.suppress_errors = False
            config.fail_on_recompile_limit_hit = True
        if self.backend == "inductor":
            from torch._inductor import config as inductor

            inductor.freezing = settings.freezing
            inductor.cpp_wrapper = settings.wrapper == "cpp"
            inductor.triton.cudagraphs = settings.cuda_graphs

    def compile(self, fn: Callable[..., Any], **asked: Any) -> Callable[..., Any]:
        self.applied = True
        if not self.active:
            return fn
        chosen: dict[str, Any] = {"dynamic": self.settings.shapes == "dynamic"} | asked | self.options
        mode, options = chosen.pop("mode", None), (asked.get("options") or {}) | self.options.get("options", {})
        if self.backend == "inductor":
            from torch._inductor import list_mode_options

            # torch.compile takes a mode or options, and a benchmark and a matrix may give one each.
            chosen["options"] = (list_mode_options(mode) if mode else {}) | options
        else:
            chosen["options"] = self.options.get("options")
        chosen["backend"] = pkgutil.resolve_name(self.backend) if ":" in self.backend else self.backend
        compiled: Callable[..., Any] = torch.compile(fn, **chosen)
        return compiled

    def require_graphs(self) -> None:
        if self.active and not graphs_compiled():
            raise CaseError(
                f"the backend {self.backend} compiled nothing: no tensor operation was traced, "
                "or torch.compile is switched off"
            )


def _counter(name: str) -> dict[str, int]:
    """Read without importing Dynamo, which takes a second that an eager case need not spend."""
    utils = sys.modules.get("torch._dynamo.utils")
    return dict(utils.counters[name]) if utils else {}


def graphs_compiled() -> int:
    return _counter("stats").get("unique_graphs", 0)


def graph_breaks() -> int:
    return sum(_counter("graph_break").values())


def skipped_cuda_graphs() -> int:
    return _counter("inductor").get("cudagraph_skips", 0)


def end_compile_workers() -> None:
    """Inductor starts them again when it next needs them."""
    if module := sys.modules.get("torch._inductor.async_compile"):
        module.shutdown_compile_workers()
        if module.AsyncCompile.pool.cache_info().currsize:
            module.AsyncCompile.pool().shutdown()
            module.AsyncCompile.pool.cache_clear()


def eagerly() -> contextlib.AbstractContextManager[Any]:
    """Inside, functions that were compiled run as written."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else contextlib.nullcontext()


def forget_graphs() -> None:
    """The next call compiles again, drawing random numbers the way that eager does."""
    if "torch._dynamo" in sys.modules:
        from torch._inductor import config

        torch.compiler.reset()
        config.fallback_random = True


def prepare_toolchain(device: "Device", wrappers: list[str], known: dict[str, bool]) -> dict[str, bool]:
    """Pays what Inductor costs once on a machine, so that no case's compile time depends on its place in the run.

    That is the precompiled headers, and a trial build for each instruction set, whose outcomes are added to `known`.
    """
    from torch._inductor import config

    candidates = [name for name in config.cpp.cxx if name]
    if (device.kind == "cpu" or "cpp" in wrappers) and not any(map(shutil.which, candidates)):
        raise CaseError(
            f"Inductor needs a C++ compiler, and '{candidates[-1]}' was not found; "
            "install g++ or set CXX, or use --backend eager"
        )
    outcomes = dict(known)
    _remember_trial_builds(outcomes)
    for wrapper in wrappers:
        torch.compiler.reset()
        torch.compile(lambda x: x.sin() + 1, options={"cpp_wrapper": wrapper == "cpp"})(
            torch.ones(64, device=device.torch)
        )
    return outcomes


def recall_toolchain(outcomes: dict[str, bool]) -> None:
    if outcomes:
        _remember_trial_builds(outcomes)


def _remember_trial_builds(outcomes: dict[str, bool]) -> None:
    from torch._inductor.cpu_vec_isa import VecISA

    trial_build = VecISA.check_build

    def remembered(self: VecISA, code: str) -> bool:
        key = f"{self}:{hashlib.sha256(code.encode()).hexdigest()[:12]}"
        if key not in outcomes:
            outcomes[key] = trial_build(self, code)
        return outcomes[key]

    VecISA.check_build = remembered  # type: ignore[method-assign]

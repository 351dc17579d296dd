"""The caches in which libraries keep what they have built. Inductor's and Triton's are each case's own."""

from collections.abc import Mapping
from pathlib import Path

_ALWAYS = (
    *("TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH", "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR"),
    *("CYTHON_CACHE_DIR", "WARP_CACHE_PATH", "TILELANG_CACHE_DIR", "CUTE_DSL_CACHE_DIR", "QUACK_CACHE_DIR"),
    *("DG_JIT_CACHE_DIR", "TVM_FFI_CACHE_DIR", "FLASHINFER_WORKSPACE_BASE"),
)
# Setting one switches its cache on. What it holds counts toward a case's compile time.
_IF_SET = ("XLA_PERSISTENT_CACHE_PATH", "JAX_COMPILATION_CACHE_DIR")


def of_side(scratch: Path) -> dict[str, str]:
    """Variables that override the user's. A build serves all the cases and rounds of a side."""
    folders = {name: scratch / "builds" / name.lower() for name in _ALWAYS}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return {name: str(folder) for name, folder in folders.items()}


def of_case(cache: Path, env: Mapping[str, str]) -> dict[str, str]:
    return {name: str(cache / name.lower()) for name in _IF_SET if env.get(name)}


def release_locks(scratch: Path) -> None:
    """torch waits for ever on the lock of a build that was killed. A side's processes build one at a time."""
    for lock in scratch.glob("builds/torch_extensions_dir/*/lock"):
        lock.unlink(missing_ok=True)

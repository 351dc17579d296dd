"""Which combinations cannot run, known before any time is spent on them."""

from bench_ci.model.case import Settings
from bench_ci.protocol import GPU_KINDS

XLA_BACKENDS = ("xla-lazy", "openxla")
TORCH_TPU_BACKENDS = ("tpu-eager", "tpu")


def is_compiled(settings: Settings) -> bool:
    return settings.backend != "eager"


def as_written(settings: Settings, device: str) -> Settings:
    """The settings that apply to a pytest test, which places, casts and compiles for itself."""
    kept = settings.model_dump(include={"threads", "allocator", "cold_cache", "variant"})
    on_tpu = "tpu-eager" if settings.backend in TORCH_TPU_BACKENDS else "xla-lazy"
    return Settings(backend=on_tpu if device == "tpu" else "eager", **kept)


def why_unsupported(settings: Settings, device: str) -> str:
    """The reason, or nothing when the device can run these settings."""
    xla, inductor = settings.backend in XLA_BACKENDS, settings.backend == "inductor"
    torch_tpu = settings.backend in TORCH_TPU_BACKENDS
    refusals = {
        "a TPU runs only the backends xla-lazy, openxla, tpu-eager and tpu": device == "tpu" and not (xla or torch_tpu),
        "torch-tpu needs a TPU": torch_tpu and device != "tpu",
        "XLA no longer supports GPUs": device in GPU_KINDS and xla,
        "XLA manages the device's fast memory itself, so it has no cold cache": settings.cold_cache
        and (xla or torch_tpu),
        f"a TPU has no {settings.dtype}": device == "tpu" and settings.dtype in ("float16", "float64"),
        "XLA chooses layouts itself, so channels-last does not apply": (xla or torch_tpu) and settings.channels_last,
        "the C++ wrapper belongs to Inductor": settings.wrapper == "cpp" and not inductor,
        "freezing belongs to Inductor": settings.freezing and not inductor,
        "frozen weights cannot be trained": settings.freezing and settings.mode != "inference",
        "only Inductor keeps a compile cache": settings.compile_cache == "warm" and not inductor,
        "CUDA graphs need a CUDA device": settings.cuda_graphs and device not in ("cuda", "rocm"),
        "the CPU has no TF32": settings.tf32 and device == "cpu",
    }
    return next((reason for reason, applies in refusals.items() if applies), "")

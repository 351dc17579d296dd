"""Which combinations cannot run, known before any time is spent on them."""

from bench_ci.model.case import Settings

XLA_BACKENDS = ("xla-lazy", "openxla")


def is_compiled(settings: Settings) -> bool:
    return settings.backend != "eager"


def as_written(settings: Settings, device: str) -> Settings:
    """The settings that apply to a pytest test, which places, casts and compiles for itself."""
    kept = settings.model_dump(include={"threads", "allocator", "variant"})
    return Settings(backend="xla-lazy" if device == "tpu" else "eager", **kept)


def why_unsupported(settings: Settings, device: str) -> str:
    """The reason, or nothing when the device can run these settings."""
    xla, inductor = settings.backend in XLA_BACKENDS, settings.backend == "inductor"
    refusals = {
        "a TPU runs only the backends xla-lazy and openxla": device == "tpu" and not xla,
        "XLA no longer supports CUDA": device == "cuda" and xla,
        f"a TPU has no {settings.dtype}": device == "tpu" and settings.dtype in ("float16", "float64"),
        "XLA chooses layouts itself, so channels-last does not apply": xla and settings.channels_last,
        "the C++ wrapper belongs to Inductor": settings.wrapper == "cpp" and not inductor,
        "freezing belongs to Inductor": settings.freezing and not inductor,
        "frozen weights cannot be trained": settings.freezing and settings.mode != "inference",
        "only Inductor keeps a compile cache": settings.compile_cache == "warm" and not inductor,
        "CUDA graphs need a CUDA device": settings.cuda_graphs and device != "cuda",
        "the CPU has no TF32": settings.tf32 and device == "cpu",
    }
    return next((reason for reason, applies in refusals.items() if applies), "")

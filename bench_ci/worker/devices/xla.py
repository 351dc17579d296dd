"""A TPU, or XLA's CPU device, through torch_xla."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from bench_ci.protocol import Description
from bench_ci.worker.devices.base import Call, Device, versions
from bench_ci.worker.errors import CaseError


class Xla(Device):
    compiles = True
    hosts_reference = False  # XLA would be its own judge

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = "tpu" if kind == "tpu" else "cpu"
        self.exclusive = self.kind == "tpu"
        if self.kind == "tpu":
            os.environ.setdefault("PJRT_DEVICE", "TPU")
        else:
            os.environ["PJRT_DEVICE"] = "CPU"
        try:
            import torch_xla
            import torch_xla.backends
            from torch_xla import runtime
            from torch_xla.core import xla_model
            from torch_xla.debug import metrics
        except ImportError as error:
            raise CaseError(
                f"XLA needs torch_xla beside a matching torch ({error}); pip install torch==2.9.0 torch_xla==2.9.0"
                + ", or use torch-tpu with --backend tpu-eager or tpu" * (self.kind == "tpu")
            ) from error
        self.xla, self.model, self.metrics = torch_xla, xla_model, metrics
        # Without a TPU, torch_xla falls back to the CPU with only a warning.
        if (found := runtime.device_type()) != self.kind.upper():
            raise CaseError(f"a TPU was asked for, but XLA's device is {found}; check PJRT_DEVICE, or use --device cpu")
        self.torch = torch_xla.device()

    def describe(self) -> Description:
        described = super().describe()
        described.software |= versions("torch_xla", "libtpu")
        if self.kind == "tpu":
            name = self.model.xla_device_kind(self.torch)
            described.device = {"kind": "tpu", "arch": name, "name": name}
        return described

    def allow_tf32(self, allowed: bool) -> None:
        """A TPU multiplies float32 in bfloat16 passes unless told otherwise."""
        super().allow_tf32(allowed)
        if self.kind == "tpu":
            self.xla.backends.set_mat_mul_precision("high" if allowed else "highest")

    def submitting(self, call: Call) -> Call:
        def submit() -> Any:
            # The output is held across the sync, since XLA drops work that nothing refers to.
            output = call()
            self.xla.sync()
            return output

        return submit

    def synchronize(self) -> None:
        self.xla.sync()
        self.model.wait_device_ops()

    def _count(self, *names: str) -> int:
        return sum((self.metrics.metric_data(name) or (0,))[0] for name in names)

    def _executions(self) -> int:
        return self._count("ExecuteTime", "ExecuteReplicatedTime")

    def begin_warm_up(self) -> None:
        self.metrics.clear_all()

    def end_warm_up(self) -> None:
        if not self._count("CompileTime") or not self._executions():
            raise CaseError("XLA's counters show no compilation or no execution, so the work did not run on XLA")

    @contextlib.contextmanager
    def steady(self, calls: int) -> Iterator[None]:
        compilations, executions = self._count("CompileTime"), self._executions()
        yield
        if self._count("CompileTime") != compilations:
            raise CaseError("XLA compiled during timing; run with PT_XLA_DEBUG_LEVEL=2 to see why")
        if (executed := self._executions() - executions) < calls:
            raise CaseError(f"XLA executed {executed} graphs for {calls} calls, so the work did not run on XLA")

    def peak_growth(self, call: Call) -> int | None:
        if self.kind != "tpu":
            return None
        call()
        self.synchronize()
        peak: int | None = self.model.get_memory_info(self.torch).get("peak_bytes_used")
        return peak

    def notes(self) -> list[str]:
        notes = ["ran on XLA's CPU device, not on a TPU"] if self.kind == "cpu" else []
        if fallbacks := sorted(self.metrics.executed_fallback_ops()):
            notes.append(f"fell back from XLA to the CPU for {', '.join(fallbacks)}")
        return notes

    def beyond_cache_bytes(self) -> int:
        return 2**30 if self.kind == "tpu" else super().beyond_cache_bytes()

    def saturating_width(self) -> int:
        return 4096 if self.kind == "tpu" else super().saturating_width()

"""An Intel GPU."""

from bench_ci.worker.devices.accelerator import Accelerator


class Xpu(Accelerator):
    kind = "xpu"

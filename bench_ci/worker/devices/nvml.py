"""An NVIDIA GPU's clocks, throttling and users. It only reads, and never changes a setting."""

import contextlib
import importlib
import subprocess
from typing import Any

# NVML's bits, less those for an idle GPU and for clocks that were locked on purpose.
_POWER_CAP = "power cap"
_THROTTLES = {0x4: _POWER_CAP, 0x8: "hardware slowdown", 0x20: "temperature", 0x40: "temperature", 0x80: "power brake"}
# Large products always run at the power cap, so it counts only below this share of the highest clock.
_CAPPED_CLOCK = 0.75


class Nvml:
    def __init__(self, uuid: str) -> None:
        """By UUID, since NVML's indices know nothing of CUDA_VISIBLE_DEVICES."""
        self._handle, self._trouble = None, ""
        try:
            self._library: Any = importlib.import_module("pynvml")
        except ImportError:
            self._trouble = "install nvidia-ml-py"
            return
        try:
            self._library.nvmlInit()
            self._handle = self._library.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        except self._library.NVMLError as error:
            self._trouble = f"NVML says '{error}'"

    def _read(self, name: str, *arguments: int) -> Any:
        """None for what this GPU does not tell."""
        if self._handle is not None:
            with contextlib.suppress(self._library.NVMLError):
                return getattr(self._library, f"nvmlDeviceGet{name}")(self._handle, *arguments)
        return None

    def throttled_by(self) -> list[str]:
        bits = self._read("CurrentClocksThrottleReasons") or 0
        causes = {cause for bit, cause in _THROTTLES.items() if bits & bit}
        if _POWER_CAP in causes:
            clock, highest = (self._read(name, self._library.NVML_CLOCK_SM) for name in ("ClockInfo", "MaxClockInfo"))
            causes -= {_POWER_CAP} if not (clock and highest) or clock >= _CAPPED_CLOCK * highest else set()
        return sorted(causes)

    def state(self) -> dict[str, Any]:
        """For a process that holds the GPU. If the list lacks even that one, as in a container, it tells nothing."""
        if self._trouble:
            return {"warnings": [f"has no record of the GPU's clocks and throttling: {self._trouble}"]}
        library, use = self._library, self._read("UtilizationRates")
        return {
            "sm_clock_mhz": self._read("ClockInfo", library.NVML_CLOCK_SM),
            "max_sm_clock_mhz": self._read("MaxClockInfo", library.NVML_CLOCK_SM),
            "memory_clock_mhz": self._read("ClockInfo", library.NVML_CLOCK_MEM),
            "temperature_c": self._read("Temperature", library.NVML_TEMPERATURE_GPU),
            "throttled_by": self.throttled_by(),
            "busy_percent": use and use.gpu,
            "processes": len(self._read("ComputeRunningProcesses") or ()) or None,
        }


def driver_and_mode(uuid: str) -> tuple[str, str]:
    """From the driver's own tool, since they are needed even without nvidia-ml-py."""
    query = ["nvidia-smi", f"--id=GPU-{uuid}", "--query-gpu=driver_version,compute_mode", "--format=csv,noheader"]
    try:
        driver, mode = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20).stdout.split(",")
    except (OSError, subprocess.SubprocessError, ValueError):
        return "unknown", "unknown"
    return driver.strip(), mode.strip()

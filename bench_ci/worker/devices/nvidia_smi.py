"""A GPU's clocks, throttling and users, as the driver's own tool reports them."""

import subprocess
from typing import Any

_FIELDS = {
    "driver": "driver_version",
    "compute_mode": "compute_mode",
    "sm_clock_mhz": "clocks.sm",
    "max_sm_clock_mhz": "clocks.max.sm",
    "memory_clock_mhz": "clocks.mem",
    "temperature_c": "temperature.gpu",
    "throttle_mask": "clocks_throttle_reasons.active",
}
# NVML's bits, less those for an idle GPU and for clocks that were locked on purpose.
_THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "temperature", 0x40: "temperature", 0x80: "power brake"}


def read(gpu: str) -> dict[str, Any]:
    try:
        values = _query(gpu, "--query-gpu=" + ",".join(_FIELDS.values()))[0].split(",")
        reading: dict[str, Any] = dict(zip(_FIELDS, map(str.strip, values), strict=True))
        reading["processes"] = len(_query(gpu, "--query-compute-apps=pid"))
    except (OSError, subprocess.SubprocessError, IndexError, ValueError) as error:
        return {"warnings": [f"clocks and throttling are not recorded: nvidia-smi failed ({type(error).__name__})"]}
    mask = reading.pop("throttle_mask")
    bits = int(mask, 16) if mask.startswith("0x") else 0
    reading["throttled_by"] = sorted({cause for bit, cause in _THROTTLES.items() if bits & bit})
    reading["warnings"] = [f"the GPU was throttled by {cause}" for cause in reading["throttled_by"]]
    return reading


def _query(gpu: str, query: str) -> list[str]:
    command = ["nvidia-smi", f"--id={gpu}", query, "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.strip().splitlines()

"""Names the host's processor from what Linux says of it."""

import contextlib
import platform
import re
from pathlib import Path

_ARCHS = {"aarch64": "arm64", "amd64": "x86_64"}
# An Arm processor gives no name, only its implementer and part numbers.
_ARM_PARTS = {
    ("0x41", "0xd08"): "Cortex-A72",
    ("0x41", "0xd0c"): "Neoverse-N1",
    ("0x41", "0xd40"): "Neoverse-V1",
    ("0x41", "0xd49"): "Neoverse-N2",
    ("0x41", "0xd4f"): "Neoverse-V2",
    ("0x41", "0xd84"): "Neoverse-V3",
    ("0x41", "0xd8e"): "Neoverse-N3",
    ("0xc0", "0xac3"): "Ampere-1",
    ("0xc0", "0xac4"): "Ampere-1a",
}
_VECTOR_FEATURE = re.compile(r"avx.*|amx.*|fma|f16c|sse4_2|asimd.*|sve.*|sme.*|bf16|i8mm|fphp")


def arch() -> str:
    machine = platform.machine().lower()
    return _ARCHS.get(machine, machine)


def identify(cpuinfo: str) -> tuple[str, list[str]]:
    """The model's name, without a clock reading, and its vector features."""
    fields: dict[str, str] = {}
    for line in cpuinfo.splitlines():
        key, _, value = line.partition(":")
        fields.setdefault(key.strip().lower(), value.strip())
    features = sorted(filter(_VECTOR_FEATURE.fullmatch, (fields.get("flags") or fields.get("features", "")).split()))
    if "cpu part" in fields:
        part = (fields.get("cpu implementer", ""), fields["cpu part"])
        return _ARM_PARTS.get(part, f"Arm {part[0]} part {part[1]}"), features
    name = " ".join(re.sub(r"\((R|TM)\)|\bCPU\b|(@\s*)?[\d.]+\s*GHz", " ", fields.get("model name", "")).split())
    # Hypervisors report just "AMD EPYC" for every generation, and those must not share targets.
    if not re.search(r"\d", name) and "cpu family" in fields:
        name = f"{name} (family {fields['cpu family']} model {fields.get('model', '?')})"
    return name.strip() or platform.processor() or "unknown", features


def this_processor() -> tuple[str, list[str]]:
    cpuinfo = Path("/proc/cpuinfo")
    return identify(cpuinfo.read_text() if cpuinfo.exists() else "")


def cache_bytes() -> int:
    """All last-level caches together; 0 where the system does not tell."""
    caches: dict[tuple[int, str], int] = {}
    for index in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index[2-9]"):
        with contextlib.suppress(OSError, ValueError):
            owner = (int((index / "level").read_text()), (index / "shared_cpu_list").read_text())
            caches[owner] = int((index / "size").read_text().strip().removesuffix("K")) * 1024
    return sum(size for (level, _), size in caches.items() if level == max(caches)[0])

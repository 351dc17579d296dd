"""What makes a machine noisy, read from its settings. Nothing here changes one."""

import time
from pathlib import Path
from typing import Any

from bench_ci.execute.topology import Topology, read_setting

BUSY = 0.10


def advice(topology: Topology, root: Path = Path("/")) -> list[str]:
    cpus = root / "sys/devices/system/cpu"
    found = []
    governors = {read_setting(file) for file in cpus.glob("cpu[0-9]*/cpufreq/scaling_governor")} - {"performance", ""}
    if governors:
        found.append(
            f"The frequency governor is {', '.join(sorted(governors))}: run `cpupower frequency-set -g performance`."
        )
    for switch, on, off in (("intel_pstate/no_turbo", "0", "1"), ("cpufreq/boost", "1", "0")):
        if read_setting(cpus / switch) == on:
            found.append(f"Turbo is on, so speed follows temperature: write {off} to /sys/devices/system/cpu/{switch}.")
    if topology.siblings or read_setting(cpus / "smt/active") == "1":
        found.append(
            "SMT is on, so other work can share a measured core: write off to /sys/devices/system/cpu/smt/control."
        )
    if topology.quota is not None:
        found.append(f"A quota of {topology.quota:g} CPUs pauses this container in bursts: give it a CPU set instead.")
    if (limit := read_setting(root / "sys/fs/cgroup/memory.max")).isdigit():
        found.append(f"This container may use {int(limit) / 1e9:.1f} GB, and a comparison holds a case twice.")
    if len(topology.nodes) > 1:
        found.append(f"There are {len(topology.nodes)} NUMA nodes: measure with --pin.")
    if " hypervisor" in read_setting(root / "proc/cpuinfo"):
        found.append("This is a virtual machine, whose neighbours cannot be seen: trust `compare` over targets here.")
    return found


def cpu_ticks() -> list[int]:
    """user, nice, system, idle, iowait, irq, softirq and steal, over all CPUs."""
    return [int(field) for field in read_setting(Path("/proc/stat")).partition("\n")[0].split()[1:9]]


def load_advice(before: list[int], after: list[int]) -> list[str]:
    spent = [new - old for old, new in zip(before, after, strict=True)]
    if not sum(spent):
        return []
    busy = 1 - (spent[3] + spent[4]) / sum(spent)
    return [f"Other work kept the CPUs {busy:.0%} busy: stop it, or give benchmarks a runner of their own."] * (
        busy > BUSY
    )


def idle_load_advice(seconds: float = 0.5) -> list[str]:
    before = cpu_ticks()
    time.sleep(seconds)
    return load_advice(before, cpu_ticks())


def gpu_advice(reading: dict[str, Any]) -> list[str]:
    """`reading` was taken by one process of ours, before any had given the GPU work."""
    found = [f"This machine {warning}." for warning in reading.get("warnings", [])]
    if causes := reading.get("throttled_by"):
        advice = "lock its clock below where that happens, with `nvidia-smi --lock-gpu-clocks`"
        found.append(f"The GPU is throttled by {' and '.join(causes)}: {advice}.")
    if (others := (reading.get("processes") or 1) - 1) > 0:
        found.append(f"{others} other processes use the GPU: stop them.")
    elif (busy := reading.get("busy_percent") or 0) > 100 * BUSY:
        found.append(f"Other work keeps the GPU {busy}% busy: stop it.")
    elif reading.get("processes", 1) is None:
        found.append("Other users of the GPU cannot be seen from here, as in a container: check on the host.")
    return found

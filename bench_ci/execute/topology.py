"""Chooses the cores to measure on, within the CPU set and quota that are already in force."""

import contextlib
import math
import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Topology:
    nodes: dict[int, list[int]]
    """For each NUMA node, one allowed CPU of each physical core."""
    siblings: list[int]
    """The other allowed CPUs, which share a core with one of those."""
    quota: float | None
    """How many CPUs' worth of time the container may use."""


@dataclass(frozen=True)
class Cores:
    cpus: list[int] = field(hash=False)
    memory_node: int | None


def parse_cpu_list(text: str) -> list[int]:
    spans = (span.partition("-") for span in text.strip().split(",") if span)
    return [cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)]


def allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def read_topology(allowed: set[int], root: Path = Path("/")) -> Topology:
    system = root / "sys/devices/system"
    node_of = {
        cpu: int(file.parent.name.removeprefix("node"))
        for file in system.glob("node/node[0-9]*/cpulist")
        for cpu in parse_cpu_list(file.read_text())
    }
    nodes: dict[int, list[int]] = {}
    siblings = []
    for cpu in sorted(allowed):
        sharing = parse_cpu_list(read_setting(system / f"cpu/cpu{cpu}/topology/thread_siblings_list"))
        if cpu == min(allowed.intersection(sharing), default=cpu):
            nodes.setdefault(node_of.get(cpu, 0), []).append(cpu)
        else:
            siblings.append(cpu)
    return Topology(nodes, siblings, _quota(root))


def read_setting(path: Path) -> str:
    """A value from /sys or /proc; empty where this system has none."""
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _quota(root: Path) -> float | None:
    """The tightest limit of this control group and those above it, under cgroup v2 or v1."""
    limits = []
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for folder in (
            root / "sys/fs/cgroup" / ("cpu" if controllers else "") / part for part in (group, *group.parents)
        ):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            numbers = " ".join(read_setting(folder / file) for file in files).split()
            if len(numbers) == 2 and numbers[0].isdigit():
                limits.append(int(numbers[0]) / int(numbers[1]))
    return min(limits, default=None)


def spare_cpus(topology: Topology, timed: Cores) -> set[int]:
    """Physical cores on which other work takes no time from the timed ones. Under a quota there are none."""
    return set() if topology.quota else {cpu for cpus in topology.nodes.values() for cpu in cpus} - set(timed.cpus)


def choose_cores_for_ranks(topology: Topology, threads: int | None, ranks: int, pin: bool) -> Cores | None:
    """As many for each. By default the ranks divide the physical cores, and take siblings where those are too few."""
    every = choose_cores(topology, None, pin)
    assert every
    return choose_cores(topology, ranks * (threads or len(every.cpus) // ranks or 1), pin)


def choose_cores(topology: Topology, threads: int | None, pin: bool) -> Cores | None:
    """Physical cores first, from as few nodes as possible. None when there are not that many."""
    # The highest-numbered come first, since interrupts and the system's own work favour CPU 0.
    nodes = sorted(topology.nodes, key=lambda node: (len(topology.nodes[node]), node), reverse=True)
    physical = [cpu for node in (nodes[:1] if pin else nodes) for cpu in reversed(topology.nodes[node])]
    # Threads beyond a quota would be throttled in bursts, which is the worst kind of noise.
    affordable = max(1, math.floor(topology.quota)) if topology.quota else None
    usable = (physical if pin or threads is None else physical + topology.siblings[::-1])[:affordable]
    if threads is not None and threads > len(usable):
        return None
    return Cores(sorted(usable[:threads]), nodes[0] if pin and len(nodes) > 1 else None)

"""Process controls that the standard library lacks. Elsewhere than on Linux they do nothing."""

import contextlib
import ctypes
import os
import platform
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from bench_ci.worker.errors import CaseError

_LIBC = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237}
_MPOL_BIND = 2
_M_PERTURB = -6
FRESH_BYTE = 0x3F  # as a float32, 0.747
_marking = False


def die_with_parent() -> None:
    """SIGKILL reaches a stopped process too."""
    if _LIBC:
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def be_killed_first() -> None:
    """When memory runs out, the kernel then ends this case, and not the CI's agent or the controller."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def adopt_orphans() -> None:
    if _LIBC:
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _descriptors() -> dict[int, str]:
    found = {}
    for link in Path("/proc/self/fd").iterdir() if _LIBC else ():
        with contextlib.suppress(OSError):  # that of the listing itself
            found[int(link.name)] = str(link.readlink())
    return found


def copies_of(descriptor: int) -> list[int]:
    found = _descriptors()
    return [number for number, target in found.items() if target == found.get(descriptor)]


def shared_files() -> set[str]:
    """What a fork would share with this process: all that is open, or mapped for shared writing."""
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines() if _LIBC else []
    return {*_descriptors().values(), *(line for line in lines if " rw-s " in line)}


def children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def threads() -> list[int]:
    return sorted(int(thread.name) for thread in Path("/proc/self/task").iterdir()) if _LIBC else []


def pin(cores: list[int]) -> None:
    """Confines every thread; later ones inherit it. Code that has confined itself gets no more cores than it took."""
    if _LIBC and cores:
        cores = cores[: len(os.sched_getaffinity(0))]
        for thread in threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)


def thread_states(name: str) -> dict[int, str]:
    """Of the threads of this name, as ps gives them."""
    states = {}
    for thread in threads():
        with contextlib.suppress(OSError):
            named, _, rest = Path(f"/proc/self/task/{thread}/stat").read_text(errors="replace").rpartition(") ")
            if named.partition("(")[2] == name:
                states[thread] = rest[0]
    return states


def run_only_when_idle(name: str) -> None:
    """The threads of this name."""
    for thread in thread_states(name):
        with contextlib.suppress(OSError):
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def bind_memory(node: int) -> None:
    call = _SET_MEMPOLICY.get(platform.machine())
    if not _LIBC or call is None:
        raise CaseError(f"memory cannot be bound to a NUMA node on {sys.platform} {platform.machine()}")
    mask = (ctypes.c_ulong * 16)()
    mask[node // 64] = 1 << node % 64
    if _LIBC.syscall(ctypes.c_long(call), ctypes.c_long(_MPOL_BIND), mask, ctypes.c_ulong(1024)):
        cause = os.strerror(ctypes.get_errno())
        raise CaseError(f"memory cannot be bound to NUMA node {node}: {cause}; a container needs --cap-add SYS_NICE")


def has_loaded(library: str) -> bool:
    return bool(_LIBC) and f"/{library}" in Path("/proc/self/maps").read_text(errors="replace")


def libraries() -> set[str]:
    """The files mapped as code, which covers ctypes and `torch.ops.load_library`, and leaves out data."""
    with contextlib.suppress(FileNotFoundError):
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n")
        return {line[line.find("/") :].removesuffix(" (deleted)") for line in lines if "xp " in line and "/" in line}
    return set()


def release_free_memory() -> None:
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


class _HeapInfo(ctypes.Structure):
    _NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in _NAMES.split()]


def heap_in_use() -> int:
    """The bytes that glibc has handed out; 0 under another C library, or before its version 2.33."""
    if not (_LIBC and hasattr(_LIBC, "mallinfo2")):
        return 0
    _LIBC.mallinfo2.restype = _HeapInfo
    info = _LIBC.mallinfo2()
    return int(info.uordblks + info.hblkhd)


@contextlib.contextmanager
def marking_fresh_memory() -> Iterator[None]:
    """Has glibc fill what it hands out, so that `torch.empty` gives the same in every process, and not zeros."""
    global _marking
    if _marking or not (_LIBC and hasattr(_LIBC, "mallopt")):
        yield
        return
    _marking = True
    _LIBC.mallopt(_M_PERTURB, FRESH_BYTE ^ 0xFF)
    try:
        yield
    finally:
        _LIBC.mallopt(_M_PERTURB, 0)
        _marking = False


def reset_peak_resident() -> bool:
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True


def memory_field(file: str, field: str) -> int:
    """A field of /proc/self/status or /proc/meminfo, in bytes; 0 where there is none."""
    with contextlib.suppress(OSError):
        for line in Path(file).read_text(errors="replace").splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024
    return 0

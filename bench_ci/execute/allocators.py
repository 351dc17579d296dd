"""The memory allocator of a measured process. docs/reference/figures.md has the measurements behind these choices."""

from collections.abc import Mapping

# Left alone, glibc moves these thresholds as it goes. The same code then either reuses freed memory or faults it
# in again on every call, by the luck of its heap. The first value is the most that glibc would move to by itself.
_STEADY = ("glibc.malloc.mmap_threshold=33554432", "glibc.malloc.trim_threshold=1073741824")
# A comparison needs only a ratio, so it can go further: huge pages make both sides' memory equally contiguous,
# and without fast bins a freed tensor's place is used again.
_PAIRED = ("glibc.malloc.hugetlb=1", "glibc.malloc.mxfast=0")

_OTHERS = {
    "jemalloc": {
        "LD_PRELOAD": "libjemalloc.so.2",
        "MALLOC_CONF": "oversize_threshold:1,metadata_thp:auto,dirty_decay_ms:-1,muzzy_decay_ms:-1",
    },
    "tcmalloc": {"LD_PRELOAD": "libtcmalloc_minimal.so.4"},
}


def allocator_variables(allocator: str, paired: bool, inherited: Mapping[str, str]) -> dict[str, str]:
    """A user who tunes glibc is left to it."""
    if allocator in _OTHERS:
        chosen = _OTHERS[allocator]
        return chosen | {"LD_PRELOAD": f"{chosen['LD_PRELOAD']} {inherited.get('LD_PRELOAD', '')}".strip()}
    if inherited.keys() & {"GLIBC_TUNABLES", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"}:
        return {}
    return {"GLIBC_TUNABLES": ":".join(_STEADY + _PAIRED * paired)}

"""Where results are kept: a folder, a bucket or a git branch. docs/storage.md describes them."""

from bench_ci.store.baseline import find_baseline
from bench_ci.store.location import is_store
from bench_ci.store.reading import read_store

__all__ = ["find_baseline", "is_store", "read_store"]

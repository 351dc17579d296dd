"""The formats that we read and write. Each module named here has a `FORMAT`."""

import importlib
from typing import Any

from bench_ci.formats.interface import Format

# A file has the first format that recognises it.
_MODULES = [
    "plain_csv",
    "gpt_fast",
    "dynamo",
    "liger",
    "triton",
    "pytorch_v3",
    "xla",
    "vllm",
    "asv",
    "pytest_benchmark",
    "google_benchmark",
    "github_action_benchmark",
]
FORMATS: list[Format[Any]] = [importlib.import_module(f"bench_ci.formats.{name}").FORMAT for name in _MODULES]
WRITERS = {one.name: one.write for one in FORMATS if one.write}

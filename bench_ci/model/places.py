"""Folders that need no naming: those that come with bench-ci, and a project's targets."""

import os
import re
from pathlib import Path

from bench_ci.util.errors import InputError

PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package when installed from a wheel, and beside it in a checkout.
_SHIPPED = PACKAGE if (PACKAGE / "matrices").is_dir() else PACKAGE.parent
IMAGES = _SHIPPED / "images"
MATRICES = _SHIPPED / "matrices"
DEFAULT_RESULTS = Path(".bench-ci/results")
DEFAULT_TARGETS = Path("matrices/targets")
TRACE_SUFFIX = ".trace.json.gz"
"""Of the files in `traces/`, beside a comparison's results."""


def built_in_targets(root: Path = Path()) -> Path:
    """What a built-in matrix is judged by. `targets update` must not write into the package, so a project's own win."""
    return root / DEFAULT_TARGETS if (root / DEFAULT_TARGETS).is_dir() else MATRICES / "targets"


def of_cpu_image(argument: str) -> str:
    """A default of its Dockerfile, which is the one place that names our torch and where its builds are."""
    return str(re.findall(rf"(?m)^ARG {argument}=(.*)", (IMAGES / "cpu.Dockerfile").read_text(encoding="utf-8"))[0])


def default_comparisons() -> Path:
    """Outside the checkout, which a comparison leaves untouched."""
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bench-ci")
    except RuntimeError as error:
        raise InputError("this user has no home folder to keep the results in; pass --out") from error

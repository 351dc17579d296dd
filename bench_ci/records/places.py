"""Folders that need no naming: those that come with bench-ci, and a project's targets."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package when installed from a wheel, and beside it in a checkout.
_SHIPPED = PACKAGE if (PACKAGE / "matrices").is_dir() else PACKAGE.parent
IMAGES = _SHIPPED / "images"
MATRICES = _SHIPPED / "matrices"
DEFAULT_TARGETS = Path("matrices/targets")


def built_in_targets(root: Path = Path()) -> Path:
    """What a built-in matrix is judged by. `targets update` must not write into the package, so a project's own win."""
    return root / DEFAULT_TARGETS if (root / DEFAULT_TARGETS).is_dir() else MATRICES / "targets"

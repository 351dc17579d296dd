"""Gives every side the same pytest set-up, since fixtures and settings are part of what a test measures."""

from collections.abc import Iterator
from pathlib import Path

_PYTEST_ALONE = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_SHARED_WITH_OTHER_TOOLS = ("pyproject.toml", "setup.cfg", "tox.ini")


def to_share(file: Path, source: Path, copy: Path) -> list[Path]:
    """All paths are relative to both roots. Sharing follows the side's build, which must see its own pyproject.toml."""
    helpers = (source / file.parent).glob("*.py") if file.parent.name.lower().startswith("test") else ()
    # Modules that the side has stay its own: they may be the very code that is being compared.
    lacking = [file.parent / helper.name for helper in helpers if not (copy / file.parent / helper.name).exists()]
    return [*_differing(file, source, copy), *lacking]


def set_up_differs(file: Path, source: Path, copy: Path) -> bool:
    return any(_differing(file, source, copy))


def _differing(file: Path, source: Path, copy: Path) -> Iterator[Path]:
    for path in (folder / name for folder in file.parents for name in (*_PYTEST_ALONE, *_SHARED_WITH_OTHER_TOOLS)):
        texts = [(root / path).read_bytes() if (root / path).is_file() else None for root in (source, copy)]
        if texts[0] != texts[1] and (path.name in _PYTEST_ALONE or b"pytest" in (texts[0] or b"")):
            yield path

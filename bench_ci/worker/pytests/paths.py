"""Keeps pytest from writing bytecode into the checkout, and from hiding what a set-up command built."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType


def keep_bytecode_out(root: Path, folder: Path) -> None:
    """The checkout's bytecode, and all that pytest rewrites, goes to `folder`, where later forks find it."""
    usual, ours = (sys.pycache_prefix, sys.dont_write_bytecode), (str(folder), False)
    get_code = SourceFileLoader.get_code

    def get_installed_code_as_usual(self: SourceFileLoader, fullname: str) -> CodeType | None:
        if self.path.startswith(f"{root}/") and "/lib/python" not in self.path:
            return get_code(self, fullname)
        # Or each run would compile torch and the standard library anew.
        sys.pycache_prefix, sys.dont_write_bytecode = usual
        try:
            return get_code(self, fullname)
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = ours

    sys.pycache_prefix, sys.dont_write_bytecode = ours
    SourceFileLoader.get_code = get_installed_code_as_usual  # type: ignore[method-assign, assignment]


class BuiltFirst:
    """pytest puts folders of the checkout at the front of `sys.path`, and their sources lack what was compiled."""

    def __init__(self, built: list[str]) -> None:
        self.built = built

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = None if path else PathFinder.find_spec(name, self.built)
        # A wheel may ship its tests by mistake, and pytest has to find the ones that it was given.
        return spec if spec and spec.loader and name not in ("test", "tests", "conftest", "benchmarks") else None

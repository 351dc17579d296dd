"""Keeps pytest from writing bytecode into the checkout."""

import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType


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

"""Makes imports come from the checkout being measured, and proves that they did."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from bench_ci.worker.errors import CaseError


class Checkout:
    """`off_limits` are other copies of the same repository: the user's working tree and the other side."""

    def __init__(self, root: str, paths: list[str], off_limits: list[str]) -> None:
        os.chdir(root)
        self.root = Path(root)
        self.own = tuple(f"{path}/" for path in paths)
        self.off_limits = [f"{path}/" for path in off_limits]
        # A virtual environment often sits inside the working tree, and is no part of it.
        prefixes = {f"{os.path.realpath(prefix)}/" for prefix in (sys.prefix, sys.base_prefix)}
        self.environments = tuple(prefix for prefix in prefixes if prefix not in self.off_limits)
        # PYTHONPATH and editable installs name the working tree.
        sys.path[:] = [*paths, *(self._twin(entry) or entry for entry in sys.path)]
        if off_limits:
            sys.meta_path.insert(0, self)

    def _twin(self, path: str) -> str | None:
        """Where a path of another copy lies in this one."""
        real = f"{os.path.realpath(path)}/"
        if "/site-packages/" in real or real.startswith(self.own):
            return None
        for other in self.off_limits:
            inside = tuple(prefix for prefix in self.environments if prefix.startswith(other))
            if real.startswith(other) and not real.startswith(inside):
                return str(self.root / real.removeprefix(other))
        return None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Redirects what an editable install's own finder resolves to another copy."""
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next((spec for spec in specs if spec), None)
        twin = self._twin(spec.origin) if spec and spec.has_location and spec.origin else None
        if spec is None or twin is None:
            return spec
        if not Path(twin).exists():
            raise ModuleNotFoundError(
                f"'{name}' is in the working tree but not in this side's checkout; if it is built, pass --setup",
                name=name,
            )
        return importlib.util.spec_from_file_location(name, twin)

    def imported(self, benchmark_file: Path) -> list[str]:
        """The files that came from this checkout, besides the benchmark's own."""
        files = []
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if not isinstance(file, str) or not file.startswith("/") or file == str(benchmark_file):
                continue
            if file.startswith(self.own):
                files.append(os.path.relpath(file, self.root))
            elif self.off_limits and "/lib/python" not in file and self._twin(file):
                raise CaseError(f"'{name}' was imported from {file}, which is not this side's checkout")
        return sorted(files)

"""Makes imports come from the checkout being measured, and proves that they did."""

import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from bench_ci.worker import linux
from bench_ci.worker.errors import CaseError
from bench_ci.worker.origins import Origins

# What a subprocess needs to import as we do. The bundle's sitecustomize.py looks for the first.
_CHECKOUT, _MODULES = "BENCH_CI_CHECKOUT", "BENCH_CI_MODULES"
_STARTUP = Path(__file__).parents[2] / "startup"
# A wheel may ship its tests by mistake, and pytest has to find the ones that it was given.
_NEVER_BUILT = ("test", "tests", "conftest", "benchmarks")


class Checkout:
    """An import finder that comes before all others."""

    def __init__(self, description: str) -> None:
        """`description` is the file in which the controller has described the side."""
        self.description = description
        self.origins = Origins(**json.loads(Path(description).read_bytes()))
        self.root = Path(self.origins.root)
        self._named: dict[str, str] = json.loads(os.environ.get(_MODULES, "{}"))
        self._asking: set[str] = set()
        self._refusal: str | None = None
        self._seen = 0, ""
        self._modules: dict[str, ModuleType] = {}
        self._checked: set[str] = set()
        sys.path[:] = [*map(self._own_entry, sys.path), *self.origins.fallbacks]
        sys.meta_path.insert(0, self)

    def enter(self) -> None:
        """For the worker itself. Python subprocesses then get the finder, and keep their own folder and path."""
        os.chdir(self.root)
        sys.path[:0] = [*self.origins.built, *self.origins.sources]
        os.environ[_CHECKOUT] = self.description
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))

    def _own_entry(self, entry: str) -> str:
        """PYTHONPATH and editable installs name a working tree."""
        twin = self.origins.twin(entry)
        if twin and Path(twin).exists():
            return twin
        if twin and any(Path(entry).glob("*.dist-info")):
            self.origins.add_environment(entry)  # made by `pip install --target`
        return entry

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._named:
            return importlib.util.spec_from_file_location(name, self._named[name])
        if name in self._asking:
            return None  # another finder is asking all the others too
        self._asking.add(name)
        try:
            spec = self._built(name, path) or self._usual(name, path, target)
        finally:
            self._asking.discard(name)
        if spec is None:
            self._explain_absence(name, path)
            above_named = any(known.startswith(f"{name}.") for known in self._named)
            return ModuleSpec(name, None, is_package=True) if above_named else None
        spec = self._own(spec, path)
        if spec.origin and not self.origins.is_third_party(spec.origin) and (why := self.origins.refusal(spec.origin)):
            self._refusal = why  # kept, since the code may catch this and go on without the module
            raise CaseError(why)
        return spec

    def _built(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """pytest puts folders of the checkout at the front of `sys.path`, and their sources lack what was compiled."""
        spec = None if path or name in _NEVER_BUILT else PathFinder.find_spec(name, self.origins.built)
        return spec if spec and spec.loader else None

    def _usual(self, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        return next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)

    def _own(self, spec: ModuleSpec, path: Sequence[str] | None) -> ModuleSpec:
        """This side's version of what was found in another copy."""
        if not (spec.has_location and spec.origin):
            folders = list(spec.submodule_search_locations or ())
            if any(map(self.origins.twin, folders)):
                spec.submodule_search_locations = [self.origins.twin(folder) or folder for folder in folders]
            return spec
        if (twin := self.origins.twin(spec.origin)) is None:
            return spec
        # Between the sides, a module may have become a package or an extension, or have moved.
        module = Path(twin).parent if Path(twin).name.startswith("__init__.") else Path(twin)
        elsewhere = [*self.origins.sources, *self.origins.fallbacks] if path is None else []
        own = (
            importlib.util.spec_from_file_location(spec.name, twin)
            if Path(twin).is_file()
            else PathFinder.find_spec(spec.name, [str(module.parent), *elsewhere])
        )
        if own is None:
            raise _absent(spec)
        return own

    def _explain_absence(self, name: str, path: Sequence[str] | None) -> None:
        """Raises if the package has this module in another copy."""
        for folder in (Path(one) for one in path or () if str(one).startswith(self.origins.own)):
            copies = self.origins.copies.items()
            others = [str(copy / folder.relative_to(own)) for copy, own in copies if folder.is_relative_to(own)]
            if (spec := PathFinder.find_spec(name, others)) and spec.origin:
                raise _absent(spec)

    def modules(self) -> dict[str, ModuleType]:
        """By file, those that are not plainly a third party's. Reading them all costs a fork a copy of each."""
        state = len(sys.modules), next(reversed(sys.modules))
        if state != self._seen:
            self._seen = state
            for module in list(sys.modules.values()):
                # Without the module's own lookup, which would load a lazy one.
                known = issubclass(type(module), ModuleType) and object.__getattribute__(module, "__dict__")
                file = known and known.get("__file__")
                if isinstance(file, str) and file.startswith("/") and not self.origins.is_third_party(file):
                    self._modules[file] = module
        return self._modules

    def imported(self, benchmark_file: Path) -> list[str]:
        """The files that came from this checkout, besides the benchmark's own. Raises if one that should did not."""
        libraries = {file for file in linux.libraries() if not self.origins.is_third_party(file)}
        files = {*self.modules(), *libraries} - {str(benchmark_file)}
        for file in sorted(files - self._checked):
            why = self.origins.objection(file) or (file in libraries and self.origins.shared_build(file))
            self._refusal = self._refusal or why or None
        self._checked |= files
        if self._refusal:
            raise CaseError(self._refusal)
        return sorted(os.path.relpath(file, self.root) for file in files if file.startswith(self.origins.own))


def publish(name: str, file: Path) -> None:
    """Lets subprocesses import a module under the name that it has here, as unpickling does."""
    os.environ[_MODULES] = json.dumps(json.loads(os.environ.get(_MODULES, "{}")) | {name: str(file)})


def _absent(spec: ModuleSpec) -> ModuleNotFoundError:
    said = f"No module named '{spec.name}' in this side's checkout, only {spec.origin}; if it is built, pass --setup"
    return ModuleNotFoundError(said, name=spec.name)

"""Finds the benchmarks of a file, and names their parameters' values."""

import ast
import importlib
import importlib.util
import math
import sys
from pathlib import Path
from typing import Any

from bench_ci import api
from bench_ci.api import Definition
from bench_ci.protocol import Benchmark, Scalar
from bench_ci.worker import imports
from bench_ci.worker.errors import CaseError
from bench_ci.worker.fingerprint import fingerprint

_BY_LABEL: dict[int, tuple[list[Any], dict[str, Any]]] = {}


def load(file: Path) -> list[Definition]:
    """Imports the file, and returns the benchmarks that it defines itself."""
    package = file.parent
    while (package / "__init__.py").exists():
        package = package.parent
    if str(package) not in sys.path:
        # Last, so that a file named after a library does not hide it.
        sys.path.append(str(package))
    if package != file.parent:
        name = ".".join(file.relative_to(package).with_suffix("").parts).removesuffix(".__init__")
    else:
        name = f"bench_ci_file_{file.stem.replace('.', '_')}"
    imports.publish(name, file)
    if package != file.parent and (parent := name.rpartition(".")[0]):
        importlib.import_module(parent)
    if getattr(sys.modules.get(name), "__file__", None) != str(file):
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None or spec.loader is None:
            raise CaseError(f"{file} is not a Python file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return [definition for definition in api.REGISTERED if definition.module == name]


def survey(file: Path) -> list[Benchmark]:
    definitions, tree = load(file), ast.parse(file.read_bytes())
    hashes = [fingerprint(one.function, tree) for one in definitions]
    return [
        Benchmark(
            file,
            one.name,
            {name: labels(name, values) for name, values in one.params.items()},
            {name: labels(name, values) for name, values in one.full_params.items()},
            list(one.devices),
            list(one.dtypes),
            list(one.modes),
            one.compare_outputs,
            hashed.current,
            one.tolerance,
            one.accuracy,
            former_definition=hashed.former,
            metrics_definition=hashed.with_metrics,
            thresholds=one.thresholds,
            percentiles=one.percentiles,
            ranks=one.ranks,
        )
        for one, hashed in zip(definitions, hashes, strict=True)
    ]


def labels(name: str, values: list[Any]) -> list[Scalar]:
    """Values cross the channel, and enter case ids, as labels that are the same in every process."""
    found = [label(value) for value in values]
    named = [f"#{index}" if one is None else one for index, one in enumerate(found)]
    if len(set(map(str, named))) == len(named):
        return named
    if all(isinstance(value, Scalar) for value in values):
        raise CaseError(f"the parameter '{name}' has the same value twice: {values}")
    return [f"{one}#{index}" for index, one in enumerate(named)]


def by_label(name: str, values: list[Any]) -> dict[str, Any]:
    """Kept, so that the forks of a template do not each label every value."""
    if id(values) not in _BY_LABEL:
        _BY_LABEL[id(values)] = values, dict(zip(map(str, labels(name, values)), values, strict=True))
    return _BY_LABEL[id(values)][1]


def label(value: Any) -> Scalar | None:
    if type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value  # type: ignore[no-any-return]
    if isinstance(value, tuple | list):
        parts = [label(part) for part in value]
        return None if None in parts else "x".join(map(str, parts))
    text = str(getattr(value, "__name__", value)).removeprefix("torch.")
    unstable = " at 0x" in text or "\n" in text or "<" in text or isinstance(value, set | frozenset)
    return None if unstable or len(text) > 60 else text

"""Turns WHAT on the command line into matrix entries and the Python files behind them."""

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench_ci.model.device import canonical_arch
from bench_ci.model.places import MATRICES, PACKAGE, built_in_targets
from bench_ci.plan.labels import Labels, chosen_runners, runs_on
from bench_ci.plan.matrix import Entry, Matrix, Runner
from bench_ci.plan.pytest_files import holds_tests, imports_us
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.yaml_file import YamlFile

SUITES = PACKAGE / "suites"
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "build"}


@dataclass
class Selection:
    entry: Entry
    path: Path
    """The file or folder that the entry names."""
    where: Callable[..., str]
    """Names a place inside the entry, for messages."""

    @property
    def built_in(self) -> bool:
        return self.path.is_relative_to(SUITES)

    def is_for_pytest(self, file: Path) -> bool:
        """Of one of its files, or a side's copy of one."""
        return not self.built_in and file.is_file() and holds_tests(file, named=not self.path.is_dir())


@dataclass
class What:
    selections: list[Selection] = field(default_factory=list)
    runner_name: str = ""
    runner: Runner = field(default_factory=Runner)
    device: str = "auto"
    """A kind, or auto until a worker has found out."""
    all_runners: list[str] = field(default_factory=list)
    """Those that the matrices give work to."""
    matrix_hash: str = ""
    """Of the matrices, unless labels chose among their parts."""
    targets: list[Path] = field(default_factory=list)
    setups: list[str] = field(default_factory=list)
    mounts: list[Path] = field(default_factory=list)
    pass_env: list[str] = field(default_factory=list)


def suite_names() -> list[str]:
    return sorted(path.stem for path in SUITES.glob("[a-z]*") if path.suffix == ".py" or path.is_dir())


def matrix_names() -> list[str]:
    return sorted(path.stem for path in MATRICES.glob("*.yaml"))


def built_in_names() -> list[str]:
    return [*suite_names(), *matrix_names()]


def suite_of(file: Path) -> str:
    """Nothing for a user's own file."""
    return file.relative_to(SUITES).parts[0].removesuffix(".py") if file.is_relative_to(SUITES) else ""


def is_matrix(argument: str) -> bool:
    return Path(argument).suffix.lower() in (".yaml", ".yml")


def is_built_in_matrix(argument: str) -> bool:
    return argument in matrix_names() and not _hides_built_in(Path(argument))


def matrix_file(argument: str) -> Path | None:
    """Nothing for an argument that names no matrix."""
    if is_built_in_matrix(argument):
        return MATRICES / f"{argument}.yaml"
    if not is_matrix(argument):
        return None
    path = Path(argument)
    if path.stem in matrix_names() and not os.path.lexists(path):
        raise InputError(f"{path} does not exist; the built-in matrix is called '{path.stem}'")
    return path


def _hides_built_in(path: Path) -> bool:
    """A folder that happens to share a built-in name, and holds no benchmarks, does not."""
    return path.is_dir() and bool(benchmark_files(path))


def resolve(arguments: list[str], runner: str | None, device: str | None, labels: Labels = None) -> What:
    what = What()
    for argument in arguments:
        if file := matrix_file(argument):
            _add_matrix(what, YamlFile(file), runner, device, labels)
        else:
            path = _locate(argument, Path(), "")
            what.selections.append(Selection(Entry(what=argument), path, lambda *_, name=argument: name))
    if runner and not what.runner_name:
        raise InputError(f"--runner {runner} needs a matrix that has runners")
    what.device = device or (what.runner.device if what.runner_name else what.device)
    return what


def _add_matrix(what: What, file: YamlFile, runner: str | None, device: str | None, labels: Labels) -> None:
    matrix, folder = file.validate(Matrix), file.path.parent
    name = _choose_runner(matrix, file, runner, device)
    what.matrix_hash = digest(what.matrix_hash, repr(matrix.model_dump(exclude_defaults=True))) * (labels is None)
    if name and what.runner_name and what.runner != matrix.runners[name]:
        raise InputError(f"{file.path} asks for another runner than the matrix before it; run them one at a time")
    if name:
        what.runner_name, what.runner = name, matrix.runners[name]
        what.all_runners += [one for one in chosen_runners(matrix, labels) if one not in what.all_runners]
        what.mounts += [Path(os.path.normpath(folder.resolve() / path)) for path in what.runner.mounts]
    for index, entry in enumerate(matrix.benchmarks):
        where = partial(file.where, "benchmarks", index)
        for unknown in set(entry.runners) - matrix.runners.keys():
            raise InputError(
                f"{where('runners')}: no runner is called '{unknown}'; {suggestion(unknown, matrix.runners)}"
            )
        if runs_on(entry, name, labels):
            what.selections.append(Selection(entry, _locate(entry.what, folder, f"{where('what')}: "), where))
    if folder == MATRICES:
        what.targets.append(built_in_targets())
    elif matrix.targets:
        if not (folder / matrix.targets).exists():
            raise InputError(
                f"{file.where('targets')}: {folder / matrix.targets} does not exist; create it, even empty"
            )
        what.targets.append(Path(os.path.normpath(folder / matrix.targets)))
    what.pass_env += matrix.pass_env
    if matrix.setup:
        what.setups.append(matrix.setup)


def _choose_runner(matrix: Matrix, file: YamlFile, asked: str | None, device: str | None) -> str:
    if asked and matrix.runners and asked not in matrix.runners:
        raise InputError(f"{file.where('runners')}: no runner is called '{asked}'; {suggestion(asked, matrix.runners)}")
    if asked or len(matrix.runners) < 2:
        return next((name for name in matrix.runners if asked in (None, name)), "")
    arch = canonical_arch(platform.machine())
    fitting = [
        name for name, one in matrix.runners.items() if device in (None, one.device) and one.arch in (None, arch)
    ]
    if len(fitting) != 1:
        raise InputError(f"{file.path} has several runners; pass --runner with one of {', '.join(matrix.runners)}")
    return fitting[0]


def _locate(name: str, folder: Path, place: str) -> Path:
    path = folder / name
    if name in suite_names() and not _hides_built_in(path):
        return SUITES / name if (SUITES / name).is_dir() else SUITES / f"{name}.py"
    if not path.exists():
        nearby = [str(Path(name).with_name(sibling.name)) for sibling in path.parent.glob("[!.]*")] if path.name else []
        hint = suggestion(name, [*(suite_names() if place else built_in_names()), *nearby])
        hint = hint if hint.startswith("did") else f"the suites are {', '.join(suite_names())}"
        raise InputError(f"{place}'{name}' is no file, folder or built-in suite; {hint}")
    if path.is_file() and path.suffix != ".py":
        raise InputError(f"{place}'{name}' is neither a Python file nor a YAML matrix")
    return path.resolve()


def benchmark_files(path: Path) -> list[Path]:
    """In a folder, those that import bench_ci or hold pytest-benchmark tests: the others could run anything."""
    if not path.is_dir():
        return [path] if path.exists() else []
    files = []
    for folder, inner, names in os.walk(path):
        inner[:] = [
            name
            for name in inner
            if not name.startswith(".") and name not in _NOT_SOURCE and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        files += [Path(folder, name) for name in names if name.endswith(".py")]
    return sorted(file for file in files if file.is_file() and (imports_us(file) or holds_tests(file, named=False)))

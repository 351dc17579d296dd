"""What `init` learns from a repository: where its benchmarks are, and how a runner installs what they need."""

import contextlib
import importlib.metadata
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bench_ci.execute import checkouts
from bench_ci.execute.prepare.pins import read_pins
from bench_ci.execute.prepare.projects import is_aside, read_text, read_toml, require_toml
from bench_ci.execute.repository import top_level
from bench_ci.model.places import of_cpu_image
from bench_ci.plan.pytest_files import holds_tests, imports_us
from bench_ci.plan.what import benchmark_files
from bench_ci.util.errors import InputError

UV = "uv==0.13.8"
_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10")
_FOR_BENCHMARKS = re.compile(r"(?i).*bench.*|perf(ormance)?")
_COMPILING = re.compile(r"scikit.build|meson|maturin|setuptools.rust|ext.modules|build_ext|cythonize")
_OTHER_LOCKS = ("poetry.lock", "pdm.lock", "pylock.toml", "pixi.lock", "environment.yml", "Pipfile.lock")
_PIP = "python -m pip install"


@dataclass
class Project:
    suites: list[Path] = field(default_factory=list)
    """Folders and files of benchmarks, from the root."""
    needs_pytest: bool = False
    python: str = _PYTHONS[0]
    cpu_wheels: str = ""
    """The assignment that makes the installer choose them."""
    install: list[str] = field(default_factory=list)
    setup: str = ""
    discovers_packages: bool = False
    """Whether setuptools would take a new top-level folder for a second package, and refuse to build."""
    remarks: list[str] = field(default_factory=list)


def survey(root: Path) -> Project:
    files = sorted(checkouts.files(root)) if top_level(root) else _without_git(root)
    for name in ("pyproject.toml", "uv.lock"):
        require_toml(root, Path(name))
    try:
        return _Survey(root, [file for file in files if (root / file).is_file()]).project
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"pyproject.toml or uv.lock has a value of the wrong type: {error}") from error


def _without_git(root: Path) -> list[Path]:
    return [file.relative_to(root) for file in (*root.glob("*.*"), *benchmark_files(root / "benchmarks"))]


class _Survey:
    def __init__(self, root: Path, files: list[Path]) -> None:
        self.root, self.files, self.tables = root, files, read_toml(root / "pyproject.toml")
        self.metadata, self.build = self.tables.get("project", {}), self.tables.get("build-system", {})
        self.project = project = Project(python=self._python(), discovers_packages=self._discovers_packages())
        self._find_suites()
        self.extras = self._needed(self.metadata.get("optional-dependencies", {}), "cpu", "torch", "pytorch")
        self.groups = self._needed(self.tables.get("dependency-groups", {}))
        self.target = shlex.quote(f".[{','.join(self.extras)}]" if self.extras else ".")
        recipes = read_text(root / "setup.py") + str([self.build, self.tables.get("tool", {}).get("setuptools")])
        self.compiles = bool(_COMPILING.search(recipes))
        if self._has(".gitmodules"):
            project.install.append("git submodule update --init --recursive")
        if self._has("uv.lock"):
            self._with_uv()
        else:
            self._with_pip()

    def _has(self, name: str) -> bool:
        return Path(name) in self.files

    def _python(self) -> str:
        if (named := re.match(r"3\.\d+", read_text(self.root / ".python-version"))) and named[0] in _PYTHONS:
            return named[0]
        with contextlib.suppress(InvalidSpecifier):
            allowed = SpecifierSet(self.metadata.get("requires-python", ""))
            return next((one for one in _PYTHONS if f"{one}.99" in allowed), _PYTHONS[0])
        return _PYTHONS[0]

    def _discovers_packages(self) -> bool:
        by_setuptools = self.build.get("build-backend", "setuptools").startswith("setuptools")
        settings = [str(self.tables.get("tool", {}).get("setuptools", ""))]
        settings += [read_text(self.root / name) for name in ("setup.py", "setup.cfg")]
        listed = re.search(r"packages|py.modules|ext.modules|package.dir", " ".join(settings))
        packaged = bool(self.metadata) or self._has("setup.py")
        return packaged and by_setuptools and not listed and not (self.root / "src").is_dir()

    def _find_suites(self) -> None:
        """A folder that is named for benchmarks counts as a whole, so that later files join by themselves."""
        found: set[Path] = set()
        for file in self.files:
            if file.suffix != ".py" or is_aside(file) or file.parts[0].startswith("."):
                continue
            named = [folder for folder in file.parents if _FOR_BENCHMARKS.fullmatch(folder.name)]
            tests = holds_tests(self.root / file, named=False)
            if tests or (named and imports_us(self.root / file)):
                found.add(named[-1] if named else file)
                self.project.needs_pytest |= tests
        self.project.suites = sorted(found)

    def _needed(self, optional: dict[str, Any], *others: str) -> list[str]:
        """Those for benchmarks, or else the one that gives a pytest suite its plugins."""
        own = [name for name in optional if _FOR_BENCHMARKS.fullmatch(name)]
        testing = [name for name in ("test", "tests", "testing", "dev") if "pytest" in str(optional.get(name))]
        return [*(own or testing[: self.project.needs_pytest]), *(name for name in others if name in optional)]

    def _tools(self) -> list[str]:
        """What no project lists among its dependencies."""
        building = self.build.get("requires", ["setuptools"]) if self.compiles else []
        if "setuptools" in str(building) and "wheel" not in building:
            building = [*building, "wheel"]  # which setuptools before 70.1 asks for, and only an isolated build gets
        return [*["pytest"] * self.project.needs_pytest, *map(shlex.quote, building)]

    def _torch(self, files: list[Path]) -> list[str]:
        """Nothing if `files` pin it. Otherwise a release of torch would move every series without a commit."""
        asked = [pin for pin in read_pins(self.root, files, self.root, {Path()}) if pin.name == "torch" and pin.main]
        if any(pin.exact for pin in asked):
            return []
        versions = [of_cpu_image("TORCH")]
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[:0] = re.findall(r"^([\d.]+)(?:\+|$)", importlib.metadata.version("torch"))
        fitting = (one for one in versions if all(one in pin.requirement.specifier for pin in asked))
        if version := next(fitting, None):
            return [f"torch=={version}"]
        self.project.remarks.append("Pin torch in your requirements, so that only a commit changes its version.")
        return ["torch"]

    def _with_uv(self) -> None:
        project, locked = self.project, read_toml(self.root / "uv.lock").get("package", [])
        extras = [f"--extra {shlex.quote(name)}" for name in self.extras]
        groups = [f"--group {shlex.quote(name)}" for name in self.groups]
        packaged = any(one.get("source") == {"editable": "."} for one in locked)
        own = [f"--editable {self.target}"] if packaged and not self.compiles else ["-r pyproject.toml", *extras]
        wanted = [*own, *groups, *(self._torch([Path("uv.lock")]) or ["torch"]), *self._tools()]
        project.cpu_wheels = "UV_TORCH_BACKEND=cpu"
        project.install += [
            f"{_PIP} --quiet {UV}",
            "# As constraints, the lock fixes every version, and its CUDA libraries come only with a torch for CUDA.",
            'locked="$(mktemp)"',
            " ".join(["python -m uv export --frozen --no-hashes --no-emit-local", *extras, *groups, '>"$locked"']),
            'python -m uv pip install --python "$(command -v python)" --constraint "$locked" \\',
            f"    {' '.join(wanted)}",
        ]
        if self.compiles:
            project.setup = "uv pip install --no-build-isolation --no-deps --editable ."
        builds = [str(one.get("version")) for one in locked if one.get("name") == "torch"]
        if any("+cu" in build for build in builds) and not any("+cpu" in build for build in builds):
            project.remarks.append("uv.lock names a torch for CUDA. Add an extra `cpu`, or CPU runners get it too.")

    def _with_pip(self) -> None:
        project = self.project
        folders = {Path(), Path("requirements"), *project.suites}
        requirements = [
            file
            for file in self.files
            if file.parent in folders and file.suffix == ".txt" and "requirements" in str(file)
            if file.name == "requirements.txt" or _FOR_BENCHMARKS.fullmatch(file.stem)
        ]
        constraints = [Path("constraints.txt")] * self._has("constraints.txt")
        poetry = self.tables.get("tool", {}).get("poetry", {})
        packaged = self._has("setup.py") or (
            (self.build or (self.metadata and not requirements)) and poetry.get("package-mode", True)
        )
        installed = [Path("pyproject.toml")] * bool(packaged)
        torch = self._torch([*requirements, *constraints, *installed])
        wanted = [f"--constraint {file}" for file in constraints]
        if self.compiles and packaged:
            project.setup = f"pip install --no-build-isolation --editable {self.target}"
            # The set-up builds against torch, so that comes first, in the version that the project asks for.
            pins = read_pins(self.root, installed, self.root, {Path()})
            torch = torch or [shlex.quote(str(pin.requirement)) for pin in pins if pin.name == "torch" and pin.main]
        elif packaged:
            wanted.append(f"--editable {self.target}")
        elif not requirements:
            wanted.append("numpy")
            project.remarks.append("No requirements were found, so add your dependencies to the install script.")
        if self.groups:
            project.install.append(f"{_PIP} --quiet 'pip>=25.1' # for --group")
            wanted += [f"--group {shlex.quote(name)}" for name in self.groups]
        for file in requirements:
            text = read_text(self.root / file)
            # With one hash, pip wants them for all that the same command installs.
            if "--hash" in text:
                project.install.append(f"{_PIP} -r {shlex.quote(str(file))}")
            else:
                wanted.append(f"-r {shlex.quote(str(file))}")
            if re.search(r"(?m)^nvidia-(cu|nccl)", text):
                project.remarks.append(
                    f"{file} names CUDA's libraries, so CPU runners get them too. Compile one without."
                )
        project.install.append(" ".join([_PIP, *wanted, *(torch or ["torch"]), *self._tools()]))
        project.cpu_wheels = f'PIP_EXTRA_INDEX_URL="${{PIP_EXTRA_INDEX_URL:-}} {of_cpu_image("TORCH_INDEX")}"'
        for name in filter(self._has, _OTHER_LOCKS):
            project.remarks.append(f"The install script does not read {name}. To use its versions, edit the script.")

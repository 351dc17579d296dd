"""Which changed files a generated file may have been made from."""

import ast
import contextlib
import filecmp
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from bench_ci.execute.prepare.projects import read_text, read_toml

_RECIPE = re.compile(
    r"(?i)setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt|meson\.(build|options)|(GNU)?makefile|Cargo\.(toml|lock)"
    r"|BUILD|build(_\w+)?\.sh|.*\.(cmake|mk|bazel|bzl)"
)
_COMPILED = re.compile(
    r"(?i).*\.([ch](c|h|pp|xx|\+\+)?|cuh?|hip|sycl|metal|mm?|inl|inc|[it]pp|def|s|asm|ptx|pyx|px[di]|rs|go|zig|f\d*|td)"
)
_TEMPLATE = re.compile(r"(?i)(?!MANIFEST|.*requirements).*\.(in|j2|jinja2?|te?mpl(ate)?|tp|proto|fbs|thrift|i|g4)")
_GENERATOR = re.compile(r"(^|/)(\w*codegen\w*|torchgen)/.*|(^|/)(gen|codegen|generate|(\w+_)?build)(_\w+)?\.(py|sh)")
_STAMP = re.compile(r"(\w*_)?version(_\w*)?(\.(py|txt|json))?", re.IGNORECASE)
# Recipes name these without compiling them.
_DESCRIPTIVE = re.compile(rf"(?i).*\.(md|rst|txt|lock)|LICENSE.*|__init__\.py|\..*|{_STAMP.pattern}")
_NOT_SHIPPED = re.compile(r"\..*|docs?|examples?|tutorials?|tests?|bench(marks?)?")
_MAKES_CODE = re.compile(
    r"\$[({](CC|CXX|NVCC|MAKE)|\b(gcc|g\+\+|cc|clang|nvcc|cmake|cargo|protoc|build_ext)\W|\.(so|o)\b|gen"
)
_METADATA = {
    *("version", "description", "long_description", "author", "author_email", "url", "license", "classifiers"),
    *("install_requires", "extras_require", "python_requires", "keywords", "project_urls", "entry_points"),
}
_BUILD_TOOLS = ("setuptools", "scikit-build", "meson-python", "maturin", "hatch", "cython", "py-build-cmake")
_HEADER = 2000


class BuildInputs:
    """Of a side's checkout, against the tree in which the files were generated."""

    def __init__(self, root: Path, built_in: Path, files: Iterable[Path]) -> None:
        self.root, self.built_in = root, built_in
        files = sorted(files)
        self._changed = [file for file in files if self._differs(file)]
        self._recipes = [file for file in files if _RECIPE.fullmatch(file.name)]

    def changed(self, generated: Path) -> list[Path]:
        if _STAMP.fullmatch(generated.name):
            return []  # it differs between any two commits, and decides nothing
        source = generated.suffix == ".py"
        header = read_text(self.root / generated)[:_HEADER] if source else ""
        named = self._named | _file_names(header)
        stem = generated.name.partition(".")[0]
        return [
            file
            for file in self._changed
            if file.parts[0] == generated.parts[0] or not _NOT_SHIPPED.fullmatch(file.parts[0])
            if _RECIPE.fullmatch(file.name)
            or _TEMPLATE.fullmatch(file.name)
            or (_GENERATOR.search(str(file)) and not (self.root / file).with_name("__init__.py").exists())
            or (not source and _COMPILED.fullmatch(file.name))
            or file.with_suffix("") == generated.with_name(stem)  # as mypyc and Cython compile a module
            or (not _DESCRIPTIVE.fullmatch(file.name) and file.name in named)
        ]

    @functools.cached_property
    def _named(self) -> set[str]:
        texts = (str(_meaning(self.root / one)) for one in self._recipes)
        return set().union(*map(_file_names, texts))

    def _differs(self, file: Path) -> bool:
        ours, theirs = self.root / file, self.built_in / file
        if _RECIPE.fullmatch(file.name):
            return _meaning(ours) != _meaning(theirs)
        if not (ours.is_file() and theirs.is_file()):
            return ours.is_file() != theirs.is_file()
        return not filecmp.cmp(ours, theirs, shallow=False)


def _file_names(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+\.\w+", text))


def _meaning(file: Path) -> object:
    """A recipe without what cannot change a build."""
    if file.name == "pyproject.toml":
        tables = read_toml(file)
        return [tables.get("build-system"), *map(tables.get("tool", {}).get, _BUILD_TOOLS)]
    if file.name == "setup.cfg":
        return re.findall(r"(?ms)^\[build.*?(?=^\[|\Z)", read_text(file))
    if file.name == "setup.py":
        with contextlib.suppress(SyntaxError, ValueError):
            tree = ast.parse(read_text(file))
            for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
                call.keywords = [one for one in call.keywords if one.arg not in _METADATA]
            return ast.unparse(tree)
    text = read_text(file)
    # Many a Makefile only starts linters and tests.
    return "" if file.name == "Makefile" and not _MAKES_CODE.search(text) else text

"""Tells the files that hold pytest-benchmark tests from their text, since importing the others could run anything."""

import ast
import functools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from bench_ci.util.errors import InputError

_FIXTURES = frozenset({"benchmark", "benchmark_weave"})
# Tests that are inherited, imported or generated, and whose parameters the file's own text does not show.
_HIDDEN_TESTS = re.compile(rb"^class Test\w*\(|^test\w* *=|globals\(\)|import (\*|\(|.*\b[Tt]est)", re.MULTILINE)


def imports_us(file: Path) -> bool:
    source = _read(file)
    return b"from bench_ci import" in source or b"import bench_ci" in source


def holds_tests(file: Path, named: bool) -> bool:
    """`named` is whether the user gave this very file, and not its folder. pytest has the last word on each test."""
    if file.name == "conftest.py" or imports_us(file):
        return False
    called_a_test = file.stem.startswith("test_") or file.stem.endswith("_test")
    source = _read(file)
    likely = "bench" in f"{file.parent.name}/{file.name}".lower() and _HIDDEN_TESTS.search(source)
    if called_a_test and (named or likely):
        return True
    fixtures = _with_wrappers([source, *map(_read, conftests_of(file))])
    if not any(name.encode() in source for name in fixtures):
        return False
    if (functions := _functions(source)) is None:
        return called_a_test  # so that the syntax error is reported
    return any(
        parameters & fixtures and (called_a_test or name.startswith(("test", "bench")))
        for name, parameters, _ in functions
    )


def conftests_of(file: Path) -> Iterator[Path]:
    for folder in file.parents:
        if (folder / "conftest.py").is_file():
            yield folder / "conftest.py"
        if (folder / ".git").exists():
            return


def _with_wrappers(sources: list[bytes]) -> set[str]:
    """The fixture's names, and those of the fixtures that are built on it."""
    fixtures = [one for source in sources if b"fixture" in source for one in _functions(source) or () if one[2]]
    names = set(_FIXTURES)
    while more := {name for name, parameters, _ in fixtures if parameters & names} - names:
        names |= more
    return names


@functools.lru_cache(maxsize=16)
def _functions(source: bytes) -> list[tuple[str, set[str], bool]] | None:
    """Each one's name and parameters, and whether it is a fixture. None for a file that cannot be parsed."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
        return [
            (
                node.name,
                {parameter.arg for parameter in (*node.args.args, *node.args.kwonlyargs)},
                any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list),
            )
            for node in ast.walk(tree)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error

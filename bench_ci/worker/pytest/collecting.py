"""Finds the tests that take the `benchmark` fixture."""

import ast
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from bench_ci import api
from bench_ci.protocol import DEVICE_KINDS, Benchmark, DiscoverTests, PytestTest
from bench_ci.worker import discovery
from bench_ci.worker.fingerprint import Fingerprint, fingerprint, short_hash
from bench_ci.worker.imports import Checkout
from bench_ci.worker.pytest.fixture import Fixtures
from bench_ci.worker.pytest.invocation import Invocation

# Arguments that choose tests or shape the output leave what a test measures alone.
_ONLY_CHOOSING = re.compile(r"\0(-[km]\0?|--(deselect|ignore|ignore-glob)[=\0])[^\0]*|\0-[qvsx]+(?=\0|$)")
_NOTHING = Fingerprint("", "")


class Collecting(Invocation):
    def __init__(self, checkout: Checkout, scratch: Path, asked: DiscoverTests) -> None:
        super().__init__(checkout, scratch, asked.files, asked.arguments)
        self.named, self.asked = asked.named, asked
        self.found: dict[Path, list[Benchmark]] = {file: [] for file in self.files}

    def survey(self) -> list[list[Benchmark] | None]:
        self.run()
        self.raise_fault()
        if self.skipped is not None and not self.names and len(self.files) == 1:
            return [[self._benchmark(self.files[0], PytestTest("", self.asked.arguments, self.skipped), _NOTHING)]]
        collected = {item.path for item in self.names}
        return [self.found[file] if file in collected else None for file in self.files]

    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(Fixtures(lambda call: None))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        """Collects nothing from a file that pytest would have passed over in the folder."""

        def is_ignored(file: Path) -> bool:
            inside = [path for path in (file, *file.parents) if self.named in path.parents]
            hooks = {path: session.gethookproxy(path).pytest_ignore_collect for path in inside}
            return any(hook(collection_path=path, config=session.config) for path, hook in hooks.items())

        ignored = {os.path.relpath(file) for file in self.files if is_ignored(file)}
        session.config.args = [argument for argument in session.config.args if argument not in ignored]
        return len(ignored) == len(self.files) or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for item in getattr(session, "items", ()):
            takes_it = isinstance(item, pytest.Function) and "benchmark" in item.fixturenames
            if item in self.names and takes_it and "benchmark" not in _parameters(item):
                # Many libraries import the compiler at their top, which the fork server can then do once for all.
                skip, imports_compiler = _skip(item), "torch._dynamo" in sys.modules
                shared = {} if skip or self._has_own_setup(item) else _shared_fixtures(item)
                test = PytestTest(self.names[item], self.asked.arguments, skip, bool(skip), imports_compiler, shared)
                self.found[item.path].append(self._benchmark(item.path, test, self._definition(item)))
        return True

    def _has_own_setup(self, item: pytest.Item) -> bool:
        """A hook of the project's runs before the fixtures do, and may skip the test or change what they build."""
        hooks = (item.ihook.pytest_runtest_setup, item.ihook.pytest_runtest_protocol)
        files = (inspect.getfile(one.function) for hook in hooks for one in hook.get_hookimpls())
        return any(file.startswith(self.checkout.origins.own) for file in files)

    def _benchmark(self, file: Path, test: PytestTest, hashed: Fingerprint) -> Benchmark:
        """Each combination of parameters is a test of its own."""
        # pytest's own name for it, wherever pytest's root is the repository's.
        name = str(file.relative_to(self.checkout.root)) if file.is_relative_to(self.checkout.root) else file.name
        devices, dtypes, modes = list(DEVICE_KINDS), list(api.DTYPES), list(api.MODES)
        return Benchmark(
            file,
            f"{name}::{test.name}" if test.name else name,
            {},
            {},
            devices,
            dtypes,
            modes,
            True,
            hashed.current,
            test=test,
            former_definition=hashed.former,
        )

    def _definition(self, item: pytest.Function) -> Fingerprint:
        """Hashes the test, its fixtures and its parameters' values, which an id such as `shape0` does not show."""
        fixtures = [one.func for some in item._fixtureinfo.name2fixturedefs.values() for one in some]
        sources = [self._source(function, item.path) for function in (item.function, *fixtures)]
        parts = [f"{name}={discovery.label(value)}" for name, value in sorted(_parameters(item).items())]
        parts.append(_ONLY_CHOOSING.sub("", "\0".join(["", *self.arguments])))
        current, former, _ = (
            short_hash(self.placeless("\n".join([*some, *parts]))) for some in zip(*sources, strict=True)
        )
        return Fingerprint(current, former)

    def _source(self, function: Callable[..., Any], test_file: Path) -> Fingerprint:
        """Nothing for what is installed, such as pytest's own fixtures."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        file = Path(code.co_filename if code else "")
        own = file == test_file or (file.is_relative_to(self.checkout.root) and "/lib/python" not in str(file))
        return _fingerprint(function, file) if own else _NOTHING


@functools.cache
def _fingerprint(function: Callable[..., Any], file: Path) -> Fingerprint:
    return fingerprint(function, _tree(file))


@functools.cache
def _tree(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


def _shared_fixtures(item: pytest.Function) -> dict[str, str]:
    """Those that pytest sets up first and keeps for other tests, up to the first that leaves anything to clear up."""
    shared: dict[str, str] = {}
    indices = item.callspec.indices if hasattr(item, "callspec") else {}

    def share(name: str) -> bool:
        definitions = item._fixtureinfo.name2fixturedefs.get(name, ())
        if name in shared or name == "request":
            return True
        if len(definitions) != 1 or definitions[0].scope in ("function", "class") or name.startswith("tmp"):
            return False
        function = inspect.unwrap(definitions[0].func)
        clears_up = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if clears_up or "addfinalizer" in function.__code__.co_names or not all(map(share, definitions[0].argnames)):
            return False
        shared[name] = f"{definitions[0].baseid}:{indices.get(name)}:{_parameters(item).get(name)!r:.100}"
        return True

    all(map(share, item.fixturenames))
    return shared


def _skip(item: pytest.Item) -> str:
    """What the marks already say. Even `skip` may be a hook's choice. A condition given as text is left to the run."""
    for mark in item.iter_markers("skip"):
        return str(mark.kwargs.get("reason") or (mark.args or ["is marked to be skipped"])[0])
    for mark in item.iter_markers("skipif"):
        conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
        if any(condition is True for condition in conditions) and mark.kwargs.get("reason"):
            return str(mark.kwargs["reason"])
    return ""

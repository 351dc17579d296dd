"""One call of pytest on some files, and how it ended."""

import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from bench_ci.worker import building
from bench_ci.worker.errors import CaseError, describe
from bench_ci.worker.imports import Checkout, publish
from bench_ci.worker.pytest import paths, stand_ins

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# Options that would write into the checkout, wait for a person, or bury the cause of a failure in the log.
_OVERRIDDEN = {
    **dict.fromkeys(("xmlpath", "log_file", "htmlpath", "report_log")),
    "usepdb": False,
    "trace": False,
    "no_summary": True,
    "tbstyle": "short",
    "showlocals": False,
    "color": "no",
}


@dataclass
class Fault:
    reason: str
    log: str = ""
    assertion: bool = False
    """Whether the test's body found something untrue, as opposed to breaking."""


class Invocation:
    """A pytest plugin. Subclasses say what becomes of the tests."""

    def __init__(self, checkout: Checkout, scratch: Path, files: list[Path], arguments: list[str]) -> None:
        self.checkout, self.scratch, self.files, self.arguments = checkout, scratch, files, arguments
        self.names: dict[pytest.Item, str] = {}
        """Each test's name within the file, which is the same in every process and on every side."""
        self.skipped: str | None = None
        self.faults: list[Fault] = []
        self._named = set(files)
        self._taken: Counter[tuple[Path, str]] = Counter()

    def run(self) -> None:
        self.scratch.mkdir(parents=True, exist_ok=True)
        paths.keep_bytecode_out(self.checkout.root, self.scratch / "bytecode")
        self.temporary = tempfile.mkdtemp(dir=self.scratch)
        settings = (f"cache_dir={self.temporary}/cache", "log_file=", "required_plugins=")
        ours = [f"--basetemp={self.temporary}/tmp", *(f"--override-ini={setting}" for setting in settings)]
        building.seed()
        try:
            # Files are relative, since pytest takes brackets in a folder's name for parameters.
            code = pytest.main([*ours, *map(os.path.relpath, self.files), *self.arguments], [self, stand_ins])
        except pytest.skip.Exception as skip:
            self.skipped = str(skip)
        else:
            if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and self.skipped is None:
                self.faults = self.faults or [Fault(f"pytest ended with exit code {int(code)}")]
        finally:
            shutil.rmtree(self.temporary, ignore_errors=True)

    def raise_fault(self) -> None:
        if self.faults:
            fault = next((fault for fault in self.faults if not fault.assertion), self.faults[0])
            print(fault.log, file=sys.__stderr__)
            raise CaseError(fault.reason)

    def placeless(self, text: str) -> str:
        """Without the folders and addresses that differ from one process to the next."""
        return _ADDRESS.sub("", text.replace(f"{self.temporary}/", "").replace(f"{self.checkout.root}/", ""))

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        for name in ("cache_dir", "log_file"):
            parser.addini(name, "declared here too, for a project that switches its plugin off")

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, Any]:
        return (yield from self._noting_refusals())

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        vars(config.option).update(_OVERRIDDEN)
        return (yield from self._noting_refusals())

    def _noting_refusals(self) -> Generator[None, Any, Any]:
        """pytest prints these and returns only a number."""
        try:
            return (yield)
        except pytest.UsageError as error:
            said = str(error).rpartition(" error: ")[2].strip().partition("\n")[0]
            self.faults = self.faults or [Fault(f"pytest refuses to run: {self.placeless(said)}")]
            raise
        except Exception as error:
            self.faults.append(Fault(_explain(error)))
            raise

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Under `--import-mode=importlib`, pytest's name for a module need not be one that Python can import."""
        tests = {getattr(item, "module", None) for item in session.items}
        for module in tests | session.config.pluginmanager.get_plugins():
            if isinstance(module, ModuleType) and (module in tests or module.__name__.endswith("conftest")):
                publish(module.__name__, Path(str(module.__file__)))

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """So that what a file draws for its parameters does not depend on the files before it."""
        if isinstance(collector, pytest.Module) and len(self.files) > 1:
            building.seed()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if item.path in self._named:
            name = self.placeless(item.nodeid.partition("::")[2])
            earlier = self._taken[item.path, name]
            self.names[item] = f"{name}#{earlier}" if earlier else name
            self._taken[item.path, name] += 1

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(report)

    def _note(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed:
            self._fault_of(report)
        elif report.skipped and hasattr(report, "wasxfail"):
            self.skipped = f"is expected to fail: {report.wasxfail.removeprefix('reason: ')}".removesuffix(": ")
        elif report.skipped:
            said = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            self.skipped = said.removeprefix("Skipped: ")

    def pytest_exception_interact(
        self, call: pytest.CallInfo[Any], report: pytest.CollectReport | pytest.TestReport
    ) -> None:
        if call.excinfo and report.failed:
            fault, error = self._fault_of(report), call.excinfo.value
            fault.reason = f"its teardown failed: {_explain(error)}" if call.when == "teardown" else _explain(error)
            fault.assertion = call.when == "call" and isinstance(error, AssertionError | pytest.fail.Exception)

    def _fault_of(self, report: pytest.CollectReport | pytest.TestReport) -> Fault:
        """A failure arrives by two hooks in either order, and only one of them has the exception."""
        log = report.longreprtext
        if not self.faults or self.faults[-1].log != log:
            self.faults.append(Fault(log.strip().rpartition("\n")[2], log))
        return self.faults[-1]

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.faults.append(Fault(f"pytest broke down: {_explain(excinfo.value)}"))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.faults = self.faults or [Fault(f"pytest was told to stop: {describe(excinfo.value)}")]


def _explain(error: BaseException) -> str:
    if isinstance(error, pytest.FixtureLookupError):
        return error.msg or f"there is no fixture '{error.argname}'"
    # pytest wraps what goes wrong while it imports a file.
    if type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
        return describe(error.__cause__)
    return describe(error)

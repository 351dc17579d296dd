"""Runs one test, and answers the controller from inside its `benchmark` fixture, while all that it set up is live."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from bench_ci.protocol import Build, Check, Inspection, PytestTest
from bench_ci.worker import building
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip, describe
from bench_ci.worker.imports import Checkout
from bench_ci.worker.pytest.fixture import Call, Fixtures
from bench_ci.worker.pytest.invocation import Invocation
from bench_ci.worker.pytest.session import FixtureSession
from bench_ci.worker.session import Session

Converse = Callable[[Session], Inspection | None]
"""Answers requests about a session until `Inspect` or `Leave`, and returns the reply to that one, still unsent."""


class Serving(Invocation):
    def __init__(self, checkout: Checkout, scratch: Path, file: Path, test: PytestTest) -> None:
        super().__init__(checkout, scratch, [file], test.arguments)
        self.file, self.test = file, test
        self.fixtures = Fixtures(self._measure)
        self.session: FixtureSession | None = None
        self.selected = self.left = False
        self.raised: BaseException | None = None
        self.inspection: Inspection | None = None

    def serve(self, device: Device, converse: Converse, case: Build) -> Inspection | None:
        """Returns, or raises, the reply to the last request that was read, once the fixtures are torn down."""
        assert case.test
        self.test, self.case, self.device, self.converse = case.test, case, device, converse
        self._run_the_test()
        if self.left:
            return None
        if self.inspection and self.faults and all(fault.assertion for fault in self.faults):
            wrong = Check("wrong", None, f"the test fails after the call: {self.faults[0].reason}")
            self.inspection.failed_assertion = wrong
            return self._completed(self.inspection)
        if self.faults and isinstance(self.raised, CaseError):
            raise self.raised  # its message says it all, and pytest's traceback would be of our code
        self.raise_fault()
        if self.skipped is not None:
            raise Skip(self.skipped)
        if self.raised:
            raise CaseError(f"the test passed, but its call was not timed: {describe(self.raised)}")
        if not self.selected:
            name = self.test.name
            raise CaseError(f"{self.file.name} has no test {name} here; its id must be the same in every process")
        if not self.inspection:
            overridden = "" if self.fixtures.made else "; a conftest.py or plugin has put its own in that place"
            raise CaseError(f"the test takes the benchmark fixture, but never called it{overridden}")
        return self._completed(self.inspection)

    def _run_the_test(self) -> None:
        self.run()

    def _measure(self, call: Call) -> Any:
        if self.session:
            raise CaseError("a plugin ran the test a second time; switch it off with --pytest-args='-p no:NAME'")
        try:
            self.session = FixtureSession(self.device, call, self.case, self.placeless)
            self.inspection = self.converse(self.session)
        except BaseException as error:
            # It goes through the test, which may expect it or be marked to fail.
            self.raised = error
            raise
        if not self.inspection:
            self.left = True
            # The inspection has run the rest of the test. This leaves its `with` blocks and fixtures in good order.
            pytest.skip("bench-ci has finished timing")
        return self.session.result

    def _completed(self, inspection: Inspection) -> Inspection:
        made = self.fixtures.made
        assert made
        # The test's own surroundings are no sign that the code under test came from the checkout.
        beside = os.path.relpath(self.file.with_name("__init__.py"), self.checkout.root)
        imported = [file for file in inspection.imported if Path(file).name != "conftest.py" and file != beside]
        notes = {"group": made.group, **made.extra_info}
        meta = {str(name): str(value) for name, value in notes.items() if value is not None}
        return dataclasses.replace(inspection, imported=imported, meta=meta)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Last, so that no other plugin's fixture of this name comes after ours."""
        config.pluginmanager.register(self.fixtures)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str) -> list[pytest.Item] | None:
        """Every fork would otherwise pay for the parameters of every test in the file."""
        return None if name in self.test.name.partition("[")[0].split("::") else []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if self.names.get(item) == self.test.name][:1]
        self.selected = bool(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Again, so that the data does not depend on what a side's imports drew."""
        building.seed()

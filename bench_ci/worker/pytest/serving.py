"""Runs one test, and answers the controller from inside its `benchmark` fixture, while all that it set up is live."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from bench_ci.worker import building
from bench_ci.worker.accuracy.rule import Check
from bench_ci.worker.devices.base import Device
from bench_ci.worker.errors import CaseError, Skip, describe
from bench_ci.worker.imports import Checkout
from bench_ci.worker.pytest.fixture import Call, Fixtures
from bench_ci.worker.pytest.invocation import Invocation
from bench_ci.worker.pytest.session import Asked, FixtureSession
from bench_ci.worker.session import Session

Converse = Callable[[Session], tuple[str, Any]]
"""Answers requests about a session until `check` or `leave`. Returns which it was, and its value, still unsent."""


class Serving(Invocation):
    def __init__(
        self,
        checkout: Checkout,
        scratch: Path,
        device: Device,
        converse: Converse,
        test: dict[str, Any],
        case: dict[str, Any],
    ) -> None:
        super().__init__(checkout, scratch, case["file"], test["arguments"])
        self.name: str = test["name"]
        self.asked = Asked(self.file, case["settings"], case["tolerance"] or 0.0)
        self.device, self.converse = device, converse
        self.fixtures = Fixtures(self._measure)
        self.session: FixtureSession | None = None
        self.selected = False
        self.raised: BaseException | None = None
        self.last_task = ""
        self.report: dict[str, Any] = {}

    def serve(self) -> dict[str, Any] | None:
        """Returns, or raises, the answer to the last request that was read, once the fixtures are torn down."""
        self.run()
        if self.last_task == "leave":
            return None
        if self.last_task == "check" and self.faults and all(fault.assertion for fault in self.faults):
            wrong = Check("wrong", None, f"the test fails after the call: {self.faults[0].reason}")
            return self._checked() | {"accuracy": wrong.as_json()}
        if self.faults and isinstance(self.raised, CaseError):
            raise self.raised  # its message says it all, and pytest's traceback would be of our code
        self.raise_fault()
        if self.skipped is not None:
            raise Skip(self.skipped)
        if self.raised:
            raise CaseError(f"the test passed, but its call was not timed: {describe(self.raised)}")
        if not self.selected:
            raise CaseError(f"{self.file.name} has no test {self.name} here; its id must be the same in every process")
        if not self.session:
            overridden = "" if self.fixtures.made else "; a conftest.py or plugin has put its own in that place"
            raise CaseError(f"the test takes the benchmark fixture, but never called it{overridden}")
        return self._checked()

    def _measure(self, call: Call) -> Any:
        if self.session:
            raise CaseError("a plugin ran the test a second time; switch it off with --pytest-args='-p no:NAME'")
        try:
            self.session = FixtureSession(self.device, call, self.asked, self.placeless)
            self.last_task, self.report = self.converse(self.session)
        except BaseException as error:
            # It goes through the test, which may expect it or be marked to fail.
            self.raised = error
            raise
        if self.last_task == "leave":
            # The check has run the rest of the test. This leaves its `with` blocks and fixtures in good order.
            pytest.skip("bench-ci has finished timing")
        return self.session.result

    def _checked(self) -> dict[str, Any]:
        made = self.fixtures.made
        assert made
        # The test's own surroundings are no sign that the code under test came from the checkout.
        beside = os.path.relpath(self.file.with_name("__init__.py"), self.checkout.root)
        imported = [file for file in self.report["imported"] if Path(file).name != "conftest.py" and file != beside]
        notes = {"group": made.group, **made.extra_info}
        meta = {str(name): str(value) for name, value in notes.items() if value is not None}
        return self.report | {"imported": imported, "meta": meta}

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Last, so that no other plugin's fixture of this name comes after ours."""
        config.pluginmanager.register(self.fixtures)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str) -> list[pytest.Item] | None:
        """Every fork would otherwise pay for the parameters of every test in the file."""
        return None if name in self.name.partition("[")[0].split("::") else []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if self.names.get(item) == self.name][:1]
        self.selected = bool(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Again, so that the data does not depend on what a side's imports drew."""
        building.seed()

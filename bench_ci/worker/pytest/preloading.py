"""Collects a file's tests once, and runs one of them in each fork."""

import socket
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from bench_ci.worker import building
from bench_ci.worker.pytest.serving import Serving
from bench_ci.worker.template import Template


class Preloaded(Serving):
    def preload(
        self, template: Template, fixtures: bool, channel: socket.socket, serve_fork: Callable[[socket.socket], None]
    ) -> bool:
        """Returns when the session has ended, and tells whether it has served."""
        self._template, self._shared = template, list(self.test.shared) if fixtures else []
        self._serve: Callable[[], bool] = lambda: template.serve(channel, serve_fork)
        self._served = False
        self.run()
        return self._served

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        self._template.allow_what_is_open()

    def pytest_pycollect_makeitem(self, name: str) -> None:
        """All of the file's tests are collected."""

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """And all are kept."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._items = {self.names[item]: item for item in session.items if item in self.names}
        item = self._items.get(self.test.name)
        if isinstance(item, pytest.Function) and not self.faults and self.skipped is None:
            as_usual = not self._shared or self._set_up_shared(session, item)
            # Files that a conftest.py or a fixture has put there would be gone after the first test.
            self._served = as_usual and not Path(self.temporary, "tmp").exists() and self._serve()
        return True

    def _set_up_shared(self, session: pytest.Session, item: pytest.Function) -> bool:
        """Tells whether the tests will find them as if pytest had set them up."""
        building.seed()
        state: Any = session._setupstate
        state.setup(item.getparent(pytest.Module))
        filters = list(warnings.filters)
        for name in self._shared:
            item._request.getfixturevalue(name)
        # One may have asked for others as it ran, and those may have something to clear up.
        asked_for_others = item._request._fixture_defs.keys() - {*self._shared, "request"}
        item._initrequest()
        return not asked_for_others and filters == warnings.filters

    def _run_the_test(self) -> None:
        if item := self._items.get(self.test.name):
            self.selected = True
            if capture := item.config.pluginmanager.get_plugin("capturemanager"):
                capture.read_global_capture()  # what a fork left there when it was killed
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """The test draws on from where its shared fixtures stopped, as it does without a template."""
        if not self._shared:
            building.seed()

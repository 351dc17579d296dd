"""Imported by the fork server, so that its forks do not each import pytest.

Other plugins are left to the forks, since one may import the very library that is measured.
"""

import contextlib
import importlib

# A pytest that is absent or broken is reported by the fork that needs it.
with contextlib.suppress(Exception):
    importlib.import_module("bench_ci.worker.pytest.preloading")
    for plugin in importlib.import_module("_pytest.config").default_plugins:
        importlib.import_module(f"_pytest.{plugin}")

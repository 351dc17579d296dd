"""A pytest plugin that takes the place of those that would disturb a measurement, whether or not they are installed.

Their flags, settings, marks and hooks are accepted, so that a project's configuration needs no change.
"""

from typing import Any

import pytest

# pytest-benchmark itself; those that move a test to another process, trace it, interrupt it, repeat it or reseed it.
REPLACED = (
    *("benchmark", "pytest_benchmark.plugin", "xdist", "xdist.plugin", "xdist.looponfail", "pytest_forked"),
    *("pytest_cov", "pytest_cov.plugin", "timeout", "pytest_timeout", "rerunfailures", "randomly"),
)
_SWITCHES = """
    benchmark-autosave benchmark-disable benchmark-disable-gc benchmark-enable benchmark-only benchmark-quiet
    benchmark-save-data benchmark-skip benchmark-verbose cov-append cov-branch cov-reset no-cov no-cov-on-fail forked
    loadscope-reorder no-loadscope-reorder timeout-disable-debugger-detection fail-on-flaky
    randomly-dont-reorganize randomly-dont-reset-seed
"""
_WITH_A_VALUE = """
    benchmark-calibration-precision benchmark-columns benchmark-confidence benchmark-cprofile benchmark-cprofile-loops
    benchmark-cprofile-top benchmark-group-by benchmark-json benchmark-max-time benchmark-min-rounds benchmark-min-time
    benchmark-name benchmark-precision benchmark-save benchmark-sort benchmark-storage benchmark-time-unit
    benchmark-timer benchmark-warmup-iterations cov-config cov-context cov-fail-under cov-precision cov-report dist
    max-worker-restart maxprocesses maxschedchunk testrunuid tx timeout timeout-method session-timeout
    only-rerun rerun-except reruns reruns-delay randomly-seed
"""
_WITH_ANY_VALUES = """
    benchmark-compare benchmark-compare-fail benchmark-cprofile-dump benchmark-histogram benchmark-netrc
    benchmark-warmup cov
"""
_SETTINGS = "timeout timeout_method timeout_func_only session_timeout reruns reruns_delay"
_MARKS = "benchmark xdist_group forked no_cover timeout flaky"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    for name in _SWITCHES.split():
        parser.addoption(f"--{name}", action="store_true")
    for name in _WITH_A_VALUE.split():
        parser.addoption(f"--{name}")
    for name in _WITH_ANY_VALUES.split():
        parser.addoption(f"--{name}", nargs="*")
    # The public method refuses a short flag, so this is how xdist declares it too.
    parser.getgroup("xdist")._addoption("-n", "--numprocesses")
    for name in _SETTINGS.split():
        parser.addini(name, "has no effect under bench-ci")
    # Holding a name keeps the plugin out even where `-p` asks for it, which blocking would not.
    for name in REPLACED:
        pluginmanager.register(object(), name)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py that asks finds pytest-benchmark there, and the others not.
    for name in set(REPLACED) - {"benchmark"}:
        early_config.pluginmanager.set_blocked(name)


def pytest_plugin_registered(plugin: object, manager: pytest.PytestPluginManager) -> None:
    """A conftest.py may implement hooks of the absent plugins, which are then never called."""
    for caller in manager.get_hookcallers(plugin) or ():
        implementations: list[Any] = [] if caller.has_spec() else caller.get_hookimpls()
        for implementation in implementations:
            implementation.optionalhook = True


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    for name in _MARKS.split():
        config.addinivalue_line("markers", f"{name}: accepted by bench-ci")
    # What a conftest.py finds when it looks at these is what is happening.
    vars(config.option).update(
        benchmark_disable=False, benchmark_skip=False, benchmark_enable=True, numprocesses=0, dist="no"
    )


@pytest.fixture(scope="session")
def worker_id() -> str:
    """xdist's name for a run that is not distributed."""
    return "master"


@pytest.fixture
def no_cover() -> None:
    """Nothing is traced in the first place."""

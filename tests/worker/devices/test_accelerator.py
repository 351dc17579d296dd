"""The class that all accelerators share, on a device that runs behind its caller."""

import functools
import importlib.util
import json
import sys
from pathlib import Path

import pytest
from helpers import bench_ci, commit_all, write, write_benchmarks
from hypothesis import given, settings
from hypothesis import strategies as st

from bench_ci.worker import session as sessions
from bench_ci.worker.devices.accelerator import union
from bench_ci.worker.errors import CaseError

QUEUED = Path(__file__).with_name("queued")
LAUNCH = "from bench_ci.worker.devices.xpu import launch\n"
CASE = LAUNCH + "@benchmark\ndef case(): return Workload(lambda x: ({}, x)[-1], (torch.ones(3),), {})"


@pytest.fixture
def device(monkeypatch):
    spec = importlib.util.spec_from_file_location("bench_ci.worker.devices.xpu", QUEUED / "queues.py")
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module.Xpu(monkeypatch.setitem)


def warm(session, device, kernels, options="", **settings):
    built = session(CASE.format(kernels, options), device=device, **settings)
    built.first_call()
    built.warm_up(0, reference=False)
    return built


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20))))
def test_overlapping_kernels_count_once(kernels):
    covered = {tick for start, length in kernels for tick in range(start, start + length)}
    assert union((start, start + length) for start, length in kernels) == len(covered) / 1e9


@pytest.mark.parametrize("where", ["", "stream=1", "device=1"])
def test_both_times_hold_work_wherever_it_runs(session, device, where):
    built = warm(session, device, f"launch(0.01, {where})")
    assert min(built.batch(2), built.device_time(2)) >= 0.01


def test_the_device_s_time_has_no_launch_no_setup_and_no_overlap(session, device):
    kernels = "time.sleep(0.2), [launch(0.01, stream=one) for one in range(20)]"
    built = warm(session, device, kernels, "setup=lambda: launch(0.2)")
    assert 0.01 <= built.device_time(1) < 0.2 <= built.batch(1)


def test_outputs_are_read_once_every_stream_has_written(accuracy, device):
    source = f"""{LAUNCH}
def fn(x):
    out = torch.zeros_like(x)
    launch(0.02, lambda: out.copy_(x.detach() * 2), device=1, stream=3)
    return out
@benchmark
def case(): return Workload(fn, (torch.randn(9),), reference=lambda x: x * 2)
"""
    assert accuracy(source, device=device).status == "pass"
    device.in_use = lambda: [0]  # which shows that this device notices a missing wait
    assert accuracy(source, device=device).status == "wrong"


@pytest.mark.parametrize(("options", "cold", "cleared"), [("bytes=12", False, 0), ("", True, 3)])
def test_only_the_setting_clears_the_cache(session, device, options, cold, cleared):
    built, log = warm(session, device, "0", options, cold_cache=cold), []
    device.clear_cache = lambda: log.append(built.batch)
    built.batch(3)
    assert len(log) == cleared


def test_a_throttled_batch_is_taken_again_and_lasting_throttling_is_said(session, device, monkeypatch):
    built, causes = warm(session, device, "0"), iter([["temperature"], ["temperature"], []])
    before, device.throttled_by = built.timer.calls, lambda: next(causes, ["power cap"])
    built.batch(5)
    assert (built.timer.calls - before, built.finish().device_state) == (15, {})
    monkeypatch.setattr(sessions, "RETAKE_SECONDS", 0.01)
    built.batch(5)
    assert built.finish().device_state["warnings"] == ["was timed while the GPU was throttled by power cap"]


def test_a_graph_that_recorded_nothing_is_an_error(session, device):
    device.capture = lambda call: functools.partial(tuple, call())
    with pytest.raises(CaseError, match="graph is empty"):
        warm(session, device, "launch(0.001)", cuda_graphs=True).device_time(1)


def test_a_device_that_cannot_be_traced_is_not_taken_for_idle(session, device):
    built, device.sees_kernels = warm(session, device, "launch(0.001)"), lambda: False
    assert built.device_time(1) is None
    assert "has no device_time" in built.finish().device_state["warnings"][0]


LIBRARY = f"""
import time, torch
{LAUNCH}
def kernel(x, seconds, stream=0, writes=True):
    out = torch.zeros_like(x)
    launch(seconds, lambda: writes and out.copy_(x.detach() * 2), stream=stream)
    return out
def hidden(x): return (kernel(x, {{}}), time.sleep(0.03))[0]
def moved(x): return kernel(x, 0.01, {{}})
def idle(x): return kernel(x, {{}})
"""
BENCHMARKS = """
    import library
    @benchmark(params={"name": ["hidden", "moved", "idle"]})
    def call(name): return Workload(getattr(library, name), (torch.randn(9),))
"""


def on_queues(folder, *arguments):
    flags = ("--device", "xpu", "--threads", "1", "--out", "out", "--json")
    return bench_ci(*arguments, *flags, cwd=folder, env={"PYTHONPATH": str(QUEUED)}, hurried=True)


@pytest.mark.slow
def test_compare_judges_both_times_and_credits_no_cheat(tmp_path):
    write_benchmarks(tmp_path / "b.py", BENCHMARKS)
    write(tmp_path / "library.py", LIBRARY.format(0.001, 0, 0.03))
    commit_all(tmp_path)
    write(tmp_path / "library.py", LIBRARY.format(0.025, 1, "0, writes=False"))
    done = on_queues(tmp_path, "compare", "b.py", "--threshold", "100%")
    verdicts = {(row["case"].split("=")[1].split(",")[0], row["metric"]): row["verdict"] for row in done.rows()}
    assert (verdicts["hidden", "latency"], verdicts["hidden", "device_time"]) == ("pass", "regressed")
    assert done.row(verdict="regressed")["details"][0].startswith("`hidden` has other code")
    assert verdicts["idle", "accuracy"] == "wrong"
    assert done.row(case="call[name=idle,threads=1]", metric="device_time")["change"] < -0.5
    assert not done.rows(verdict="improved")


def test_run_records_the_device_s_time_and_starts_series_of_its_own(tmp_path):
    write_benchmarks(tmp_path / "b.py", CASE.format("launch(0.002)", ""))
    done = on_queues(tmp_path, "run", "b.py", "--rounds", "1")
    assert (done.row(metric="device_time")["value"] >= 0.002, done.row(metric="latency")["device"]) == (
        True,
        "xpu/Queues",
    )
    bench_ci(
        "run", "b.py", "--device", "cpu", "--rounds", "1", "--out", "cpu", cwd=tmp_path, env={"PYTHONPATH": str(QUEUED)}
    )
    ours, cpu = (json.loads(next((tmp_path / out).glob("*.json")).read_text()) for out in ("out", "cpu"))
    assert (ours["machine"]["timer"], cpu["machine"]["timer"]) == (2, 1)
    assert all(ours["cases"][0][key] != cpu["cases"][0][key] for key in ("definition", "former_definition"))

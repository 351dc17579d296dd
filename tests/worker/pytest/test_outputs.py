"""The check of a test's call. tests/end_to_end/test_against_base.py holds head's outputs against base's."""

import gc
from collections.abc import Mapping
from pathlib import Path

import pytest
import torch

from bench_ci.model.case import Settings
from bench_ci.protocol import Build, Mismatch
from bench_ci.worker.accuracy import against_base
from bench_ci.worker.devices.base import Device
from bench_ci.worker.pytest.fixture import Call
from bench_ci.worker.pytest.session import FixtureSession


@pytest.fixture(autouse=True)
def small_heap():
    """As in a worker, or reading peak memory would walk every object of the test run."""
    gc.freeze()
    yield
    gc.unfreeze()


def session(call):
    return FixtureSession(Device(), call, Build(Path("test_it.py"), "test", Settings().for_worker()), str)


def recorded(folder, target, *args):
    report = session(Call(target, args, {})).check_outputs(folder, save=folder / "calls.pt")
    return report, torch.load(folder / "calls.pt")


def test_a_tolerance_applies(tmp_path):
    base, head = (recorded(tmp_path, torch.ones(50).mul, factor)[1] for factor in (2.0, 2.1))
    assert against_base.at_first_sight(base, head, 0.1).status == "pass"
    assert isinstance(against_base.at_first_sight(base, head, 0.0), Mismatch)


def test_values_that_cannot_be_read_are_unchecked_unless_base_s_could(tmp_path):
    class Sealed(Mapping):
        __getitem__ = __iter__ = __len__ = None

    report, sealed = recorded(tmp_path, Sealed)
    assert (report.accuracy.status, "cannot be read" in report.accuracy.reason) == ("unchecked", True)
    assert against_base.at_first_sight(sealed, sealed, 0).status == "unchecked"
    assert against_base.at_first_sight(recorded(tmp_path, dict)[1], sealed, 0).status == "incomparable"


def test_changing_an_input_without_a_setup_is_noted(tmp_path):
    report, _ = recorded(tmp_path, torch.Tensor.add_, torch.zeros(1), 1)
    assert report.notes == ["changes its input args[0] and has no setup, so each call sees different values"]


@pytest.mark.parametrize("count", [1, 2, 7])
def test_the_test_finds_its_tensors_as_pedantic_would_leave_them(count):
    checked = session(Call(torch.Tensor.add_, (torch.zeros(1), 1), {}, count=count))
    checked.inspect(first=True)
    assert checked.result.item() == count


def test_undoing_a_call_adds_nothing_to_peak_memory():
    x = torch.ones(2**18)
    peaks = [
        session(Call(torch.neg, (x,), {}, count=count)).inspect(first=True).readings["peak_memory"] for count in (1, 2)
    ]
    assert peaks[0] == peaks[1] >= 2 * 2**20


def test_the_device_has_finished_before_and_after_the_timed_calls():
    events = []

    class Lagging(Device):
        def synchronize(self):
            events.append("wait")

    call = Call(events.append, ("call",), {}, lambda: events.append("setup"), lambda _: events.append("teardown"))
    asked = Build(Path(__file__), "test", Settings().for_worker())
    FixtureSession(Lagging(), call, asked, str).timer(2)
    assert events == ["setup", "wait", "call", "wait", "teardown"] * 2

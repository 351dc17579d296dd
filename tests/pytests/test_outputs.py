"""The check of a test's call, and head's outputs against base's."""

import functools
import gc
import itertools
import types
from pathlib import Path

import pytest
import torch
from torch import nn

from bench_ci.records.case import Settings
from bench_ci.worker.devices.base import Device
from bench_ci.worker.pytests.fixture import Call
from bench_ci.worker.pytests.session import Asked, FixtureSession


@pytest.fixture(autouse=True)
def small_heap():
    """As in a worker, or reading peak memory would walk every object of the test run."""
    gc.freeze()
    yield
    gc.unfreeze()


def checked(call, tolerance=0.0, file="test_it.py", **outputs):
    """Unless `file` is this one, the functions here stand for a library's."""
    asked = Asked(Path(file), Settings().model_dump(), tolerance, accuracy=True)
    session = FixtureSession(Device(), call, asked, lambda text: text.replace("/head", "/base"))
    return session.check(True, **outputs) | session.judge_outputs(), session.result


@pytest.fixture
def compared(tmp_path):
    def compare(make, base, head, **options):
        for option, version in (("save_outputs", base), ("base_outputs", head)):
            torch.manual_seed(0)
            target, *args = make(version)
            report, _ = checked(Call(target, args, {}), **options, **{option: str(tmp_path / "outputs.pt")})
        return report["outputs"]

    return compare


def returns(factor):
    return (lambda x: {"y": x * factor}, torch.randn(50))


def overwrites(factor):
    return (lambda x: [x.mul_(factor)].clear(), torch.randn(50))


def backward(factor):
    layer, x = nn.Linear(4, 1), torch.randn(4)
    return (lambda: (layer(x) * factor).backward(),)


def trains(factor):
    layer = nn.Linear(4, 1)
    layer(torch.randn(4)).backward()
    return (lambda: [layer.bias.data.sub_(layer.bias.grad * factor)].clear(),)


def has_a_table(factor):
    layer = nn.Module()
    layer.table = torch.ones(3) * factor
    return (lambda: layer.table + 1,)


def long_list(factor):
    return (lambda: [factor * n for n in range(5000)],)


@pytest.mark.parametrize("make", [returns, overwrites, backward, trains, has_a_table, long_list])
def test_what_comes_of_a_call_is_compared(compared, make):
    assert compared(make, 2.0, 2.0 + 1e-7)["status"] == "pass"
    assert compared(make, 2.0, 2.1)["status"] == "wrong"


def test_a_head_that_stops_or_starts_changing_its_input_is_wrong(compared):
    assert compared(overwrites, 2, 1)["status"] == "wrong"
    assert compared(overwrites, 1, 2)["reason"].endswith("it overwrites args[0], which base leaves alone")


def test_what_the_tests_own_function_closes_over_is_an_input(compared):
    assert compared(long_list, 2, 3, file=__file__)["reason"].endswith("the two were given different inputs")


def doubled(x, in_place):
    return x.mul_(2) if in_place[0]() else x * 2


def through_a_lambda(in_place):
    x, choice = torch.ones(3), [lambda: in_place]
    return (lambda: doubled(x, choice),)


def through_a_partial(in_place):
    return (functools.partial(doubled, torch.ones(3), [lambda: in_place]),)


@pytest.mark.parametrize("make", [through_a_lambda, through_a_partial])
def test_an_input_that_is_no_argument_must_not_be_overwritten_either(compared, make):
    assert compared(make, False, False, file=__file__)["status"] == "pass"
    assert compared(make, False, True, file=__file__)["status"] == "wrong"


def test_a_tolerance_applies(compared):
    assert compared(returns, 2.0, 2.1, tolerance=0.1)["status"] == "pass"


def caching(name):
    return (lambda: types.SimpleNamespace(value=torch.ones(2), **{name: torch.zeros(2)}),)


def drifting(step):
    counter = itertools.count(step, step)
    return (lambda: next(counter),)


@pytest.mark.parametrize(
    ("make", "base", "head", "status", "reason"),
    [
        (lambda n: (lambda: None,), 1, 2, "unchecked", "returns and changes nothing"),
        (lambda n: (torch.neg, torch.ones(2) * n), 1, 2, "incomparable", "different inputs"),
        (drifting, 1, 2, "unchecked", "on base too"),
        (drifting, 0, 2, "incomparable", "head's output differs from one call to the next"),
        (lambda n: (torch.rand, 3), 1, 2, "pass", ""),
        (lambda f: (lambda: f(3),), torch.rand, torch.randn, "incomparable", "draws random numbers"),
        (lambda n: (nn.Linear(2, n), torch.ones(2)), 1, 2, "incomparable", "different weights"),
        (lambda path: (lambda: path,), "/base/file", "/head/file", "pass", ""),
        (caching, "_old", "_new", "pass", ""),
    ],
)
def test_a_difference_that_proves_nothing_is_not_wrong(compared, make, base, head, status, reason):
    found = compared(make, base, head)
    assert (found["status"], reason in found["reason"]) == (status, True), found


def test_values_that_cannot_be_read_are_unchecked(tmp_path):
    report, result = checked(Call(lambda: torch.ones(2, device="meta"), (), {}), save_outputs=str(tmp_path / "o.pt"))
    assert (report["accuracy"]["status"], result.is_meta) == ("unchecked", True)
    assert "cannot be read" in report["accuracy"]["reason"]


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("comparing", [False, True])
def test_the_test_finds_its_tensors_as_pedantic_would_leave_them(tmp_path, count, comparing):
    call = Call(torch.Tensor.add_, (torch.zeros(1), 1), {}, count=count)
    report, result = checked(call, save_outputs=str(tmp_path / "o.pt") if comparing else None)
    assert result.item() == count
    assert report["notes"] == ["changes its input args[0] and has no setup, so each call sees different values"]


def test_watching_adds_nothing_to_peak_memory(tmp_path):
    peaks = [
        checked(Call(torch.neg, (torch.ones(2**18),), {}), save_outputs=path)[0]["peak_memory"]
        for path in (None, str(tmp_path / "o.pt"))
    ]
    assert peaks[0] == peaks[1] >= 2 * 2**20


def test_the_device_has_finished_before_and_after_the_timed_calls():
    events = []

    class Lagging(Device):
        def synchronize(self):
            events.append("wait")

    call = Call(events.append, ("call",), {}, lambda: events.append("setup"), lambda _: events.append("teardown"))
    asked = Asked(Path(__file__), Settings().model_dump(), 0.0, accuracy=True)
    FixtureSession(Lagging(), call, asked, str).timer(2)
    assert events == ["setup", "wait", "call", "wait", "teardown"] * 2

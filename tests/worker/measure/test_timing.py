import itertools

import pytest

from bench_ci.worker.measure.timing import LONGEST_WARM_UP, warm_up


class Machine:
    """A clock that moves only while calls run."""

    def __init__(self, seconds):
        self.now, self.calls, self.seconds = 0.0, 0, iter(seconds)

    def timer(self, calls):
        spent = sum(itertools.islice(self.seconds, calls))
        self.now, self.calls = self.now + spent, self.calls + calls
        return spent / calls

    def warm_up(self, at_least=0.0):
        return warm_up(self.timer, lambda: self.now, at_least)


def test_steady_calls_settle_at_once():
    machine = Machine(itertools.repeat(0.01))
    assert machine.warm_up() == (pytest.approx(0.01), True)
    assert machine.calls == 6


def test_warm_up_lasts_while_calls_get_faster():
    machine = Machine(max(0.05 * 0.9**call, 0.005) for call in itertools.count())
    assert machine.warm_up() == (pytest.approx(0.005), True)


def test_calls_that_never_settle_are_reported():
    machine = Machine(0.2 * 0.92**call for call in itertools.count())
    assert machine.warm_up()[1] is False
    assert machine.now < LONGEST_WARM_UP + 0.2


def test_a_slow_call_is_not_repeated():
    machine = Machine(itertools.repeat(30.0))
    assert machine.warm_up() == (30.0, True)
    assert machine.calls == 1


def test_tiny_calls_are_batched_for_the_time_asked():
    machine = Machine(itertools.repeat(1e-6))
    assert machine.warm_up(at_least=0.05)[0] == pytest.approx(1e-6)
    assert 0.05 <= machine.now < 0.06

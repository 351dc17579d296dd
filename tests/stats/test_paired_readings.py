"""The rule for percentiles and the user's own metrics. Every draw is seeded."""

import importlib.util
import random
from pathlib import Path

import pytest

from bench_ci.model.verdict import FAILING
from bench_ci.stats.paired_readings import Round, Scale, decide_readings

_SPEC = importlib.util.spec_from_file_location("s", Path(__file__).parents[2] / "benchmarks/metric_simulation.py")
simulation = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(simulation)


def decide(old, new, better="lower", count=8, timing=False, same_work=False, compiled=False, more=()):
    scale = Scale([*[Round([old] * 4, [new] * 4)] * count, *more], better, timing)
    return decide_readings(scale, 0.03, 0.003, compiled, same_work)


@pytest.mark.parametrize(
    ("old", "new", "better", "verdict", "change"),
    [
        (10, 10, "higher", "pass", 0),
        (10, 9.8, "higher", "pass", -0.02),
        (10, 9, "higher", "regressed", -0.1),
        (10, 9, "lower", "improved", -0.1),
        (10, 0, "higher", "regressed", -1),
        (-10, -11, "higher", "regressed", -0.1),
        (-10, -9, "lower", "regressed", 0.1),
        (-1, 1, "higher", "improved", 2),
        (0, 0, "lower", "pass", None),
        (0, 1e-9, "lower", "regressed", None),
        (0, 5, "higher", "improved", None),
    ],
)
@pytest.mark.parametrize("timing", [False, True])
@pytest.mark.parametrize("same_work", [False, True])
def test_constant_values(old, new, better, verdict, change, timing, same_work):
    decision = decide(old, new, better, timing=timing, same_work=same_work)
    assert (decision.verdict, decision.change) == (verdict, pytest.approx(change))


def test_a_large_change_that_time_left_unproven_is_not_green():
    assert decide(10, 20, count=4).verdict == "missing"


def test_the_same_work_passes_at_once_unless_it_is_a_percentile():
    assert decide(10, 10, count=1, same_work=True).verdict == "pass"
    assert decide(10, 10, count=1).verdict == "missing"
    assert decide_readings(Scale([Round([1], [1])], "lower", True), 0.1, 0.003, False, True).verdict == "missing"


def test_a_time_of_compiled_code_fails_only_after_a_second_compilation():
    assert decide(1, 1.1, timing=True, compiled=True).recompile
    for new, verdict in ((1.1, "regressed"), (1, "pass")):
        assert decide(1, 1.1, timing=True, compiled=True, more=[Round([1], [new], 1)] * 4).verdict == verdict


@pytest.mark.parametrize("name", simulation.NOISES)
def test_noise_is_seldom_red(name):
    draw = random.Random(0)
    verdicts = [simulation.one_metric(name, simulation.NOISES[name], draw) for _ in range(100)]
    assert sum(verdict in FAILING for verdict in verdicts) <= 1


def test_a_fatter_tail_and_a_worse_noisy_value_are_caught_with_the_same_work():
    draw = random.Random(0)
    for name, head in (("p99", simulation.p99(0.02)), ("10% noise", simulation.worse("10% noise", 0.1))):
        verdicts = [simulation.one_metric(name, head, draw, 12, same_work=True) for _ in range(50)]
        assert verdicts.count("regressed") >= 45

"""The rule of `compare` on noise that was recorded with identical code on both sides. Every draw is seeded."""

import importlib.util
import random
from pathlib import Path

import pytest

from bench_ci.model.verdict import FAILING

_SPEC = importlib.util.spec_from_file_location("simulation", Path(__file__).parents[2] / "benchmarks/simulation.py")
simulation = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(simulation)

pytestmark = pytest.mark.parametrize("recording", ["quiet", "loaded"])


def verdicts(recording, count, cases=12, **slowdown):
    draw, noises = random.Random(0), simulation.read(recording)
    return [simulation.one_case(noises[case % len(noises)], cases, draw, **slowdown)[0] for case in range(count)]


@pytest.mark.parametrize(("cases", "comparisons"), [(12, 400), (100, 100)])
def test_unchanged_code_is_red_at_most_once_in_a_hundred(recording, cases, comparisons):
    found = verdicts(recording, cases * comparisons, cases)
    red = sum(not set(FAILING).isdisjoint(found[at : at + cases]) for at in range(0, len(found), cases))
    assert red <= comparisons / 100


def test_a_slowdown_of_five_percent_is_caught(recording):
    assert verdicts(recording, 360, slowdown=0.05).count("regressed") >= 0.95 * 360


def test_the_guard_passes_unchanged_code_and_seldom_a_slowdown_that_the_profile_misses(recording):
    assert set(verdicts(recording, 360, same_work=True)) == {"pass"}
    assert verdicts(recording, 360, slowdown=0.05, same_work=True).count("pass") <= 0.1 * 360
    assert "pass" not in verdicts(recording, 360, slowdown=0.2, same_work=True)


def test_a_periodic_one_seldom_passes(recording):
    assert verdicts(recording, 360, periodic=0.05).count("pass") <= 0.1 * 360


@pytest.mark.parametrize("kind", ["slowdown", "periodic"])
def test_twenty_percent_is_never_green(recording, kind):
    assert set(verdicts(recording, 360, **{kind: 0.2})) <= set(FAILING)

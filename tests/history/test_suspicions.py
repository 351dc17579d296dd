"""What is only suspected fails nothing, and each kind of evidence confirms it as soon as it can."""

import numpy as np
import pytest
from made_up import XEON, record
from made_up_nights import START, analysed, changes, night, noisy

from bench_ci.history.answered import settle
from bench_ci.model.answer import Answer, RangeAnswer

DAY = 24 * 3600


def project(others=0, nights=40, sigma=0.01, calls=None, **series):
    """With so many steady cases beside those that are named. `calls` are those of the first."""
    series |= {f"case{number}": noisy(nights, sigma, seed=number + 1) for number in range(others)}

    def one(number, place, name):
        work = {"python_calls": calls[number]} if calls and not place else {}
        return record(name, latency=series[name][number], fields={"definition": "d"}, **work)

    return [night(n, *(one(n, place, name) for place, name in enumerate(series))) for n in range(nights)]


def told(nights, **options):
    return [(one.case, one.status, one.evidence, one.commit, one.raised_at) for one in changes(nights, **options)]


def answer(outcome, good=29, bad=30, at=30, **fields):
    said = Answer(outcome=outcome, time=int(START.timestamp()) + at * DAY, **fields)
    return RangeAnswer(device=XEON.id, case="gemv", metric="latency", good=f"c{good}", bad=f"c{bad}", answer=said)


def test_a_step_is_suspected_on_its_first_night_and_fails_from_its_third():
    nights = project(gemv=noisy(40, at30=0.3))
    for length in (31, 32):
        done = analysed(nights[:length])
        (row,) = done.report().rows
        assert (row.verdict, row.commit, done.alerts()[0].status) == ("inconclusive", "c30", "suspected")
        assert row.reason.startswith("suspected, not confirmed") and not done.report().fails(strict=False)
        assert analysed(nights[:length], suite_wide=True).report().verdict == "pass"
    assert told(nights[:33]) == [("gemv", "open", "history", "c30", "c32")]
    replayed = analysed(nights).report(replay=True).rows
    assert sorted((row.raised_at, row.verdict) for row in replayed) == [("c30", "inconclusive"), ("c32", "regressed")]


def test_a_suspicion_that_passes_leaves_nothing():
    assert told(project(gemv=noisy(40, at30=0.3, at32=1 / 1.3 - 1))[:33]) == []


def test_a_large_project_waits_only_as_long_as_its_own_spikes_have_lasted():
    quiet = project(100, gemv=noisy(40, at30=0.3))
    assert ("gemv", "open", "history", "c30", "c32") in told(quiet)
    spell = noisy(40, seed=500)
    spell[15:18] *= 2
    spiky = project(100, gemv=noisy(40, at30=0.3), spell=spell)
    assert ("gemv", "suspected", "", "c30", "c32") in told(spiky[:33])
    assert ("gemv", "open", "history", "c30", "c33") in told(spiky)


def test_cases_that_step_together_confirm_each_other():
    spell = noisy(40, seed=500)
    spell[15:18] *= 2
    slowed = {f"slowed{number}": noisy(40, seed=200 + number, at30=0.1) for number in range(12)}
    found = [one[1:] for one in told(project(100, spell=spell, **slowed)[:33]) if one[0] in slowed]
    assert found == [("open", "together", "c30", "c32")] * 12


def test_more_work_confirms_a_step_on_its_first_night_and_its_end_too():
    nights = project(calls=[100] * 30 + [130] * 2 + [100] * 8, gemv=noisy(40, at30=0.3, at32=1 / 1.3 - 1))
    assert told(nights[:31]) == [("gemv", "open", "count", "c30", "c30")]
    (alert,) = analysed(nights[:33]).alerts()
    assert (alert.status, alert.recovered_at, alert.recovered_time[:10]) == ("recovered", "c32", "2025-02-02")


@pytest.mark.parametrize("slow", [1.2, 1.6])
def test_a_slow_night_just_before_more_work_is_no_second_change(slow):
    values = noisy(40, at30=2)
    values[29] *= slow
    nights = project(calls=[100] * 30 + [300] * 10, gemv=values)
    for length in (31, 33, 40):
        assert told(nights[:length]) == [("gemv", "open", "count", "c30", "c30")]


@pytest.mark.parametrize(("sigma", "suspected"), [(0.1, True), (0.002, False)])
def test_more_work_is_a_suspicion_unless_the_times_rule_a_slowdown_out(sigma, suspected):
    nights = project(calls=[100] * 30 + [105] * 10, gemv=noisy(40, sigma))[:31]
    assert told(nights) == [("gemv", "suspected", "", "c30", "c30")] * suspected


def test_a_rerun_confirms_what_the_nights_never_show_until_another_finds_it_mended():
    nights, confirmed = project(nights=60, gemv=noisy(60, 0.1)), answer("confirmed", interval=(0.05, 0.04, 0.06))
    done = analysed(nights, answers=[confirmed])
    (row,) = done.report().rows
    assert (row.verdict, row.commit, row.change, row.low) == ("regressed", "c30", 0.05, 0.04)
    mended = answer("cleared", bad=45, at=45, interval=(0.001, -0.01, 0.01))
    (alert,) = analysed(nights, answers=[confirmed, mended]).alerts()
    assert (alert.status, alert.recovered_at) == ("recovered", "c45")


def test_a_small_confirmed_step_does_not_hide_a_large_one_on_the_next_night():
    found = told(project(gemv=noisy(40, at31=0.5)), answers=[answer("confirmed", interval=(0.05, 0.04, 0.06))])
    assert [one[1:4] for one in found] == [("open", "comparison", "c30"), ("open", "history", "c31")]


def test_what_a_rerun_did_not_reproduce_is_cleared_unless_later_nights_go_on_showing_it():
    nights, cleared = project(gemv=noisy(40, at30=0.3)), [answer("cleared")]
    assert analysed(nights[:33], answers=cleared).report().verdict == "pass"
    assert told(nights[:33], answers=[answer("cleared", good=28)])[0][1] == "open", "that was another range"
    (change,) = changes(nights[:34], answers=cleared)
    assert (change.status, change.answer.outcome) == ("open", "blind") and "not recorded" in change.answer.reason


def test_a_recovery_is_dated_at_its_own_night_even_before_its_step_is_confirmed():
    (alert,) = analysed(project(100, gemv=noisy(40, at20=0.25, at30=-0.2))[:33]).alerts()
    assert (alert.status, alert.time[:10], alert.recovered_time[:10]) == ("recovered", "2025-01-21", "2025-01-31")


@pytest.mark.parametrize(("step", "given", "found"), [(0.2, None, 0), (0.2, 0.1, 1), (0.5, None, 1), (0.5, 1.0, 0)])
def test_compile_time_has_its_own_threshold(step, given, found):
    values = enumerate(noisy(40, at30=step))
    nights = [night(n, record(compilation_time=value, fields={"definition": "d"})) for n, value in values]
    assert len(changes(nights, compile_threshold=given)) == found


def test_slow_spells_are_suspected_and_seldom_confirmed():
    random = np.random.default_rng(7)
    series = {f"case{number}": noisy(90, 0.02, seed=number) for number in range(150)}
    for values in series.values():
        for first in np.flatnonzero(random.random(90) < 0.04):
            values[first : first + random.geometric(0.7)] *= random.uniform(1.1, 1.5)
    rows = analysed(project(nights=90, **series)).report(replay=True).rows
    assert 20 * sum(row.verdict == "regressed" for row in rows) < sum(row.verdict == "inconclusive" for row in rows)


@pytest.mark.parametrize(
    ("moved", "said", "status"),
    [
        pytest.param({"old": 1, "new": 2}, {}, "open", id="a removal covers no slowdown"),
        pytest.param({"unit": "count", "old": 100, "new": 90}, {"up_to": 10}, "accepted", id="the fall that was seen"),
        pytest.param({"unit": "count", "old": 100, "new": 5}, {"up_to": 10}, "open", id="a further fall"),
        pytest.param({}, {"up_to": 1.1, "outcome": "confirmed", "interval": (-0.5, -0.6, -0.4)}, "open", id="a rate"),
    ],
)
def test_a_pull_request_s_acceptance_covers_only_what_it_saw(moved, said, status):
    (found,) = changes(project(gemv=noisy(40, at30=0.3)))
    for name, value in moved.items():
        setattr(found, name, value)
    settle(found, Answer(accepted="by a maintainer", **said))
    assert found.status == status

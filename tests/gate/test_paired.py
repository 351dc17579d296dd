import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import record, results

from bench_ci.gate import accept_flag
from bench_ci.gate.judge import Standards, judge
from bench_ci.model.results import Batches, Check, Comparison, Outcome, PairedRound, Pairing, Revision, Shard
from bench_ci.stats.sequential import CHECKPOINTS, PASS_ERROR_RATE, decide_repeats, decide_timing

RATE = 0.01 / 12
seeded = settings(derandomize=True, deadline=None)


def one_round(typical, total=None, build=0, unit=1e-3, brief=False):
    head = Batches(short=[unit * typical], long=[unit * (total or typical)] * 9)
    return PairedRound(base=Batches(short=[unit], long=[unit] * 9), head=head, build=build, brief=brief)


def noisy(count, ratio=1.0, spread=0.005, seed=0, **fields):
    draw = random.Random(seed)
    return [one_round(ratio * math.exp(draw.gauss(0, spread)), **fields) for _ in range(count)]


def decide(rounds, compiled=False):
    return decide_timing(rounds, 0.03, RATE, compiled)


@pytest.mark.parametrize(
    ("rounds", "verdict"),
    [
        (noisy(8), "pass"),
        (noisy(10, 1.05), "regressed"),
        (noisy(6, 1.04, spread=0.0001), "inconclusive"),  # could be six lucky processes
        (noisy(8, 0.9), "improved"),
        (noisy(12, 1.02), "pass"),
        (noisy(3, 2.0), "missing"),
        (noisy(8, spread=0.1), "inconclusive"),
        (noisy(4, spread=0.6, seed=1), "missing"),  # 20% is not ruled out
        ([*noisy(7), one_round(9.0)], "pass"),
        ([*noisy(7, 1.1), one_round(0.1)], "regressed"),
    ],
)
def test_verdicts(rounds, verdict):
    assert decide(rounds).verdict == verdict


@pytest.mark.parametrize(
    ("rounds", "same_work", "verdict"),
    [
        ([one_round(1.01, brief=True)], True, "pass"),
        ([one_round(1.01, brief=True)], False, "missing"),
        ([one_round(1.025, brief=True)], True, "missing"),  # it needs another look
        ([one_round(1.025, brief=True)] * 2, True, "pass"),
        ([one_round(1.0, total=1.1, brief=True)], True, "missing"),
        ([one_round(0.5, brief=True)], True, "missing"),  # an improvement is worth showing
        (noisy(10, 1.05, brief=True), True, "regressed"),
        (noisy(8, brief=True), False, "missing"),  # changed work passes only after a whole second
        ([*noisy(3, brief=True), one_round(1.0)], False, "pass"),
        ([*noisy(20, brief=True), *noisy(6, total=1.2)], False, "regressed"),
    ],
)
def test_only_the_same_work_passes_on_brief_rounds(rounds, same_work, verdict):
    assert decide_timing(rounds, 0.03, RATE, False, same_work).verdict == verdict


def test_inconclusive_says_what_could_have_been_seen():
    assert "the smallest change that 8 rounds could have shown is" in decide(noisy(8, spread=0.1)).reason


def test_cost_that_is_not_in_every_call_is_caught():
    decision = decide(noisy(8, total=1.2))
    assert (decision.verdict, decision.change) == ("regressed", pytest.approx(0.2))
    assert "periodic or background" in decision.reason


def test_compiled_code_fails_only_after_a_second_compilation():
    suspect = noisy(8, 1.1)
    assert (decide(suspect, compiled=True).verdict, decide(suspect, compiled=True).recompile) == ("inconclusive", True)
    assert decide(suspect + noisy(4, 1.1, build=1), compiled=True).verdict == "regressed"
    assert decide(suspect + noisy(4, build=1), compiled=True).verdict == "pass"


ROUNDS = st.builds(noisy, st.sampled_from(CHECKPOINTS), st.floats(0.8, 1.25), st.floats(0, 0.05), st.integers(0, 999))


@seeded
@given(ROUNDS)
def test_swapping_the_sides_mirrors_the_verdict(rounds):
    straight, swapped = decide(rounds), decide([PairedRound(base=one.head, head=one.base) for one in rounds])
    assert (straight.verdict == "regressed") == (swapped.verdict == "improved")
    assert (straight.verdict == "improved") == (swapped.verdict == "regressed")
    assert (1 + straight.change) * (1 + swapped.change) == pytest.approx(1)


@seeded
@given(st.floats(0.8, 1.25), st.integers(0, 999), st.sampled_from([1e-9, 1e-6, 1.0, 1e6]))
def test_units_and_scale_do_not_matter(ratio, seed, unit):
    one, other = decide(noisy(10, ratio, 0.02, seed)), decide(noisy(10, ratio, 0.02, seed, unit=unit))
    assert (one.verdict, one.change) == (other.verdict, pytest.approx(other.change, abs=1e-9))


def test_constant_and_zero_values():
    assert decide([one_round(1.0)] * 4).verdict == "pass"
    assert decide([one_round(1.05)] * 10).verdict == "regressed"
    assert decide([one_round(1.0, unit=0.0)] * 4).verdict == "pass"
    assert decide_repeats([0], [0], 0.03, 0, RATE).verdict == "pass"
    grown = decide_repeats([0] * 3, [9] * 3, 0.03, 0, RATE)
    assert (grown.verdict, grown.change) == ("regressed", None)


def run_to_the_end(rounds):
    return next((one for look in CHECKPOINTS if not (one := decide(rounds[:look])).open), decide(rounds)).verdict


def test_the_stated_error_rate_of_a_pass_holds_across_looks():
    verdicts = [run_to_the_end(noisy(CHECKPOINTS[-1], 1.03, 0.015, seed)) for seed in range(500)]
    assert verdicts.count("pass") / len(verdicts) <= PASS_ERROR_RATE


def test_one_slow_compilation_fails_nothing():
    assert decide_repeats([10], [20], 0.3, 0.5, RATE).verdict == "inconclusive"
    assert decide_repeats([10, 10, 10], [20, 10, 10], 0.3, 0.5, RATE).verdict == "pass"
    assert decide_repeats([10] * 5, [20, 21, 20, 19, 20], 0.3, 0.5, RATE).verdict == "regressed"


def compared(name, rounds, base=None, outputs=None, new=False, **metrics):
    base = base or Outcome(measurements=record().measurements)
    pairing = Pairing(base=base, rounds=rounds, outputs=outputs, new=new)
    return record(name, fields={"pairing": pairing, "accuracy": Check(status="pass")}, **metrics)


def report(*records, removed=(), **fields):
    rule = Comparison(base=Revision(), threshold=0.03, compile_threshold=0.3, removed=removed)
    return judge([results(*records, comparison=rule, **fields)], Standards())


def test_the_error_rate_is_shared_with_the_other_shards():
    case = compared("a", noisy(8, 1.06, 0.012))
    assert report(case).rows[0].verdict == "regressed"
    assert report(case, shard=Shard(count=9, cases=5000)).rows[0].verdict == "inconclusive"


def test_a_case_that_base_does_not_have_is_new_unless_all_are():
    added = compared("added", [], Outcome(status="error", reason="ImportError: x"), new=True)
    some = report(compared("a", noisy(4, 0.98)), compared("b", noisy(9, 0.5)), added)
    assert (some.verdict, some.rows[-2].verdict, some.rows[-2].reason) == (
        "pass",
        "new",
        "does not run on base: ImportError: x",
    )
    (mean,) = some.geomeans
    assert (mean.cases, mean.left_out, mean.change) == (2, 1, pytest.approx(-0.3, abs=0.01))
    assert mean.low < mean.change < mean.high
    assert report(added).verdict == "fail"


def test_what_was_not_compared_fails_until_it_is_accepted():
    good, broken = compared("a", noisy(4, 0.98)), compared("b", [], Outcome(status="error"))
    unsure = compared("b", noisy(4, 0.98), outputs=Check(status="incomparable"))
    for found in (report(good, broken), report(good, unsure), report(good, removed=["b"])):
        assert found.verdict == "fail"
        accept_flag.accept(found, ["b"])
        assert found.verdict == "pass"


def test_one_second_of_long_slices_can_clear_a_case_but_not_with_a_stall_in_it():
    def first_round(stall):
        head = Batches(short=[1.0], long=[1.0] * 39 + [1.0 + stall])
        return PairedRound(base=Batches(short=[1.0], long=[1.0] * 40), head=head)

    later = [PairedRound(base=Batches(short=[1.0], long=[]), head=Batches(short=[1.0], long=[]))] * 3
    assert decide([first_round(0), *later]).verdict == "pass"
    assert decide([first_round(2), *later]).open
    assert decide([first_round(2), *later]).needs_totals
    assert decide([first_round(2)] * 14).verdict == "regressed"


def test_graph_breaks_compare_exactly_and_outputs_count():
    base = Outcome(measurements=record(graph_breaks=100).measurements)
    rows = report(compared("a", noisy(8, 0.5), base, Check(status="wrong"), graph_breaks=101)).rows
    assert {row.metric: row.verdict for row in rows} == {
        "latency": "pass",  # twice as fast, which a wrong output earns nothing for
        "graph_breaks": "regressed",
        "accuracy": "wrong",
    }


def test_a_base_that_fails_midway_hides_nothing():
    died = Outcome(status="error", reason="out of memory", accuracy=Check(status="pass"))
    assert report(compared("a", noisy(4, 0.98)), compared("b", [], died)).verdict == "fail"


def test_a_case_that_only_head_skips_is_missing():
    skipped = compared("b", [], Outcome(accuracy=Check(status="pass")))
    skipped.status = "skipped"
    assert report(compared("a", noisy(4, 0.98)), skipped).rows[-1].verdict == "missing"


def test_a_shard_may_hold_only_new_benchmarks():
    rule = Comparison(base=Revision(), threshold=0.03, compile_threshold=0.3)
    cases = [compared("added", [], Outcome(status="error"), new=True), compared("old", noisy(4, 0.98))]
    shards = [results(one, comparison=rule, shard=Shard(index=at, count=2)) for at, one in enumerate(cases, 1)]
    assert [judge(some, Standards()).verdict for some in (shards, shards[:1])] == ["pass", "inconclusive"]


@pytest.mark.parametrize(
    ("typical", "totals", "needed"),
    [
        (1.0, [1.0, 1.01, 0.99, 1.0], False),
        (1.0, [0.8, 1.3, 0.9, 1.2], True),
        (1.05, [1.0, 1.1, 1.02, 1.08], False),  # the typical call will decide
        (1.05, [1.0, 1.9, 1.1, 1.8], True),
        (1.05, [0.9, 0.91, 0.9, 0.89], True),
    ],
)
def test_long_slices_go_on_while_the_total_could_decide(typical, totals, needed):
    assert decide([one_round(typical, total) for total in totals]).needs_totals == needed


def test_a_row_s_two_times_agree_with_its_change():
    typical = report(compared("a", noisy(10, 1.2))).rows[0]
    uneven = report(compared("a", noisy(10, total=1.5))).rows[0]
    assert typical.value / typical.baseline == pytest.approx(1.2, abs=0.01)
    assert (uneven.value, uneven.baseline) == pytest.approx((1.5e-3, 1e-3))


def test_long_slices_of_one_side_alone_give_no_total():
    lopsided = PairedRound(base=Batches(short=[1.0], long=[]), head=Batches(short=[1.0], long=[9.0]))
    assert decide([*noisy(4), lopsided]).verdict == "pass"


def test_a_folder_of_several_comparisons_says_so():
    def of(name, base):
        rule = Comparison(base=Revision(commit=base), threshold=0.03, compile_threshold=0.3)
        return results(compared(name, noisy(8)), comparison=rule)

    assert "2 pairs of commits" in " ".join(judge([of("a", "1"), of("b", "2")], Standards()).notes)
    assert "pairs of commits" not in " ".join(judge([of("a", "1"), of("b", "1")], Standards()).notes)


def test_the_geometric_mean_holds_a_slowdown_that_is_only_in_the_total():
    found = report(compared("periodic", noisy(8, total=1.8)), compared("same", noisy(8)))
    assert found.geomeans[0].change == pytest.approx(math.sqrt(1.8) - 1, abs=0.01)

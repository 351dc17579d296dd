"""How base and head share the machine, seen from real workers."""

import math
import os

import comparisons
import pytest
from helpers import commit_all, write, write_benchmarks

from bench_ci.cli.options import build_request
from bench_ci.gate.judge import Standards, judge
from bench_ci.measure import interleave
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.versions import Versions, check_out


def compare(folder, benchmarks, rounds=None, exclusive=False):
    """Head's library naps thirty times as long as base's."""
    write_benchmarks(folder / "b.py", benchmarks)
    write(folder / "library.py", "NAP = 0.001")
    commit_all(folder)
    write(folder / "library.py", "NAP = 0.03")
    with RunContext(build_request([str(folder / "b.py")], device="cpu", threads=["1"]), print) as context:
        comparing = Comparing(context, check_out(context, Versions(base="HEAD")), 1.0, 1.0)
        comparing.described.exclusive = exclusive
        comparing.run(math.inf, save=lambda: None, exact_rounds=rounds)
    return comparing.results


@pytest.mark.slow
def test_a_device_that_holds_one_process_is_never_asked_for_two(tmp_path):
    benchmarks = f"""
        import fcntl, library
        device = open({str(tmp_path / "device")!r}, "w")

        @benchmark
        def nap():
            fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return Workload(lambda: time.sleep(library.NAP))
    """
    report = judge([compare(tmp_path / "r", benchmarks, exclusive=True)], Standards())
    assert (report.rows[0].verdict, bool(report.rows[0].details)) == ("regressed", True)
    assert any("whole processes in turn" in note for note in report.notes)


def test_both_sides_fork_from_one_server_which_each_round_replaces(tmp_path):
    log = tmp_path / "parents"
    benchmarks = f"""
        import library

        @benchmark
        def logged():
            with open({str(log)!r}, "a") as file:
                print(library.NAP, id(torch.Tensor), file=file)
            return Workload(torch.neg, (torch.ones(3),))
    """
    compare(tmp_path / "r", benchmarks, rounds=2)
    lines = [line.split() for line in log.read_text().splitlines()]
    base, head = ({parent for nap, parent in lines if nap == side} for side in ("0.001", "0.03"))
    assert base == head
    assert len(head) == 2


def test_the_first_round_s_long_batches_last_a_second(tmp_path):
    benchmarks = "import library\n@benchmark\ndef nap(): return Workload(lambda: time.sleep(0.002))"
    first, second = compare(tmp_path, benchmarks, rounds=2).cases[0].pairing.rounds
    assert first.base.calls == first.head.calls > 100
    assert len(first.base.long) == len(first.head.long) > len(second.head.long) == 0


def test_the_threads_that_head_asks_for_are_those_that_are_timed(tmp_path):
    line = "def f(x): return torch.get_num_threads()"
    asks = {"by_call": "torch.set_num_threads(1)", "by_variable": "os.environ['OMP_NUM_THREADS'] = '1'"}
    changes = {name: (line, f"{asking}\n{line}") for name, asking in asks.items()}
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    file = comparisons.lay_out(tmp_path, changes)
    rows = comparisons.rows_by_case(comparisons.compare(file, rounds=1, threads="2", total_seconds=0.05))
    assert [rows[name]["accuracy"].verdict for name in asks] == ["wrong", "wrong"]


@pytest.mark.parametrize(
    ("base", "head", "needed"),
    [([], [], True), ([1.0, 1.03, 3.0], [1.04], False), ([1.3], [1.3], True), ([1.07], [1.0], True)],
)
def test_a_warm_up_call_stays_where_cold_caches_could_hide_a_change(base, head, needed):
    assert interleave.needs_warm_up([base, head]) == needed

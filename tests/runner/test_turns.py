"""How base and head share the machine, seen from real workers."""

import math

import pytest
from helpers import commit_all, write, write_benchmarks

from bench_ci.cli.options import build_request
from bench_ci.gate.judge import Standards, judge
from bench_ci.runner import turns
from bench_ci.runner.comparing import Comparing
from bench_ci.runner.versions import Versions, check_out
from bench_ci.runner.workbench import Workbench


def compare(folder, benchmarks, rounds=None, exclusive=False):
    """Head's library naps thirty times as long as base's."""
    write_benchmarks(folder / "b.py", benchmarks)
    write(folder / "library.py", "NAP = 0.001")
    commit_all(folder)
    write(folder / "library.py", "NAP = 0.03")
    with Workbench(build_request([str(folder / "b.py")], device="cpu", threads=["1"]), print) as bench:
        comparing = Comparing(bench, check_out(bench, Versions(base="HEAD")), 1.0, 1.0)
        comparing.described["exclusive"] = exclusive
        comparing.run(math.inf, save=lambda: None, exact_rounds=rounds)
    return comparing.results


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


def test_both_sides_fork_from_one_parent_which_each_round_replaces(tmp_path):
    log = tmp_path / "parents"
    benchmarks = f"""
        import library

        @benchmark
        def logged():
            with open({str(log)!r}, "a") as file:
                print(library.NAP, os.getppid(), file=file)
            return Workload(torch.neg, (torch.ones(3),))
    """
    compare(tmp_path / "r", benchmarks, rounds=2)
    lines = [line.split() for line in log.read_text().splitlines()]
    base, head = ({parent for nap, parent in lines if nap == side} for side in ("0.001", "0.03"))
    assert base == head
    assert len(head) == 2


def test_work_between_calls_keeps_its_long_slices(tmp_path, monkeypatch):
    for limit in ("HARMLESS_COLD", "ALIKE_COLD"):
        monkeypatch.setattr(turns, limit, math.inf)
    benchmarks = """
        import subprocess, threading, library

        @benchmark(params={"beside": ["nothing", "thread", "process"]})
        def call(beside):
            on_head = library.NAP > 0.01
            if on_head and beside == "thread":
                threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
            if on_head and beside == "process":
                subprocess.Popen(["sleep", "99"])
            return Workload(torch.neg, (torch.ones(3),))
    """
    rounds = {one.case.settings["beside"]: one.pairing.rounds for one in compare(tmp_path, benchmarks, rounds=2).cases}
    long_pairs = {beside: [len(one.base.long) for one in played] for beside, played in rounds.items()}
    assert long_pairs["thread"] == long_pairs["process"] == [turns.LONG_PAIRS] * 2
    # The first round has lead-in calls, which no slice times. Then the short slices stand in.
    first, second = rounds["nothing"]
    assert len(first.base.long) == turns.LONG_PAIRS < len(second.base.long)
    assert second.base.long == second.base.short[: len(second.base.long)]


@pytest.mark.parametrize(
    ("base", "head", "needed"),
    [([], [], True), ([1.0, 1.03, 3.0], [1.04], False), ([1.3], [1.3], True), ([1.07], [1.0], True)],
)
def test_a_lead_in_stays_where_cold_caches_could_hide_a_change(base, head, needed):
    assert turns.needs_lead_in([base, head]) == needed

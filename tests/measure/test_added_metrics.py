"""Real comparisons of the user's own metrics, percentiles and thresholds. What is planted is far beyond any noise."""

import json
import math
from dataclasses import replace

import pytest
from helpers import bench_ci, commit_all, write, write_benchmarks

from bench_ci.cli.options import build_request
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.versions import Versions, check_out

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("added")]
FLAGS = ("--device", "cpu", "--threads", "1", "--threshold", "100%", "--out", "../out", "--json")
LIBRARY = """
    import itertools, random, time
    ACCEPTED, NAP, STATS, BROKEN = {accepted}, {nap}, {stats}, {broken}
    calls = itertools.count(1)
    def nap(): time.sleep(NAP)
    def serve(): time.sleep(0.0002 + {tail} * (next(calls) % 20 == 0))
    def drawn(): return [random.random() for _ in range({draws})][-1]
"""
BENCHMARKS = """
    import library
    from bench_ci import Metric

    def reporting(metrics): return Workload(torch.neg, (torch.ones(3),), metrics=metrics)

    @benchmark(threshold="10%")
    def fewer(): return reporting(lambda out: {{"accepted": Metric(library.ACCEPTED - out[0], "tokens", "higher")}})

    @benchmark(accuracy=False, compare_outputs=False, threshold={{"latency": "9000%"}})
    def noisy(): return Workload(library.drawn, metrics=lambda out: {{"drawn": Metric(out, better="lower")}})

    @benchmark
    def vanished(): return reporting(lambda out: {{name: Metric(1, "ms") for name in library.STATS}})

    @benchmark
    def broken(): return reporting(lambda out: {{"m": Metric(float(library.BROKEN), "s")}})

    @benchmark(threshold={brought})
    def edited(): return Workload(torch.neg, (torch.ones(3),), metrics=lambda out: {edited})

    @benchmark(threshold="{threshold}")
    def raised(): return Workload(library.nap)

    @benchmark(threshold={{"latency": "9000%"}})
    def loose(): return Workload(library.nap)

    @benchmark
    def in_matrix(): return Workload(library.nap)

    @benchmark(percentiles={percentiles}, threshold={{"latency": "9000%", "latency_p99": "100%"}})
    def tail(): return Workload(library.serve)
"""
MATRIX = "benchmarks: [{{what: b.py, overrides: [{{match: {{benchmark: in_matrix}}, threshold: {}}}]}}]"


def metrics(**directions):
    return "{" + ", ".join(f"'{name}': Metric({given})" for name, given in directions.items()) + "}"


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("added") / "r"
    write(folder / "library.py", LIBRARY.format(accepted=7, nap=0.0005, stats=["a", "b"], broken=1, tail=0, draws=1))
    edited = metrics(dropped="1, 's'", turned="1, '', 'lower'", unit="1, 'x', 'lower'", scaled="1000, 'ms'")
    write_benchmarks(folder / "b.py", BENCHMARKS.format(edited=edited, threshold="100%", percentiles=[99], brought={}))
    write(folder / "m.yaml", MATRIX.format("200%"))
    commit_all(folder)
    head = LIBRARY.format(accepted=3, nap=0.01, stats=["a", "c"], broken="'nan'", tail=0.02, draws=2)
    write(folder / "library.py", head)
    edited = metrics(turned="1, '', 'higher'", unit="1, 'tokens', 'lower'", scaled="1, 's'", fresh="1, 's'")
    source = BENCHMARKS.format(edited=edited, threshold="9000%", percentiles=[], brought={"fresh": "500%"})
    write_benchmarks(folder / "b.py", source)
    write(folder / "m.yaml", MATRIX.format("9000%"))
    done = bench_ci("compare", "m.yaml", "--base=HEAD", *FLAGS, cwd=folder, hurried=True)
    done.folder = folder
    return done


@pytest.mark.parametrize(
    ("name", "metric", "verdict", "said"),
    [
        ("fewer", "accepted", "regressed", "threshold of 10%"),
        ("vanished", "a", "pass", ""),
        ("vanished", "b", "incomparable", "no longer reported"),
        ("vanished", "c", "new", "base does not report it"),
        ("broken", "latency", "error", "the metric 'm' is NaN"),
        ("edited", "dropped", "incomparable", "no longer reported"),
        ("edited", "turned", "incomparable", "was better when lower"),
        ("edited", "unit", "incomparable", "is now in 'tokens'"),
        ("edited", "scaled", "pass", ""),
        ("edited", "fresh", "pass", ""),
        ("raised", "latency", "regressed", "threshold of 100%"),
        ("in_matrix", "latency", "regressed", "threshold of 200%"),
        ("loose", "latency", "pass", ""),
        ("tail", "latency", "pass", ""),
        ("tail", "latency_p99", "regressed", "threshold of 100%"),
    ],
)
def test_verdict(done, name, metric, verdict, said):
    row = done.row(benchmark=name, metric=metric)
    assert (row["verdict"], said in row["reason"]) == (verdict, True), row


def test_a_row_has_both_values_and_a_percentile_its_own_interval(done):
    row, tail = done.row(metric="accepted"), done.row(metric="latency_p99")
    assert (row["value"], row["baseline"], row["change"], row["unit"]) == (4, 8, -0.5, "tokens")
    assert 1 < tail["low"] < tail["change"] < tail["high"]


def test_other_random_numbers_are_noise_and_no_change(done):
    assert done.row(metric="drawn")["verdict"] == "pass"
    (file,) = done.folder.parent.glob("out/results-*.json")
    (case,) = (one for one in json.loads(file.read_text())["cases"] if one["case"]["benchmark"] == "noisy")
    rounds = case["measurements"][-1]["rounds"]
    assert len(set(rounds)) == len(rounds) >= 4


def test_what_head_loosens_is_said(done):
    assert sorted(note.partition("base: ")[2] for note in done.json["notes"] if "loosens the gate" in note) == [
        "in_matrix raises its threshold from 200% to 9000%.",
        "raised raises its threshold from 100% to 9000%.",
        "tail no longer asks for latency_p99.",
    ]


def test_the_kept_results_give_the_same_verdicts(done):
    again = bench_ci("gate", "../out", "--json", cwd=done.folder)
    assert [(row["metric"], row["verdict"]) for row in again.rows()] == [
        (row["metric"], row["verdict"]) for row in done.rows()
    ]


def test_bisect_finds_where_a_metric_fell_beyond_its_own_threshold(tmp_path):
    folder, commits = tmp_path / "r", []
    for step, accepted in enumerate((10, 10, 10, 8, 8)):
        write(folder / "library.py", f"ACCEPTED = {accepted}\nSTEP = {step}")
        commits.append(commit_all(folder))
    source = """
        import library
        from bench_ci import Metric

        @benchmark(threshold={"accepted": "10%"})
        def case(): return Workload(int, metrics=lambda out: {"accepted": Metric(library.ACCEPTED, better="higher")})
    """
    write_benchmarks(folder / "b.py", source)
    found = bench_ci("bisect", "b.py", "--good", commits[0], *FLAGS, cwd=folder, hurried=True)
    assert found.row(metric="accepted")["commit"] == commits[3]


def test_in_a_pull_request_each_shard_lists_a_raised_threshold_as_a_policy_change(tmp_path):
    source = "@benchmark(params={{'n': [1, 2]}}, {})\ndef case(n): return Workload(int)"
    file = write_benchmarks(tmp_path / "b.py", source.format("threshold='1%'"))
    commit_all(tmp_path)
    write_benchmarks(file, source.format(""))
    request = replace(build_request([str(file)], device="cpu", threads=["1"]), review=True, shard=(2, 2))
    with RunContext(request, print) as context:
        comparing = Comparing(context, check_out(context, Versions(base="HEAD")), 0.03, 0.3)
        comparing.run(math.inf, save=lambda: None, exact_rounds=1)
    assert [(one.subject, one.change) for one in comparing.results.loosened] == [
        ("case", "raises its threshold from 1% to 3%")
    ]
    assert comparing.results.cases[0].threshold("latency", 0.03) == 0.01

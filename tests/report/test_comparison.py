"""The short report of a comparison, in the terminal and in Markdown."""

import gzip
import io
import re
import shlex
import sys

import pytest
from helpers import bench_ci
from made_up import record, results

from bench_ci.cli.options import parse_request
from bench_ci.gate.accept_flag import accept
from bench_ci.github.comment import COMMENT_BYTES
from bench_ci.model.command import Command
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results import Batches, Comparison, Outcome, PairedRound, Pairing, Revision
from bench_ci.model.results_file import write_results
from bench_ci.model.verdict import HEAD_SKIPS, Report, Row
from bench_ci.report.markdown import render
from bench_ci.report.terminal import print_report
from bench_ci.report.traces import with_trace_paths

RERUN = Command("compare", ("benchmarks",)).plus(pytest_args=f"-k '{' or '.join(['a_test'] * 50)}'", base="abc")
TRACES = ["traces/slow-base.trace.json.gz", "traces/slow-head.trace.json.gz"]


def row(case, verdict="pass", rerun=RERUN, **fields):
    numbers = (1e-3, "s", 0.01, 0.0, 0.02) if verdict not in ("missing", "error") else ()
    return Row(case, case, "cpu", "latency", verdict, *numbers, rerun=rerun.plus(case=case), **fields)


def many(count, verdict="pass", **fields):
    return [row(f"benchmarks/test_ops.py::test_{verdict}[{n}-{'x' * 40}]", verdict, **fields) for n in range(count)]


def in_terminal(report, **options):
    print_report(report, stream := io.StringIO(), **options)
    return stream.getvalue()


def in_comment(report):
    """As far as it is not folded."""
    return render(GateResult(report=report), COMMENT_BYTES, artifacts="https://host/run").partition("<details>")[0]


@pytest.fixture(params=[in_terminal, in_comment])
def tell(request):
    return lambda *rows: request.param(Report(list(rows), compared=True))


def chosen(text, rows):
    """What each command in the text runs."""
    requests = (
        parse_request(shlex.split(words))
        for words in re.findall(r"bench-ci compare (.*)", text.replace(" --base abc", ""))
    )
    return [[one.case for one in rows if request.chooses(one.case)] for request in requests]


def test_what_changed_comes_first_and_the_rest_is_one_line(tell):
    changed = [row(f"the_{verdict}", verdict) for verdict in ("new", "improved", "inconclusive", "regressed")]
    text = tell(*many(28, same_work=True), *map(row, ("first", "second", "third")), *changed)
    order = [
        *(one.case for one in changed[::-1]),
        "second",
        "28 cases do the same work; 3 do other work and are no slower.",
    ]
    assert sorted(order, key=text.index) == order and "test_pass" not in text


def test_results_without_profiles_claim_nothing_about_work(tell):
    text = tell(row("a"), row("b", "skipped", reason="needs a GPU"))
    assert "1 case is no slower; 1 is skipped." in text and "work" not in text and "GPU" not in text


def test_an_accepted_slowdown_is_not_called_no_slower():
    accept(report := Report([row("a", same_work=True), row("slow", "regressed")], compared=True), ["slow"])
    assert "no slower" not in in_terminal(report) + in_comment(report) and "accepted, though" in in_terminal(report)


def test_every_case_can_still_be_seen():
    report = Report(many(300, same_work=True), compared=True)
    assert in_terminal(report, all_cases=True).count("pass, same work") == 300
    assert render(GateResult(report=report), COMMENT_BYTES).count("| same work |") == 300


def test_work_keeps_its_start_and_a_log_its_end():
    work, log = ([f"{kind} {n}." for n in range(20)] for kind in ("work", "log"))
    text = in_comment(Report([row("a", "regressed", details=work), row("b", "error", details=log)], compared=True))
    assert "work 0." in text and "work 9." in text and "work 19." not in text
    assert "log 19." in text and "log 0." not in text


def test_what_many_cases_share_is_said_once(tell):
    slow = many(4, "regressed", details=["`check` 1 → 200 calls", "from lib.py:8"])
    text = tell(*slow, *many(6, "missing", reason="was never timed"))
    assert (text.count("200 calls"), text.count("was never timed")) == (1, 1)


def test_one_short_command_reruns_the_undecided_and_another_the_failing(tell):
    undecided = [*many(26, "inconclusive"), *many(3, "missing", reason="was never timed")]
    failing = [*many(2, "regressed"), row("gone", "missing", reason=f"{HEAD_SKIPS}: no reason")]
    unsure_too = row(failing[0].case, "inconclusive")
    text = tell(*failing, unsure_too, *undecided, *(fine := many(3)))
    assert chosen(text, [*failing, *undecided, *fine]) == [[one.case for one in some] for some in (failing, undecided)]
    assert max(map(len, re.findall("bench-ci compare .*", text))) < 280


def test_each_runner_has_its_own_command(tell):
    rows = [row(case, "inconclusive", RERUN.plus(runner=runner)) for runner, case in ("xa", "yb", "xc")]
    assert chosen(tell(*rows), rows) == [["a", "c"], ["b"]]


def test_a_command_too_long_for_a_comment_is_left_out_whole():
    text = in_comment(Report(many(5000, "inconclusive"), compared=True))
    assert "--case" not in text and "The gate's log has them." in text


@pytest.mark.parametrize("show", [in_terminal, in_comment, lambda report: in_terminal(report, all_cases=True)])
def test_the_work_of_reporting_is_linear_in_cases(show):
    def calls(count):
        rows = [one for verdict in ("pass", "inconclusive", "regressed", "new") for one in many(count, verdict)]
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            show(Report(rows, compared=True))
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(400) < 4.4 * calls(100)


def test_the_comment_links_traces_whose_names_stay_text():
    text = in_comment(Report([row("slow", "regressed", traces=[TRACES[0], "[a](http://b)"])], compared=True))
    assert "[the run's artifacts](https://host/run)" in text and f"- `slow`: `{TRACES[0]}`, `[a](http://b)`" in text


@pytest.fixture
def folder(tmp_path):
    """A comparison's results, with traces beside them."""
    one = PairedRound(base=Batches(short=[1e-3], long=[1e-3] * 9), head=Batches(short=[1e-3], long=[1e-3] * 9))
    pairing = Pairing(base=Outcome(measurements=record().measurements), rounds=[one] * 8)
    rule = Comparison(base=Revision(), threshold=0.03, compile_threshold=0.3)
    write_results(results(record(fields={"pairing": pairing}), comparison=rule), tmp_path / "out/results-1.json")
    (tmp_path / "out/traces").mkdir()
    for name in TRACES:
        (tmp_path / "out" / name).write_bytes(gzip.compress(b'{"traceEvents": [{"name": "cut short'))
    return tmp_path / "out"


@pytest.mark.parametrize("place", ["..", ".", "results-1.json"])
def test_the_terminal_says_where_traces_are(folder, place):
    report = Report([row("slow", "regressed", traces=TRACES)], compared=True)
    text = in_terminal(with_trace_paths(report, [(folder / place).resolve()]))
    assert re.findall(r"perfetto.dev: (.*)", text) == [str(folder / name) for name in TRACES]


def test_readers_of_results_pass_over_traces(folder, tmp_path):
    short, whole = (bench_ci("gate", folder, *flags, cwd=tmp_path) for flags in ([], ["--all-cases"]))
    assert (short.code, short.err) == (0, "") and "gemv" not in short.out and "gemv" in whole.out
    uploaded = bench_ci("upload", folder, "--store", tmp_path / "store", cwd=tmp_path)
    assert uploaded.code == 0 and "warning" not in uploaded.err

"""The user's own metrics and thresholds against targets, baselines, histories and a pull request's label."""

import statistics

import pytest
from helpers import bench_ci, write
from made_up import record, results
from made_up_nights import changes, night, noisy

from bench_ci.formats.reading import read_path
from bench_ci.gate.judge import Standards, judge
from bench_ci.gate.policy.targets import changes_to_targets
from bench_ci.github.accept_label import Approval, accept, seen_findings
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results import Job, Measurement
from bench_ci.model.results_file import write_results
from bench_ci.model.thresholds import threshold_of
from bench_ci.model.verdict import Report, Row
from bench_ci.plan.jobs import read_matrix
from bench_ci.plan.matrix import Options
from bench_ci.targets.reading import read_targets
from bench_ci.util.errors import InputError


def own(*rounds, unit="tokens", better="higher", thresholds=None, **metrics):
    found = record(fields={"thresholds": thresholds or {}}, **metrics)
    if rounds:
        value = statistics.median(rounds)
        found.measurements.append(Measurement(metric="m", value=value, unit=unit, better=better, rounds=rounds))
    return found


def verdict(report, metric="m"):
    (row,) = (row for row in report.rows if row.metric == metric)
    return row.verdict


def targets(folder, *lines, name="t.yaml"):
    return read_targets(write(folder / name, f"device: {{kind: cpu}}\ntargets: [{', '.join(lines)}]"))


@pytest.mark.parametrize(
    ("target", "found", "expected"),
    [
        ("value: 10", own(9.6), "pass"),
        ("value: 10", own(9), "regressed"),
        ("value: 10", own(9, thresholds={"default": 0.2}), "pass"),
        ("value: 10", own(9.8, thresholds={"m": 0.01}), "regressed"),
        ("value: 10, tolerance: 5%", own(9, thresholds={"default": 0.2}), "regressed"),
        ("value: -10", own(-10), "pass"),
        ("value: -10", own(-11), "regressed"),
        ("value: -10", own(-5), "improved"),
        ("value: 0", own(0, better="lower"), "pass"),
        ("value: 0", own(1, better="lower"), "regressed"),
        ("value: 10", own(5, 15, 8, 12, 7), "inconclusive"),
        ("value: 100", own(99, 99, unit="count"), "regressed"),
        ("value: 100", own(98, 99, unit="count"), "pass"),
        ("value: 5, unit: ms", own(0.005, unit="s", better="lower"), "pass"),
        ("value: 5, unit: ms", own(5), "incomparable"),
        ("value: 10, better: higher", own(5, better="lower"), "incomparable"),
        ("value: 10", own(), "missing"),
    ],
)
def test_against_a_target(tmp_path, target, found, expected):
    files = targets(tmp_path, f"{{benchmark: gemv, metric: m, {target}}}")
    assert verdict(judge([results(found)], Standards(files))) == expected


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (own(10), "pass"),
        (own(8), "regressed"),
        (own(8, thresholds={"default": 0.3}), "pass"),
        (own(9.5, thresholds={"m": 0.01}), "regressed"),
        (own(8, better="lower"), "incomparable"),
        (own(10, unit="words"), "incomparable"),
        (own(), "incomparable"),
    ],
)
def test_against_a_baseline(found, expected):
    assert verdict(judge([results(found)], Standards(baseline=[results(own(10))]))) == expected


@pytest.mark.parametrize(
    ("latency", "threshold", "event", "expected"),
    [(1.2, 0.3, "push", "pass"), (1.2, 0.3, "pull_request", "regressed"), (1.08, 0.05, "push", "pass")],
)
def test_a_time_against_a_baseline(latency, threshold, event, expected):
    found = results(own(latency=latency, thresholds={"default": threshold}), job=Job(event=event))
    assert verdict(judge([found], Standards(baseline=[results(own(latency=1))])), "latency") == expected


@pytest.mark.parametrize("value", [7.5, 0, -7.5])
def test_a_written_target_is_met_and_keeps_the_direction_and_the_threshold(tmp_path, value):
    write_results(results(own(value, value, thresholds={"latency": 0.4})), tmp_path / "r.json")
    assert bench_ci("targets", "update", "r.json", "--targets", "t", cwd=tmp_path).code == 0
    (file,) = read_targets(tmp_path / "t")
    written = [(one.metric, one.tolerance, one.better) for one in file.document.targets]
    assert written == [("latency", 0.4, None), ("m", 0.05, "higher")]
    assert bench_ci("gate", "r.json", "--targets", "t", "--json", cwd=tmp_path).row(metric="m")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("head", "loosened"),
    [("-9, better: higher", False), ("-11, better: higher", True), ("-10, better: lower", True), ("-10", True)],
)
def test_a_pull_request_may_only_tighten_such_a_target(tmp_path, head, loosened):
    base, head = (
        targets(tmp_path, f"{{benchmark: gemv, metric: m, value: {text}}}") for text in ("-10, better: higher", head)
    )
    assert bool(changes_to_targets(base, head)) == loosened


@pytest.mark.parametrize(
    ("thresholds", "moved"),
    [({}, {"latency", "m"}), ({"default": 0.2}, set()), ({"latency": 0.2}, {"m"}), ({"m": 0.2}, {"latency"})],
)
def test_a_history_goes_by_the_newest_run_s_thresholds(thresholds, moved):
    nights = [
        night(at, own(-10 - (at >= 30), latency=value, thresholds=thresholds if at == 59 else {}))
        for at, value in enumerate(noisy(at30=0.1))
    ]
    found = changes(nights)
    assert {one.metric for one in found} == moved and all(one.verdict == "regressed" for one in found)


@pytest.mark.parametrize(("value", "unit"), [(0, "s"), (-2, "B"), (3, "tokens"), (3, "s")])
@pytest.mark.parametrize("name", ["csv", "pytorch-v3", "gpt-fast"])
def test_an_export_reads_back_the_same(tmp_path, name, value, unit):
    file = write(tmp_path / f"e.{'json' if 'v3' in name else 'csv'}", "")
    write_results(results(own(value, unit=unit)), tmp_path / "r.json")
    assert bench_ci("export", "r.json", "--format", name, "--out", file, cwd=tmp_path).code == 0
    ((case,),) = (one.cases for one in read_path(file))
    read = [(one.value, one.unit, one.better) for one in case.measurements[1:]]
    assert (case.status, read) == ("ok", [] if name == "gpt-fast" else [(value, unit, "higher")])


def test_accepting_a_fall_does_not_cover_a_further_one():
    def result(value):
        row = Row("a", "a", "cpu", "m", "regressed", value, "tokens", value / 10 - 1, baseline=10)
        return GateResult(report=Report([row]))

    seen = seen_findings(result(8), [], None, now=0)
    assert [accept(result(value), seen, Approval("a", 1)).verdict for value in (9, 8, 2)] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("metric", "least", "expected"),
    [
        ("latency", 0, 0.2),
        ("token_per_sec", 0, 0.2),
        ("latency_p99", 0.1, 0.2),
        ("peak_memory", 0, 0.05),
        ("first_call", 0.2, 0.2),
        ("compilation_time", 0.3, 0.1),
    ],
)
def test_which_threshold_applies(metric, least, expected):
    assert threshold_of(metric, {"default": 0.05, "latency": 0.2, "compilation_time": 0.1}, 0.03, least) == expected


def test_an_override_changes_the_metrics_that_it_names_or_else_all():
    entry = Options(threshold={"latency": "5%", "m": "6%"})
    assert entry.under(Options(threshold={"m": "7%"})).threshold == {"latency": 0.05, "m": 0.07}
    assert entry.under(Options(threshold="9%")).threshold == {"default": 0.09}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("threshold: 0.1", "like 5%"),
        ("threshold: {graph_breaks: 5%}", "takes no threshold"),
        ("percentiles: [9]", "50"),
    ],
)
def test_a_matrix_names_a_bad_value(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read_matrix(write(tmp_path / "m.yaml", f"benchmarks: [{{what: micro, {text}}}]"))

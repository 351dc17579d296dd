"""Counts of work, from made-up results to verdicts, targets and exports."""

import io

import pytest
from helpers import bench_ci, write
from made_up import record, results
from made_up_nights import night, write_csv

from bench_ci.gate.judge import Standards, doubts, judge
from bench_ci.gate.policy.targets import changes_to_targets
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results_file import write_results
from bench_ci.report.junit import junit_xml
from bench_ci.report.markdown import render
from bench_ci.report.terminal import print_report
from bench_ci.targets.reading import read_targets

COUNTS = {"python_calls": 120, "operator_calls": 7, "allocated_bytes": 4_194_305}
MORE = {name: 2 * value for name, value in COUNTS.items()}
LATENCY = "metric: latency, value: 1, unit: ms"


@pytest.fixture
def targets(tmp_path):
    def written(*fields):
        listed = ", ".join(f"{{benchmark: gemv, {one}}}" for one in fields)
        return read_targets(write(tmp_path / "t.yaml", f"device: {{name: Xeon 1}}\ntargets: [{listed}]"))

    return written


def for_people(report):
    terminal = io.StringIO()
    print_report(report, terminal)
    return terminal.getvalue(), render(GateResult(report=report), 60_000), junit_xml(report, strict=True)


@pytest.mark.parametrize("latency", [1e-3, 2e-3])
@pytest.mark.parametrize("against", ["nothing", "target", "baseline", "baseline without counts"])
def test_counts_without_targets_change_nothing_but_the_json(targets, against, latency):
    def report(old, new):
        standards = Standards(targets(LATENCY) if against == "target" else [])
        if against.startswith("baseline"):
            standards.baseline = [results(record(**old if against == "baseline" else {}))]
        return judge([results(record(latency=latency, **new))], standards)

    counted = report(COUNTS, MORE)
    assert for_people(counted) == for_people(report({}, {})) == for_people(report(COUNTS, {}))
    rows = counted.as_json()["rows"][1:]
    assert {row["metric"]: (row["verdict"], row["value"]) for row in rows} == {n: ("new", v) for n, v in MORE.items()}
    assert {row["change"] for row in rows} == {1.0 if against == "baseline" else None}


def test_a_new_definition_makes_no_count_incomparable():
    baseline = results(record(fields={"definition": "earlier"}, **COUNTS))
    rows = judge([results(record(**MORE))], Standards(baseline=[baseline])).as_json()["rows"]
    assert [(row["verdict"], row["baseline"]) for row in rows[1:]] == [("new", None)] * 3


def test_counts_alone_are_no_measurement():
    untimed = record(**COUNTS)
    del untimed.measurements[0]
    report = judge([results(untimed)], Standards())
    assert (report.measured, report.verdict) == (False, "fail")


def test_counts_take_no_share_of_the_false_alarm_rate(targets):
    # At the edge of what one judgement's share can tell from noise.
    rounds = [1.03e-3, 1.13e-3, 1.14e-3, 1.15e-3, 1.22e-3]
    standards = Standards(targets(f"{LATENCY}, tolerance: 10%"))
    verdicts = [judge([results(record(latency=rounds, **some))], standards).verdict for some in ({}, COUNTS)]
    assert verdicts == ["fail", "fail"]


@pytest.mark.parametrize("metric", COUNTS)
@pytest.mark.parametrize(("step", "verdict"), [(1, "regressed"), (0, "pass"), (-1, "improved")])
def test_a_target_is_exact_whatever_the_machine_and_the_baseline(targets, metric, step, verdict):
    standards = Standards(targets(f"metric: {metric}, value: {COUNTS[metric]}"))
    standards.targets[0].document.probes["interpreter"] = 100.0
    standards.baseline = [results(record(**{metric: 1}))]
    found = results(record(fields={"probes": {"interpreter": [1.0]}}, **{metric: COUNTS[metric] + step}))
    report = judge([found], standards)
    (row,) = (row for row in report.as_json()["rows"] if row["metric"] == metric)
    assert row["verdict"] == verdict and (" by 1" in row["reason"]) == (step == 1)
    assert not doubts(found, standards)


@pytest.mark.parametrize(("value", "verdict"), [(1100, "pass"), (1101, "regressed")])
def test_a_target_may_give_room(targets, value, verdict):
    standards = Standards(targets("metric: allocated_bytes, value: 1, unit: kB, tolerance: 10%"))
    report = judge([results(record(allocated_bytes=value))], standards)
    assert report.rows[1].verdict == verdict
    assert "has no targets" in report.notes[0], "its speed is still held against nothing"


def test_a_target_without_its_count_is_missing(targets):
    report = judge([results(record())], Standards(targets("metric: python_calls, value: 120")))
    assert [(row.metric, row.verdict) for row in report.rows] == [("latency", "new"), ("python_calls", "missing")]


@pytest.mark.parametrize(("target", "code"), [(None, 0), (120, 1), (240, 0)])
def test_only_a_target_counts_against_a_past(tmp_path, targets, target, code):
    for number in range(13):
        made = night(number, record(**MORE if number >= 10 else COUNTS))
        write_results(made, tmp_path / ("new" if number == 12 else "past") / f"{number}.json")
    targets(f"metric: python_calls, value: {target}" if target else LATENCY)
    done = bench_ci("gate", "new", "--baseline", "past", "--targets", "t.yaml", "--strict", "--json", cwd=tmp_path)
    assert (done.code, done.row(metric="allocated_bytes")["verdict"]) == (code, "new")


def update(folder, *flags, **counts):
    write_results(results(record(**counts)), folder / "runs" / f"{len(list(folder.glob('runs/*')))}.json")
    done = bench_ci("targets", "update", "runs", "--targets", "t.yaml", *flags, cwd=folder)
    assert done.code == 0, done.err
    (file,) = read_targets(folder / "t.yaml")
    return {one.metric: (one.value, one.tolerance) for one in file.document.targets if one.metric != "latency"}


def test_a_count_gets_a_target_only_when_asked_and_then_an_exact_one(tmp_path):
    assert update(tmp_path, **MORE) == {}
    assert update(tmp_path, "--metric", "allocated_bytes", **COUNTS) == {"allocated_bytes": (4_194_305, 0)}
    assert bench_ci("gate", "runs", "--targets", "t.yaml", cwd=tmp_path).code == 0
    assert update(tmp_path, allocated_bytes=4_194_304) == {"allocated_bytes": (4_194_304, 0)}


def test_a_written_target_is_kept_up_to_date_with_its_room(tmp_path, targets):
    targets("metric: python_calls, value: 200, tolerance: 10%")
    assert update(tmp_path, **COUNTS) == {"python_calls": (120, 0.1)}
    assert update(tmp_path, **MORE) == {"python_calls": (120, 0.1)}
    assert update(tmp_path, "--loosen", **MORE) == {"python_calls": (240, 0.1)}


@pytest.mark.parametrize(
    ("metric", "old", "new", "looser"),
    [
        ("python_calls", "120", "119, tolerance: 0%", False),
        ("python_calls", "120", "121", True),
        ("python_calls", "120", "120, tolerance: 1%", True),
        ("python_calls", "120", "1, unit: s", True),
        ("allocated_bytes", "4, unit: MB", "3999999, unit: B", False),
        ("allocated_bytes", "4, unit: MB", "4, unit: MB, tolerance: 5%", True),
    ],
)
def test_only_a_looser_target_is_a_policy_change(targets, metric, old, new, looser):
    base, head = (targets(f"metric: {metric}, value: {value}") for value in (old, new))
    assert bool(changes_to_targets(base, head)) == looser


@pytest.mark.parametrize(("layout", "kept"), [("csv", 3), ("pytorch-v3", 3), ("gpt-fast", 0)])
def test_exported_counts_fail_nothing_when_they_are_read_back(tmp_path, layout, kept):
    for name, counts in {"old": COUNTS, "new": MORE}.items():
        write_results(results(record(**counts)), tmp_path / f"{name}.json")
        assert bench_ci("export", f"{name}.json", "--format", layout, "--out", name, cwd=tmp_path).code == 0
    done = bench_ci("gate", "new", "--baseline", "old", "--json", cwd=tmp_path)
    assert (done.code, len(done.rows(verdict="new", change=1.0))) == (0, kept)


def test_another_tool_s_metric_of_the_same_name_is_judged_like_any_other(tmp_path):
    for name, value in {"old": 1000, "near": 1040, "far": 1200}.items():
        write_csv(tmp_path / f"{name}.csv", {"gemv": [value]}, "allocated_bytes", "B")
    codes = [bench_ci("gate", f"{name}.csv", "--baseline", "old.csv", cwd=tmp_path).code for name in ("near", "far")]
    assert codes == [0, 1]
    assert bench_ci("targets", "update", "old.csv", "--targets", "t.yaml", cwd=tmp_path).code == 0
    (target,) = read_targets(tmp_path / "t.yaml")[0].document.targets
    assert (target.value, target.unit, target.tolerance) == (1, "kB", 0.1)
    history = write_csv(tmp_path / "h.csv", {"gemv": [1000] * 10 + [1200] * 3}, "allocated_bytes", "B")
    assert bench_ci("history", history).code == 1

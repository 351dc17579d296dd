"""Opens what each released version wrote. When one of these fails, change the reader and never the files."""

import csv
import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pyarrow.dataset
import pytest
from helpers import bench_ci, write
from kept.write import BENCHMARKS, KERNELS

from bench_ci import __version__
from bench_ci.github import comment
from bench_ci.github.alerts import issues
from bench_ci.model.results import CaseResult
from bench_ci.plan.jobs import make_plan

HERE = Path(__file__).parent
FAULTS = {("gemv", "regressed"), ("scale", "wrong"), ("pad", "error")}
VERSIONS = sorted(HERE.glob("[0-9]*"))
since_1_0 = pytest.mark.parametrize("copy", VERSIONS[1:], ids=lambda folder: folder.name, indirect=True)


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name, autouse=True)
def copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


def documents(folder):
    """Read without our own code."""
    return [json.loads(file.read_text()) for file in sorted(Path(folder).rglob("*.json"))]


def latencies(folder):
    return sorted(
        (one["case"]["benchmark"], measured["value"])
        for document in documents(folder)
        for one in document["cases"]
        for measured in one["measurements"]
        if measured["metric"] == "latency"
    )


def queried():
    rows = pyarrow.dataset.dataset("store/parquet", partitioning="hive").to_table().to_pylist()
    return sorted((row["benchmark"], row["value"]) for row in rows if row["metric"] == "latency")


def faults(done):
    assert done.code == 1 and "warning" not in done.err, done.err
    rows = [row for row in done.rows() if row["verdict"] in ("regressed", "wrong", "error", "missing")]
    return {(row["benchmark"], row["verdict"]) for row in rows}


def test_this_version_has_its_set():
    assert (HERE / __version__).is_dir(), "python tests/kept/write.py writes it"


@pytest.mark.parametrize("source", [["results", "--plan", "plan.json"], ["store"]], ids=lambda words: words[0])
def test_the_gate_holds_the_results_against_the_targets(source):
    done = bench_ci("gate", *source, "--json")
    assert faults(done) == FAULTS and done.row(benchmark="on_a_gpu")["verdict"] == "skipped"
    gemv = done.row(benchmark="gemv", metric="latency")
    assert gemv["value"] == dict(latencies("results"))["gemv"] and gemv["change"] > 3


def test_the_comparison_is_judged_again():
    shutil.rmtree("matrices")
    done = bench_ci("gate", "compared", "--json")
    assert faults(done) == FAULTS
    gemv = done.row(benchmark="gemv", metric="latency")
    assert 3 < gemv["low"] < gemv["change"] < gemv["high"]


def test_the_matrix_is_planned_as_it_was():
    write(Path("layers.py"), "")
    before = json.loads(Path("plan.json").read_text())
    assert make_plan(Path("matrices/bench.yaml"), None, []).as_json()["rows"] == before["rows"]


@pytest.mark.parametrize("source", ["store", "export.csv"])
def test_an_export_holds_all_that_it_did(source):
    before = list(csv.DictReader(io.StringIO(Path("export.csv").read_text())))
    now = list(csv.DictReader(io.StringIO(bench_ci("export", source, "--format", "csv").out)))
    assert len(before) > len(latencies("store/runs"))
    assert sorted(tuple(row[name] for name in before[0]) for row in now) == sorted(
        tuple(row.values()) for row in before
    )


def test_a_new_run_has_the_stored_definition():
    write(Path("layers.py"), BENCHMARKS)
    write(Path("kernels.py"), KERNELS.format(repeats=1, factor=2, padded="x"))
    bench_ci("run", "matrices/bench.yaml", "-k", "scale", "--rounds", "1", "--out", "now")
    (now,) = (CaseResult(**one) for one in documents("now")[0]["cases"])
    stored = [CaseResult(**one) for document in documents("results") for one in document["cases"]]
    assert [one.case.id for one in stored if now.is_defined_as(one)] == [now.case.id]


def test_the_history_and_its_dashboard():
    second = documents("results")[0]["revision"]["commit"]
    done = bench_ci("history", "store", "--json")
    assert faults(done) == {("scale", "wrong"), ("pad", "error")}
    assert [alert["commit"] for alert in done.json["alerts"]] == [second]
    assert bench_ci("dashboard", "store", "--out", "site").code == 0
    data = Path("site/bench-ci/data.js").read_text()
    assert all(word in data for word in ("all_reduce", "gemv[width=256,threads=1]", second[:10]))


def test_the_store_knows_its_runs_takes_more_and_rebuilds():
    stored = latencies("store/runs")
    assert queried() == stored
    again = bench_ci("upload", "results", "compared", "--store", "store", "--json")
    assert [one["created"] for one in again.json["objects"]] == [False] * 3

    write(Path("more.csv"), "benchmark,metric,value,unit\nlater,latency,4,s\n")
    for command in (["upload", "more.csv", "--store"], ["rebuild"]):
        assert bench_ci(*command, "store").code == 0
        assert queried() == latencies("store/runs") == sorted([*stored, ("later", 4)])


def test_a_rebuild_changes_no_run_and_no_verdict():
    before = documents("store/runs"), bench_ci("gate", "store", "--json").json
    assert bench_ci("rebuild", "store").code == 0
    assert json.loads(Path("store/bench-ci-store.json").read_text())["version"] == 2
    assert (documents("store/runs"), bench_ci("gate", "store", "--json").json) == before


def test_issues_and_comments_still_remember():
    def listing(name):
        user = {"login": issues.AUTHOR, "type": "Bot"}
        one = {"id": 1, "number": 1, "state": "open", "title": "", "user": user, "body": Path(name).read_text()}
        return SimpleNamespace(items=lambda *_, **__: [one])

    (issue,) = issues.Tracker(listing("issue.txt"), "key").issues
    (state,) = issue.memory.states
    assert (state.series, state.began, state.raised, state.answer.culprit) == ("gemv", 1, 2, "c" * 40)
    remembered = comment.Comment(listing("comment.txt"), 7, "key").memory
    assert remembered.labels_of("a" * 40) == [comment.label_hash("bench/cuda")]


@since_1_0
def test_what_was_confirmed_and_accepted_stays_so():
    second = documents("results")[0]["revision"]["commit"]
    done = bench_ci("history", "confirmed", "--json")
    assert faults(done) == FAULTS
    assert f"bisected to {second[:10]}" in done.row(benchmark="gemv", metric="latency")["reason"]
    shutil.copy("accepted.yaml", "matrices")
    assert faults(bench_ci("history", "confirmed", "--json")) == FAULTS - {("gemv", "regressed")}


@since_1_0
def test_own_metrics_percentiles_and_ranks():
    done = bench_ci("gate", "serving", "--json")
    assert done.code == 0 and done.row(metric="accepted")["value"] == 8
    assert done.row(metric="latency_p99")["value"] > done.row(benchmark="draft", metric="latency")["value"]
    assert "ranks=2" in done.row(benchmark="gather", metric="latency")["case"]

import json
from pathlib import Path

import pytest

from bench_ci.formats.reading import read_path
from bench_ci.formats.registry import WRITERS
from bench_ci.formats.target_files import read_imported_targets

SAMPLES = Path(__file__).parents[3] / "shared" / "data"


def summary(result):
    return {found.metric: (found.value, found.unit, found.better) for found in result.measurements}


def test_pytest_benchmark(read):
    [results] = read(
        {
            "machine_info": {"node": "host", "machine": "AMD64", "cpu": {"brand_raw": "Chip 9"}},
            "commit_info": {"id": "abc", "branch": "main", "dirty": True},
            "datetime": "2024-01-02T03:04:05.678",
            "benchmarks": [{"name": "t", "fullname": "a.py::t", "stats": {"median": 0.5, "mean": 0.9, "data": ["…"]}}],
        }
    )
    assert (results.imported_from, results.device.id) == ("pytest-benchmark", "cpu/x86_64/Chip 9")
    assert results.revision.model_dump() == {"commit": "abc", "branch": "main", "dirty": True}
    assert (results.cases[0].case.id, summary(results.cases[0])) == ("a.py::t", {"latency": (0.5, "s", "lower")})


def google(*entries):
    return {"context": {}, "benchmarks": [{"time_unit": "ms"} | entry for entry in entries]}


def aggregate(name, kind, **fields):
    return {"name": f"{name}_{kind}", "run_name": name, "aggregate_name": kind, **fields}


def test_google_benchmark_prefers_repetitions_to_their_summaries(cases):
    found = cases(
        google(
            {"name": "a", "real_time": 1},
            {"name": "a", "real_time": 3000, "time_unit": "us"},
            aggregate("a", "mean", real_time=50),
            aggregate("b", "mean", real_time=50),
            aggregate("b", "median", real_time=4, bytes_per_second=2e9),
            aggregate("b", "stddev", real_time=0),
            aggregate("c", "BigO", real_coefficient=1),
            {"name": "a_stddev", "real_time": 0},
            {"name": "reduce_mean", "real_time": 7},
        )
    )
    assert list(found) == ["a", "b", "reduce_mean"]
    assert found["a"].measurement("latency").rounds == [0.001, 0.003]
    assert summary(found["b"]) == {"latency": (0.004, "s", "lower"), "memory_bandwidth": (2, "GB/s", "higher")}


def test_google_benchmark_errors_and_skips(cases):
    found = cases(
        google(
            {"name": "a", "real_time": 1, "error_occurred": True, "error_message": "no memory"},
            {"name": "b", "real_time": 0, "skipped": True, "skip_message": "no GPU"},
        )
    )
    assert [(r.status, r.reason, r.measurements) for r in found.values()] == [
        ("error", "no memory", []),
        ("skipped", "no GPU", []),
    ]


def test_a_mistake_in_json_names_its_document_and_key(refusal):
    text = json.dumps(google({"name": "a", "real_time": 1})) + "\n\n" + json.dumps(google({"real_time": 1}))
    assert refusal(text) == "input:3: benchmarks.0.name: Field required"
    benches = [{"name": "a", "unit": "s", "value": value} for value in (1, "fast")]
    assert refusal(benches) == "input:1: item 2: 'fast' is not a number"


@pytest.mark.parametrize(
    ("file", "name", "unit", "expected"),
    [
        ("out.json", "a", "ms", {"latency": (0.005, "s", "lower")}),
        ("out.json", "a", "req/s", {"throughput": (5, "req/s", "higher")}),
        ("out.json", "a", "Megabytes", {"memory": (5e6, "B", "lower")}),
        ("customBiggerIsBetter.json", "a", "Megabytes", {"value": (5e6, "B", "higher")}),
        ("out.json", "load (smaller is better)", "%", {"value": (5, "%", "lower")}),
    ],
)
def test_custom_json(cases, file, name, unit, expected):
    assert summary(cases([{"name": name, "unit": unit, "value": 5}], file)[name]) == expected


def test_custom_json_without_a_direction_is_refused(refusal):
    assert "BiggerIsBetter" in refusal([{"name": "a", "unit": "points", "value": 5}])


def test_data_js_is_a_history(read):
    def entry(commit, tool, unit, name="a"):
        benches = [{"name": name, "unit": unit, "value": 5}]
        return {"commit": {"id": commit}, "date": 1700000000000, "tool": tool, "benches": benches}

    entries = {
        "Rust": [entry("c1", "cargo", "ns/iter"), entry("c2", "cargo", "ns/iter")],
        "Score": [entry("c1", "customBiggerIsBetter", "points"), entry("c3", "go", "gcs/op", "b")],
    }
    first, second, third = read(f"window.BENCHMARK_DATA = {json.dumps({'lastUpdate': 1, 'entries': entries})};\n")
    assert (first.revision.commit, second.revision.commit, first.timestamp.year) == ("c1", "c2", 2023)
    assert {result.case.id: summary(result) for result in first.cases + third.cases} == {
        "a[suite=Rust]": {"latency": (5e-9, "s", "lower")},
        "a[suite=Score]": {"value": (5, "points", "higher")},
        "b": {"value": (5, "gcs/op", "lower")},
    }


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the samples of other tools' files are not part of the project")
@pytest.mark.parametrize("name", ["csv", "pytorch-v3"])
def test_real_samples_survive_an_export(read, name):
    def content(found):
        return [(r.device.id, c.case.id, c.status, c.accuracy, summary(c)) for r in found for c in r.cases]

    known = (
        "dynamo",
        "github-action-benchmark",
        "google-benchmark",
        "gpt-fast",
        "liger",
        "pytest-benchmark",
        "pytorch-v3",
        "xla",
    )
    everything = (path for folder in known for path in (SAMPLES / "formats" / folder).rglob("*"))
    files = [path for path in everything if path.suffix in (".csv", ".json", ".jsonl")]
    assert files
    for path in files:
        if path.name.startswith("expected"):
            assert read_imported_targets(path)[0].document.targets
        elif path.name != "mock.json":
            found = read_path(path)
            assert content(read(WRITERS[name](found))) == content(found), path

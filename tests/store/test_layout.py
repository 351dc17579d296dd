"""Stores outlive releases, so these names may never change within a layout version."""

from pathlib import Path

from store.samples import keys, run

from bench_ci.model.results import Job, Shard
from bench_ci.store.layout import MARKER, entry_for
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload


def test_the_names_of_version_1():
    job = Job(repository="org/repo", run="7", name="bench", attempt=2)
    in_ci = run(id="x", commit="abcdef0", job=job, shard=Shard(fingerprint="f"))
    proposed = run(id="x", commit="", job=Job(pull_request=12), finished=False)
    assert [entry_for(results, b"content").key for results in (in_ci, proposed)] == [
        "runs/abcdef0/9cede2dd2633/a2-03bd2b2563f5-cd65ea2c2ad9-done-ed7002b439e9ac845f22357d822bac14.json",
        "proposed/pr-12/no-commit/cd65ea2c2ad9/a1-03bd2b2563f5-cd65ea2c2ad9-part1-ed7002b439e9ac845f22357d822bac14.json",
    ]


def test_the_parquet_folders_of_version_1(folder):
    upload([run(benchmarks=["layer_norm", "BERT/large"])], folder)
    assert [key.rpartition("/")[0] for key in keys(folder, "parquet/")] == [
        "parquet/benchmark_key=bert_large-476f1999b0a5/month=2024-01",
        "parquet/benchmark_key=layer_norm/month=2024-01",
    ]


def test_drafts_are_passed_over_and_a_damaged_marker_hides_nothing(folder, caplog):
    results = run()
    [receipt] = upload([results], folder)
    Path(receipt.address).with_name(".0123.tmp").write_text("{")
    Path(folder, MARKER).write_text("")
    assert read_store(folder) == ([results], []) and f"{MARKER} is damaged" in caplog.text

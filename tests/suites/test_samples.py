"""A sample of each suite through the real command, with the accuracy check on."""

import pytest
from helpers import bench_ci


def assert_checked(folder, cases, *arguments):
    done = bench_ci("run", *arguments, "--device", "cpu", "--rounds", 1, "--threads", 1, "--json", cwd=folder)
    assert done.code == 0, done.err
    assert len(done.rows(metric="accuracy", verdict="pass")) == cases, done.err
    return done


@pytest.mark.slow
def test_llm_and_science_run_eagerly(tmp_path):
    done = assert_checked(tmp_path, 9, "llm", "science")
    assert {"token_per_sec", "memory_bandwidth"} <= {row["metric"] for row in done.rows(benchmark="llama")}
    assert [(one["suite"], one["passed"]) for one in done.json["suites"]] == [("llm", 6), ("science", 3)]


@pytest.mark.slow
def test_a_sample_compiles_without_graph_breaks(torchbench_checkout):
    pytest.importorskip("transformers")
    suites = ["llm", "science", "huggingface", "torchbench"]
    chosen = [word for name in ("mixtral_decode", "equation_of", "=BertFor", "perceptron") for word in ("-k", name)]
    done = assert_checked(torchbench_checkout, 4, *suites, *chosen, "--backend", "inductor")
    assert [row["value"] for row in done.rows(metric="graph_breaks")] == [0] * 4


@pytest.mark.slow
@pytest.mark.xla
def test_a_timm_model_compiles(tmp_path, older_python):
    assert_checked(tmp_path, 1, "timm", "-k", "deit", "--backend", "inductor", "--python", older_python)


@pytest.mark.slow
@pytest.mark.xla
def test_generation_runs_on_xla(tmp_path, older_python):
    flags = ("--backend", "xla-lazy", "--python", older_python)
    assert_checked(tmp_path, 1, "llm", "-k", "llama[", *flags)


@pytest.mark.slow
@pytest.mark.xla
def test_a_huggingface_model_runs_on_xla(tmp_path, older_python):
    flags = ("--backend", "openxla", "--python", older_python)
    done = assert_checked(tmp_path, 1, "huggingface", "-k", "DistilBert", *flags)
    assert done.row(metric="graph_breaks")["value"] == 0

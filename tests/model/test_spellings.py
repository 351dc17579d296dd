import pytest
from helpers import write

from bench_ci.model.target import TargetsDocument
from bench_ci.plan.matrix import Matrix
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import YamlFile


def read(folder, text, model):
    return YamlFile(write(folder / "file.yaml", text)).validate(model).model_dump()


def test_our_keys_and_keywords_may_have_any_letter_case(tmp_path):
    clean = "runners: {Big: {device: cuda}}\nbenchmarks: [{what: B.py, axes: {dtype: [bfloat16], threads: all}}]"
    typed = "Runners: {Big: {Device: CUDA}}\nbenchmarks: [{WHAT: B.py, axes: {dtype: [BFloat16], Threads: All}}]"
    assert read(tmp_path, typed, Matrix) == read(tmp_path, clean, Matrix)
    targets = "Device: {kind: CPU}\ntargets: [{benchmark: A, metric: Speedup, value: 2}]"
    (target,) = read(tmp_path, targets, TargetsDocument)["targets"]
    assert (target["benchmark"], target["metric"]) == ("A", "speedup")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("benchmarks: [a.py]\nBenchmarks: [b.py]", "unknown key 'Benchmarks'"),
        ("setup:\xa0make\nbenchmarks: [a.py]", "no-break space"),
        ("```yaml\nbenchmarks: [a.py]\n```", "code fence"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read(tmp_path, text, Matrix)

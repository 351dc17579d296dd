import pytest
from helpers import write

from bench_ci.model.target import TargetsDocument
from bench_ci.plan.matrix import Matrix
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import YamlFile


def read(folder, text, model):
    return YamlFile(write(folder / "file.yaml", text)).validate(model).model_dump()


@pytest.mark.parametrize("typed", ["3.10", "9.0", "OFF", "010", "1:30", "True", "1e-5", "0x1F", "2025-01-31", "4090"])
def test_text_stays_as_typed(tmp_path, typed):
    text = """
        runners: {X: {env: {A: X}, labels: [X], pr_labels: X, image: X}}
        benchmarks:
          - {what: X, env: {X: X}, runners: X, axes: {variant: X}, overrides: [{match: {}, env: {A: X}}]}
    """
    assert read(tmp_path, text.replace("X", typed), Matrix) == read(tmp_path, text.replace("X", f"'{typed}'"), Matrix)
    assert read(tmp_path, text.replace("X", typed), Matrix)["runners"][typed]["env"] == {"A": typed}
    targets = f"device: {{name: {typed}}}\ntargets: [{{benchmark: {typed}, metric: speedup, value: 2}}]"
    document = read(tmp_path, targets, TargetsDocument)
    assert (document["device"]["name"], document["targets"][0]["benchmark"]) == (typed, typed)


def test_numbers_and_switches_where_a_key_takes_them(tmp_path):
    text = """
        runners: {a: {pin: yes, shards: 010, memory: 1e9, shard_time: 1_200}}
        benchmarks:
          - {what: a, accuracy: off, tolerance: 1e-5, compile: {options: {a: [1e3, '1e3', 1:30, OFF, 'OFF', ~, -_]}}}
    """
    matrix = read(tmp_path, text, Matrix)
    runner, (entry,) = matrix["runners"]["a"], matrix["benchmarks"]
    assert [runner[key] for key in ("pin", "shards", "memory", "shard_time")] == [True, 10, 10**9, 1200]
    assert (entry["accuracy"], entry["tolerance"]) == (False, 0.00001)
    assert entry["compile"]["options"] == {"a": [1000, "1e3", "1:30", False, "OFF", None, "-_"]}


def test_a_mapping_s_own_keys_win_over_merged_ones(tmp_path):
    text = "a: &a {x: a, y: a}\nb: &b {<<: *a, y: b}\nc: {<<: [*b, {x: c, z: c}]}"
    assert YamlFile(write(tmp_path / "f.yaml", text)).data["c"] == {"x": "a", "y": "b", "z": "c"}


def test_a_standard_metric_may_have_any_letter_case(tmp_path):
    targets = "device: {kind: cpu}\ntargets: [{benchmark: A, metric: Speedup, value: 2}]"
    (target,) = read(tmp_path, targets, TargetsDocument)["targets"]
    assert (target["benchmark"], target["metric"]) == ("A", "speedup")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Benchmarks: [b.py]", ":1: Benchmarks: unknown key 'Benchmarks'; did you mean 'benchmarks'"),
        ("benchmarks: [a.py]\nrunners: {a: {device: CUDA}}", "unknown value 'CUDA'; did you mean 'cuda'"),
        ("benchmarks: [{what: a.py, timeout: 1:30}]", "'1:30' is not a duration"),
        ("setup:\xa0make\nbenchmarks: [a.py]", "no-break space"),
        ("```yaml\nbenchmarks: [a.py]\n```", "code fence"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read(tmp_path, text, Matrix)

# ruff: noqa: E501 - a mistake and its message read best on one line
import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import write

from bench_ci.plan.cases import Choices, expand
from bench_ci.plan.matrix import json_schema
from bench_ci.plan.what import resolve
from bench_ci.protocol import Benchmark
from bench_ci.util.errors import InputError

MATRICES = Path(__file__).parents[2] / "matrices"


def declared(name, params=None, dtypes=("float32", "bfloat16")):
    params = params or {}
    return Benchmark(Path("b.py"), name, params, params, ["cpu", "cuda", "tpu"], list(dtypes), ["inference"], True, "")


BENCHMARKS = [declared("gemv", {"width": [1, 2]}, ["float32", "int8"]), declared("norm")]


@pytest.fixture
def plan(tmp_path):
    def cases(text, benchmarks=BENCHMARKS, **choices):
        what = resolve([str(write(tmp_path / "m.yaml", text))], None, None)
        return {one.case.id: one for one in expand([(one, benchmarks) for one in what.selections], Choices(**choices))}

    return cases


def test_ids_leave_out_defaults(plan):
    cases = plan("benchmarks: [{what: micro, axes: {backend: [eager, inductor], size: small, freezing: false}}]")
    assert list(cases) == [
        *("gemv[width=1]", "gemv[width=2]", "gemv[width=1,backend=inductor]", "gemv[width=2,backend=inductor]"),
        *("norm", "norm[backend=inductor]"),
    ]


def test_select_include_exclude_and_overrides(plan):
    cases = plan("""
        benchmarks:
          - what: micro
            select: "ge*"
            params: {width: [8, 16]}
            axes: {backend: inductor}
            env: {A: 1}
            compile: {options: {a: 1}}
            include: [{dtype: int8}]
            exclude: [{width: 16, dtype: default}]
            overrides:
              - match: {benchmark: gemv, dtype: [int8], width: 16}
                settings: {threads: 1}
                env: {B: true}
                compile: {mode: max-autotune, options: {b: 2}}
                timeout: 1m30s
                known_failure: overflows
    """)
    last = "gemv[width=16,backend=inductor,dtype=int8,threads=1]"
    assert list(cases) == ["gemv[width=8,backend=inductor]", "gemv[width=8,backend=inductor,dtype=int8]", last]
    options = cases[last].options
    assert (options.env, options.timeout, options.known_failure) == ({"A": "1", "B": "true"}, 90, "overflows")
    assert (options.compile.mode, options.compile.options) == ("max-autotune", {"a": 1, "b": 2})
    assert cases[last].definition != cases["gemv[width=8,backend=inductor]"].definition


@pytest.mark.parametrize(
    ("own", "typed", "value"),
    [
        ([0.1], "1e-5", 0.00001),
        ([1], "010", 10),
        (["None"], "1e-5", 0.00001),
        (["a"], "1:30", "1:30"),
        (["auto"], "OFF", "OFF"),
        (["3.9", "3.10"], "3.10", "3.10"),
        ([True], "off", False),
        (["None"], "yes", True),
        ([True], "'off'", "off"),
    ],
)
def test_a_parameter_s_value_and_a_rule_that_names_it(plan, own, typed, value):
    text = "benchmarks: [{what: micro, params: {p: X}, overrides: [{match: {p: X}, timeout: 7}]}]"
    (case,) = plan(text.replace("X", typed), [declared("a", {"p": own})]).values()
    assert (case.params["p"], type(case.params["p"]), case.options.timeout) == (value, type(value), 7)


def test_a_rule_names_a_switch_as_an_axis_does(plan):
    text = "benchmarks: [{what: micro, select: norm, axes: {channels_last: [yes, no]}, exclude: [{channels_last: No}]}]"
    assert list(plan(text)) == ["norm[channels_last=true]"]


def test_a_flag_replaces_the_matrix_s_axis(plan):
    text = "benchmarks: [{what: micro, select: norm, axes: {backend: [a, b]}, include: [{backend: c}]}]"
    assert list(plan(text, axes={"backend": ["eager"]})) == ["norm"]


def test_a_parameter_may_share_a_setting_s_name(plan):
    cases = plan("benchmarks: [{what: micro, axes: {size: [small, full]}}]", [declared("a", {"size": [7]})])
    assert list(cases) == ["a[size=7]", "a[ctx.size=full,size=7]"]


@pytest.mark.parametrize(
    ("axes", "device", "reason"),
    [
        ("{dtype: int8}", "cpu", "declares no int8"),
        ("{mode: training}", "cpu", "only in the mode inference"),
        ("{cuda_graphs: true}", "cpu", "need a CUDA device"),
        ("{tf32: true}", "cpu", "no TF32"),
        ("{wrapper: cpp}", "cpu", "belongs to Inductor"),
        ("{backend: openxla}", "cuda", "no longer supports GPUs"),
        ("{backend: inductor}", "tpu", "a TPU runs only"),
    ],
)
def test_what_cannot_run_is_skipped_with_its_reason(plan, axes, device, reason):
    (case,) = plan(f"benchmarks: [{{what: micro, select: norm, axes: {axes}}}]", device=device).values()
    assert reason in case.skip


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("benchmark: [micro]", "m.yaml:1: benchmark: unknown key 'benchmark'; did you mean 'benchmarks'?"),
        ("benchmarks:\n- what: micro\n  axes:\n    dtyp: x", ":4: benchmarks[0].axes.dtyp: unknown key 'dtyp'; did you mean 'dtype'?"),
        ("benchmarks:\n- what: micro\n  axes:\n    dtype: [amp,\n      bfloat]", ":5: benchmarks[0].axes.dtype[1]: unknown value 'bfloat'; did you mean 'bfloat16'?"),
        ("benchmarks: [micro]\nrunners:\n  a: {devise: cpu}", ":3: runners.a.devise: unknown key 'devise'; did you mean 'device'?"),
        ("benchmarks: [micro]\nrunners:\n  a: {shards: 0}", ":3: runners.a.shards: expected greater than 0"),
        ("benchmarks:\n- mikro", ":2: benchmarks[0]: 'mikro' is no file, folder or built-in suite; did you mean 'micro'?"),
        ("benchmarks:\n- what: micro\n  select: [gemw]", ":3: benchmarks[0].select[0]: no benchmark is called 'gemw'; did you mean 'gemv'?"),
        ("benchmarks:\n- what: micro\n  exclude: [{widht: 1}]", "unknown key 'widht'; did you mean 'width'?"),
        ("benchmarks:\n- what: micro\n  exclude: [{mode: train}]", "did you mean 'training'?"),
        ("benchmarks:\n- what: micro\n  timeout: soon", ":3: benchmarks[0].timeout: 'soon' is not a duration"),
        ("benchmarks: [micro]\nbenchmarks: [micro]", ":2: invalid YAML: 'benchmarks' is given twice"),
        ("benchmarks: [micro]\ntargets: nowhere", ":2: targets: "),
        ("benchmarks: [micro, {what: micro, env: {A: b}}]", "planned twice with different options"),
        ("benchmarks:\n\t- micro", "m.yaml:2: invalid YAML"),
        ("", "expected a mapping"),
        ("a: " + "[" * 60 + "]" * 60, "nested deeper than the limit"),
        ("a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 20)), "aliases expand beyond"),
        (f"benchmarks: [{{what: micro, axes: {{threads: {[*range(1, 999)]}, batch_size: {[*range(1, 999)]}}}}}]", "more cases than"),
    ],
    ids=lambda value: value[:30],
)  # fmt: skip
def test_a_mistake_names_its_place_and_the_nearest_word(plan, text, said):
    with pytest.raises(InputError) as caught:
        plan(text)
    assert said in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_matrix_saved_on_windows(tmp_path, encoding):
    (tmp_path / "m.yaml").write_bytes("benchmarks:\r\n  - micro\r\n".encode(encoding))
    assert resolve([str(tmp_path / "m.yaml")], None, None).selections[0].entry.what == "micro"


def test_the_runner_is_chosen_by_name_or_device(tmp_path):
    text = "runners: {a: {device: cpu}, b: {device: cuda}}\nbenchmarks: [micro, {what: micro, runners: b}]"
    path = [str(write(tmp_path / "m.yaml", text))]
    assert len(resolve(path, "a", None).selections) == 1
    assert resolve(path, None, "cuda").runner_name == "b"
    with pytest.raises(InputError, match="pass --runner with one of a, b"):
        resolve(path, None, None)


def test_the_published_schema_is_current_and_accepts_the_shipped_matrices():
    assert (MATRICES / "schema.json").read_text() == json_schema(), "run `make schema`"
    schema = json.loads(json_schema())
    for path in MATRICES.glob("*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"benchmarks": [{"what": "micro", "axes": {"dtype": "bfloat"}}]}, schema)

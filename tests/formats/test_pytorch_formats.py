import json

import pytest

from bench_ci.formats.target_files import read_imported_targets
from bench_ci.model.device import Device
from bench_ci.util.errors import InputError

PERFORMANCE = "dev,name,batch_size,speedup,abs_latency,compilation_latency,dynamo_peak_mem,graph_breaks\n"


def values(result):
    return {found.metric: found.value for found in result.measurements}


def test_gpt_fast_keeps_its_targets_and_devices(read):
    cpu, gpu = read(
        "name,metric,target,actual,dtype,device,arch,is_model\n"
        "lm,compilation_time(s),100,40.50,int8,cpu,aarch64,True\n"
        "mlp,flops_utilization,0.5,12.00,int8,cpu,aarch64,False\n"
        "mv,memory_bandwidth(GB/s),900,0.00,int8,cuda,Some GPU,False\n"
    )
    [found] = cpu.cases[0].measurements
    assert (found.metric, found.value, found.target, found.better) == ("compilation_time", 40.5, 100, "lower")
    assert (cpu.device.id, cpu.cases[0].case.id) == ("cpu/arm64", "lm[dtype=int8]")
    assert "flops_utilization" in cpu.notes[0]
    assert gpu.device == Device(kind="cuda", arch="Some GPU", name="Some GPU")
    assert gpu.cases[0].status == "error"


def test_gpt_fast_wide_layout(cases):
    text = "name,mode,memory_bandwidth[target],memory_bandwidth[actual],memory_bandwidth[pct]\nlm,int8,200,100,50%\n"
    [found] = cases(text)["lm[dtype=int8]"].measurements
    assert (found.value, found.unit, found.target) == (100, "GB/s", 200)


def test_dynamo_performance(cases):
    found = cases(PERFORMANCE + "cpu,a/b,8,1.5,2.5,30.0,0.25,1\ncpu,lost,0,0.0,0,0,0,0\nxla,c,1,1.1,1.0,-0.1,0,0\n")
    expected = {"latency": 0.0025, "speedup": 1.5, "compilation_time": 30, "peak_memory": 25e7, "graph_breaks": 1}
    assert values(found["a/b[batch_size=8]"]) == expected
    assert (found["lost"].status, found["lost"].measurements) == ("error", [])
    assert values(found["c[batch_size=1]"]) == {"latency": 0.001, "speedup": 1.1, "graph_breaks": 0}


@pytest.mark.parametrize(
    ("word", "status", "accuracy"),
    [
        ("pass", "ok", "pass"),
        ("fail_accuracy", "ok", "wrong"),
        ("pass_due_to_skip", "skipped", None),
        ("OOM", "error", None),
        ("eager_two_runs_differ", "error", None),
        ("passable", "error", None),
        ("", "error", None),
    ],
)
def test_dynamo_accuracy(cases, word, status, accuracy):
    result = cases(f"dev,name,batch_size,accuracy,graph_breaks\ncpu,m,4,{word},2\n")["m[batch_size=4]"]
    assert (result.status, result.accuracy and result.accuracy.status) == (status, accuracy)
    assert values(result) == ({"graph_breaks": 2} if accuracy else {})


def test_expected_accuracy(save):
    path = save("name,accuracy,graph_breaks\n\n\na,pass,3\nb,fail_to_run,0\nc,pass_due_to_skip,0\n")
    [file] = read_imported_targets(path)
    assert file.expected == {"a": "", "b": "expected fail_to_run", "c": ""}
    assert [(t.benchmark, t.metric, t.value) for t in file.document.targets] == [("a", "graph_breaks", 3)]
    assert file.locate(0) == f"{path}:4"


def test_expected_speedups_use_settings_only_to_tell_rows_apart(save):
    text = (
        "#name,data_type,shape,wrapper,perf_speedup_target_box\n#off,amp,static,cpp,9\n"
        "a,amp,static,cpp,1.5\nb,amp,dynamic,cpp,2\nb,float32,static,default,3\n"
    )
    document = read_imported_targets(save(text))[0].document
    assert document.device.kind == "cpu"
    assert [(target.benchmark, target.value) for target in document.targets] == [("a", 1.5), ("b", 2), ("b", 3)]
    assert document.targets[0].case == {}
    assert document.targets[1].case == {"dtype": "amp", "shapes": "dynamic", "wrapper": "cpp"}


def test_a_performance_file_gives_only_ratios_as_targets(save):
    document = read_imported_targets(save(PERFORMANCE + "cuda,a,8,1.5,2.5,30.0,0.25,1\n"))[0].document
    assert document.device.kind == "cuda"
    assert [(t.metric, t.value, t.case) for t in document.targets] == [("speedup", 1.5, {"batch_size": "8"})]


def test_a_row_that_is_no_valid_target_is_refused_with_its_line(save):
    with pytest.raises(InputError, match=r":2: accuracy takes no target"):
        read_imported_targets(save("a,compile_time_instruction_count,1,0.1\nb,accuracy,1,0.1\n"))


def test_expected_instruction_counts_have_no_header(save):
    path = save("a,compile_time_instruction_count,1000,0.015\n\nb,compile_time_instruction_count,2000,0.2\n")
    [file] = read_imported_targets(path)
    assert [(t.benchmark, t.value, t.tolerance) for t in file.document.targets] == [
        ("a", 1000, 0.015),
        ("b", 2000, 0.2),
    ]
    assert file.locate(1) == f"{path}:3"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,accuracy\na,pas\n", ":2: .*did you mean 'pass'"),
        ("name,accuracy\na,pass\na,timeout\n", ":3: 'a' is listed twice"),
        ("name,accuracy\n", ":1: there are no rows"),
        ("name,perf_speedup_target\n#a,1\n", "holds no targets"),
        (PERFORMANCE + "cpu,a,0,0,0,0,0,0\n", ":2: '0' cannot be a target"),
        (PERFORMANCE + "cpu,a,1,1,1,1,1,1\ncuda,b,1,1,1,1,1,1\n", ":3: targets belong to one device"),
    ],
)
def test_bad_targets(save, text, message):
    with pytest.raises(InputError, match=message):
        read_imported_targets(save(text))


def test_our_own_targets_are_not_foreign(save, tmp_path):
    text = "# name, accuracy\ndevice: {kind: cpu}\ntargets:\n  - {benchmark: a, metric: speedup, value: 1}\n"
    assert read_imported_targets(save(text)) == []
    assert read_imported_targets(tmp_path) == []


def v3(name, numbers, suite="suite", **metric):
    return {
        "benchmark": {"name": suite, "dtype": "int8", "extra_info": {"device": "cpu", "description": "words"}},
        "model": {"name": "m", "backend": "inductor"},
        "metric": {"name": name, "benchmark_values": numbers, **metric},
    }


V3_CASE = "m[backend=inductor,dtype=int8]"


def test_v3_takes_objects_and_arrays_on_any_line(cases):
    documents = [{"repo": "a/b"}, v3("latency(ms)", [1]), [v3("latency_ms", ["2"]), v3("latency (s)", [0.009])]]
    [found] = cases("\n".join(map(json.dumps, documents)))[V3_CASE].measurements
    assert (found.metric, found.value, found.rounds) == ("latency", 0.002, [0.001, 0.002, 0.009])


def test_v3_job_and_runner(read):
    job = {"timestamp": 1700000000, "head_sha": "abc", "head_branch": "refs/pull/12/merge", "workflow_id": 5}
    [results] = read(v3("speedup", [2], target_value=3) | job | {"runners": [{"name": "cuda", "type": "G1"}]})
    assert (results.device.id, results.revision.commit, results.timestamp.year) == ("cuda/G1", "abc", 2023)
    assert (results.job.run, results.job.pull_request, results.cases[0].measurements[0].target) == ("5", 12, 3)


def test_v3_assumes_neither_unit_nor_direction(read):
    [results] = read([v3("latency", [5]), v3("widgets", [5]), v3("tokens_per_s", [7])])
    assert values(results.cases[0]) == {"latency_without_unit": 5, "tokens_per_s": 7}
    assert "widgets" in results.notes[0]


def test_v3_from_pytorchs_own_suites(cases):
    records = [
        v3("abs_latency", [2], "TorchInductor"),
        v3("calls_captured", [9], "TorchInductor"),
        v3("accuracy", [], "TorchInductor", extra_info={"benchmark_values": ["fail_accuracy"]}),
        v3("memory_bandwidth(GB/s)", ["10.50"], "PyTorch gpt-fast benchmark"),
    ]
    result = cases(records)[V3_CASE]
    assert (values(result), result.accuracy.status) == ({"latency": 0.002, "memory_bandwidth": 10.5}, "wrong")


@pytest.mark.parametrize("numbers", [[], [0], [None], [1, "nan"]])
def test_v3_failures(cases, numbers):
    assert cases([v3("latency(ms)", numbers)])[V3_CASE].status == "error"


def test_v3_without_metrics_is_refused(refusal):
    assert "no results" in refusal([{}, {"repo": "a/b"}])


def xla(metrics, **more):
    experiment = {"accelerator": "tpu", "accelerator_model": "v5", "xla": "PJRT", "dynamo": None, "test": "train"}
    return {"model": {"model_name": "m"}, "experiment": experiment, "metrics": metrics, **more}


XLA_CASE = "m[backend=xla-lazy,mode=training]"


def test_xla_keeps_compiling_out_of_latency(read):
    [results] = read(xla({"per_iter_time": [10.5, 0.5, 0.25, 1], "total_time": [21, 1, 0.5, 2]}))
    assert (results.device.id, results.cases[0].case.id) == ("tpu/v5", XLA_CASE)
    assert values(results.cases[0]) == {"latency": 0.5, "compilation_time": 20}


@pytest.mark.parametrize(
    "record",
    [
        xla({"error": "out of memory"}),
        xla({}),
        xla({"per_iter_time": [10]}),
        xla({"per_iter_time": [10, 1, 0, 1]}),
        xla({}, verification_code="EXCEPTION_RAISED"),
    ],
)
def test_xla_failures(cases, record):
    assert cases(record)[XLA_CASE].status == "error"


@pytest.mark.parametrize(("code", "status"), [("PASS", "pass"), ("FAIL", "wrong")])
def test_xla_verification(cases, code, status):
    result = cases(xla({}, verification_code=code))[XLA_CASE]
    assert (result.status, result.accuracy.status) == ("ok", status)

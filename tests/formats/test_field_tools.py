"""vLLM, asv, Triton and Liger-Kernel."""

import json
import math
from datetime import datetime, timezone

import pytest

from bench_ci.commands.gate import GateOptions, gate
from bench_ci.formats.reading import read_path

SERVE = {
    "date": "20260105-103000",
    "backend": "vllm",
    "label": None,
    "model_id": "org/m",
    "tokenizer_id": "org/m",
    "num_prompts": 100,
    "request_rate": "inf",
    "burstiness": 1.0,
    "max_concurrency": None,
    "duration": 10.0,
    "completed": 100,
    "failed": 0,
    "request_throughput": 10.0,
    "request_goodput": None,
    "output_throughput": 80.0,
    "median_ttft_ms": 40.0,
    "std_ttft_ms": 3.0,
    "p99.9_ttft_ms": 90.0,
    "median_tpot_ms": 0.0,
    "latencies": [0.0],
}


def values(result):
    return {found.metric: (found.value, found.unit, found.better) for found in result.measurements}


def test_vllm_serve(read):
    [results] = read(SERVE | {"tensor_parallel_size": "2", "build": "1234"})
    [result] = results.cases
    assert (results.imported_from, results.timestamp) == ("vllm", datetime(2026, 1, 5, 10, 30, tzinfo=timezone.utc))
    settings = "burstiness=1,model=org/m,num_prompts=100,request_rate=inf,tensor_parallel_size=2,backend=vllm"
    assert result.case.id == f"serve[{settings}]"
    assert values(result) == {
        "request_throughput": (10, "requests/s", "higher"),
        "output_throughput": (80, "tokens/s", "higher"),
        "median_ttft": (0.04, "s", "lower"),
        "p99.9_ttft": (0.09, "s", "lower"),
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"completed": 0, "failed": 100}, "no request succeeded"),
        ({"completed": 1, "failed": 99}, "99 of 100 requests failed"),
        ({"completed": 97, "failed": None}, "3 of 100 requests failed"),
        ({"median_ttft_ms": 0}, "the file records median_ttft as 0, which marks a failure"),
        ({"completed": 60}, ""),
    ],
)
def test_vllm_failures(read, change, reason):
    [result] = read(SERVE | change)[0].cases
    assert (result.status, result.reason) == ("error" if reason else "ok", reason)


def test_vllm_latency_and_throughput(cases):
    latency = {"model_id": "m", "avg_latency": 3.0, "latencies": [1.0, 2.0, 6.0], "percentiles": {"50": 2.0}}
    throughput = {"elapsed_time": 2.0, "num_requests": 8, "requests_per_second": 4.0, "tokens_per_second": 64.0}
    found = cases(f"{json.dumps(latency)}\n{json.dumps(throughput)}")
    assert found["latency[model=m]"].measurement("latency").rounds == [1, 2, 6]
    assert values(found["throughput[num_prompts=8]"]) == {
        "requests_per_second": (4, "requests/s", "higher"),
        "tokens_per_second": (64, "tokens/s", "higher"),
    }


def asv(commit, day, **results):
    return {
        "commit_hash": commit,
        "env_name": "py",
        "date": 1767225600000 + day * 86_400_000,
        "version": 2,
        "params": {"machine": "box", "arch": "x86_64"},
        "result_columns": ["result", "params", "version", "started_at"],
        "results": {f"b.{name}": row for name, row in results.items()},
    }


def test_asv_folder_is_a_history(save, tmp_path, caplog):
    index = {"b.time_sum": {"param_names": ["n", "kind"]}, "b.track_rate": {"unit": "items/s"}, "version": 2}
    save(index, "results/benchmarks.json")
    save({"machine": "box", "version": 1}, "results/box/machine.json")
    grid = [[1.0, None, 2.0, math.nan], [["10", "100"], ["'a'", "None"]], "v1"]
    others = {"peakmem_x": [[5e6], []], "time_fails": [None, []], "track_rate": [[4], []], "track_n": [[0], [["1"]]]}
    save(asv("new", 1, time_sum=grid, **others), "results/box/a.json")
    save(asv("old", 0, time_sum=grid), "results/box/b.json")
    new, old = read_path(tmp_path / "results")
    assert (old.revision.commit, old.timestamp.day, new.timestamp.day) == ("old", 1, 2)
    assert (new.device.id, new.cases[0].definition, caplog.text) == ("cpu/x86_64/box", "v1", "")
    assert {result.case.id: values(result) or result.status for result in new.cases} == {
        "b.time_sum[env=py,kind=a,n=10]": {"latency": (1, "s", "lower")},
        "b.time_sum[env=py,kind=None,n=10]": "error",
        "b.time_sum[env=py,kind=a,n=100]": {"latency": (2, "s", "lower")},
        "b.time_sum[env=py,kind=None,n=100]": "skipped",
        "b.peakmem_x[env=py]": {"peak_memory": (5e6, "B", "lower")},
        "b.time_fails[env=py]": "error",
        "b.track_rate[env=py]": {"throughput": (4, "items/s", "higher")},
        "b.track_n[env=py,param1=1]": {"value": (0, "", "lower")},
    }


def test_asv_refusals(refusal):
    assert "one result for each" in refusal(asv("c", 0, time_x=[[1.0], [["1", "2"]]]))
    assert "`asv update`" in refusal({"commit_hash": "c", "date": None, "params": {}, "results": {"b.time_x": 1.0}})


@pytest.mark.parametrize(
    ("name", "providers", "expected"),
    [
        ("add", "Ours (GB/s),Torch (GB/s)", {"throughput": (2.5, "GB/s", "higher")}),
        ("add", "Ours (Time (ms)),Torch (Time (ms))", {"latency": (0.0025, "s", "lower")}),
        ("add-ms", "Ours,Torch", {"latency": (0.0025, "s", "lower")}),
        ("add_TFLOPS", "Ours,Torch", {"throughput": (2.5, "TFLOPS", "higher")}),
    ],
)
def test_triton(cases, name, providers, expected):
    found = cases(f"Nightly, second try\nM,N,{providers}\n8.000000,1024.000000,2.500000,nan\n", f"{name}.csv")
    assert {case: values(result) or result.status for case, result in found.items()} == {
        f"{name}[M=8,N=1024,provider=Ours]": expected,
        f"{name}[M=8,N=1024,provider=Torch]": "error",
    }


def test_triton_without_a_unit_is_not_guessed(refusal):
    assert "Triton's CSV needs a unit" in refusal("N,Ours,Torch\n8.000000,2.500000,3.500000\n", "add-speed.csv")


def test_triton_without_labels_tells_sizes_from_measurements(cases, refusal):
    found = cases("N,Ours,Torch\n1.024E+03,nan,2.000000\n", "add-ms.csv")
    assert {case: result.status for case, result in found.items()} == {
        "add-ms[N=1024,provider=Ours]": "error",
        "add-ms[N=1024,provider=Torch]": "ok",
    }
    assert "cannot tell the x columns" in refusal("dropout,Ours\n0.100000,2.500000\n", "add-ms.csv")


def test_a_log_beside_results_is_not_taken_for_triton(save, tmp_path):
    save("step, time (ms)\n1, 2\n", "train.log")
    save(SERVE, "serve.json")
    assert [results.imported_from for results in read_path(tmp_path)] == ["vllm"]


def liger(milliseconds):
    return (
        "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,x_value,y_value_50,"
        "y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,liger_version\n"
        f'norm,liger,full,speed,ms,H,hidden,64,{milliseconds},1,9,"{{""M"": 8}}",Some GPU,2026-01-05 10:00:01,0.2.1\n'
        'norm,liger,full,memory,MB,H,hidden,64,3,3,3,"{""M"": 8}",Some GPU,2026-01-05 10:00:07,0.2.1\n'
    )


def test_liger(read, save):
    speed, memory = read(liger(2))
    assert (speed.device.id, speed.software) == ("cuda/Some GPU", {"liger": "0.2.1"})
    assert speed.cases[0].case.id == memory.cases[0].case.id == "norm[H=64,M=8,operation=full,provider=liger]"
    assert values(speed.cases[0]) == {"latency": (0.002, "s", "lower")}
    assert values(memory.cases[0]) == {"peak_memory": (3 * 2**20, "B", "lower")}
    report, _ = gate(GateOptions([str(save(liger(4), "new"))], baseline=str(save(liger(2), "old"))))
    assert {row.metric: row.verdict for row in report.rows} == {"latency": "regressed", "peak_memory": "pass"}

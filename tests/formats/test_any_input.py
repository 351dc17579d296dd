import copy
import json
import math

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench_ci.formats.reading import read_path
from bench_ci.formats.registry import WRITERS
from bench_ci.formats.target_files import read_imported_targets
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Measurement, Results
from bench_ci.util.errors import InputError

# Each example overwrites the same file, so the fixtures need no reset.
examples = settings(max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))

TABLES = [
    "benchmark,metric,value,unit,device,timestamp,target,meta.status,meta.better,n\nb,latency,1,s,cpu,2024-01-01,2,,,3",
    "name,metric,target,actual,dtype,device,arch\nb[n=1],memory_bandwidth(GB/s),1,2,int8,cpu,x86_64",
    "name,mode,token_per_sec[target],token_per_sec[actual]\nb,int8,1,2",
    "dev,name,batch_size,speedup,abs_latency,compression_ratio\ncpu,b,1,2,3,1",
    "name,accuracy,graph_breaks\nb,pass,1",
    "kernel_name,kernel_provider,metric_name,metric_unit,x_name,x_value,y_value_50,extra_benchmark_config_str\n"
    "b,p,speed,ms,N,1,2,{}",
    "N,Ours (ms)\n1,2.5",
    "#name,data_type,perf_speedup_target\nb,amp,1.5",
    "b,compile_time_instruction_count,1,0.1\nc,compile_time_instruction_count,1,0.1",
]
BENCH = {"name": "b", "unit": "ms", "value": 1, "extra": "x"}
DOCUMENTS = [
    [BENCH],
    {"lastUpdate": 1, "entries": {"s": [{"commit": {"id": "c"}, "date": 1.7e12, "tool": "go", "benches": [BENCH]}]}},
    {"context": {"date": "2024-01-01"}, "benchmarks": [{"name": "b", "real_time": 1, "time_unit": "s"}]},
    {
        "machine_info": {"cpu": {}},
        "commit_info": {"dirty": True},
        "benchmarks": [{"name": "b", "stats": {"median": 1}}],
    },
    {"model": {"model_name": "b"}, "experiment": {"xla": "PJRT"}, "metrics": {"per_iter_time": [2, 1, 1]}},
    {
        "runners": [{"name": "cpu", "type": "x86_64"}],
        "workflow_id": 1,
        "benchmark": {"name": "s", "extra_info": {"n": 1}},
        "model": {"name": "b"},
        "metric": {"name": "latency", "benchmark_values": [1], "target_value": 1, "extra_info": {"unit": "s"}},
    },
    {"date": "20260105-103000", "completed": 2, "failed": 0, "request_throughput": 1, "median_ttft_ms": 1},
    {"avg_latency": 1, "latencies": [1]},
    {
        "commit_hash": "c",
        "date": 1.7e12,
        "params": {"machine": "m"},
        "result_columns": ["result", "params"],
        "results": {"time_b": [[1], [["1"]]]},
    },
    Results(cases=[CaseResult(case=Case(benchmark="b"), status="error")]).model_dump(mode="json"),
]
AWKWARD = [
    "",
    "0",
    "-1",
    "nan",
    "1e308",
    "1e-400",
    "9" * 400,
    "1,234",
    "accuracy",
    "error",
    "'",
    '"',
    "\u0663",
    "\u00b2",
]
DATES = ["0001-01-01T00:00+23:00", "9999-12-31T23:00-05:00", "31/31/2024", "2024-01-01 10:00 +99:00", "1 Jan 99999"]
cells = st.sampled_from(AWKWARD + DATES) | st.text(max_size=8) | st.text("0123456789.,-/: eT", max_size=12)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | cells | st.sampled_from(["\ud800", 10**400, 1.7e308])
)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(cells, inner, max_size=2))


def check(path):
    """Reading gives sound results that can be written, or a refusal that names the file."""
    try:
        read_imported_targets(path)
    except InputError as error:
        assert str(path) in str(error)
    try:
        found = read_path(path)
    except InputError as error:
        assert str(path) in str(error)
        return
    measured = [m for results in found for result in results.cases for m in result.measurements]
    assert all(math.isfinite(m.value) and (m.value > 0 or m.metric != "latency") for m in measured)
    assert WRITERS["csv"](found).encode().startswith(b"benchmark,")
    assert isinstance(json.loads(WRITERS["pytorch-v3"](found)), list)


@examples
@given(st.sampled_from([b"", b"\x1f\x8b", b"\xff\xfe", b"{", b"[", *(t.encode() for t in TABLES)]), st.binary())
def test_any_bytes(save, start, rest):
    check(save(start + rest))


@examples
@given(st.sampled_from(TABLES), st.sampled_from(",;\t"), st.data())
def test_any_cells(save, table, delimiter, data):
    rows = [line.split(",") for line in table.splitlines()]
    rows.append(list(rows[-1]))
    for _ in range(data.draw(st.integers(1, 3))):
        row = rows[data.draw(st.sampled_from([2, 1, 0]))]
        row[data.draw(st.integers(0, len(row) - 1))] = data.draw(cells)
    check(save("\n".join(delimiter.join(row) for row in rows), "input.csv"))


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@examples
@given(st.sampled_from(DOCUMENTS), values, st.data())
def test_any_json_value_anywhere(save, document, value, data):
    document = copy.deepcopy(document)
    container, key = data.draw(st.sampled_from(list(places(document))))
    container[key] = value
    check(save([document, value] if data.draw(st.integers(0, 9)) == 9 else document))


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=6)
names = st.sampled_from(["device", "Value", "meta.x", "setting.x", "DTYPE", "size", "N", "n", "a\nb"]) | texts
setting_values = st.sampled_from(["True", "1.0", "'", "'=", "=x", " x"]) | texts | st.booleans() | st.integers()
devices = st.sampled_from(["unknown", "cpu", "cpu/arm64/Chip, rev/2", "cpu//Chip", "tpu/v5", "/x86_64", "my box"])


@examples
@given(texts.filter(bool), st.dictionaries(names, setting_values, max_size=3), devices, st.floats(1e-12, 1e12))
def test_plain_csv_keeps_any_case(read, benchmark, chosen, device, value):
    case = Case(benchmark=benchmark, settings=chosen)
    measurement = Measurement(metric="score", value=value, unit="points", better="higher")
    written = Results(device=Device.parse(device), cases=[CaseResult(case=case, measurements=[measurement])])
    [results] = read(WRITERS["csv"]([written]))
    assert (results.device, results.timestamp) == (written.device, written.timestamp)
    assert [(result.case.id, result.measurements) for result in results.cases] == [(case.id, [measurement])]

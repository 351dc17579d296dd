"""What the gate makes of imported files."""

import json
import unicodedata

import pytest

from bench_ci.commands.gate import GateOptions, gate
from bench_ci.commands.targets import update_targets
from bench_ci.commands.upload import upload
from bench_ci.formats.registry import WRITERS

HEADER = "benchmark,metric,value,unit"


@pytest.fixture
def verdicts(save):
    def verdicts(content, baseline=None):
        old = None if baseline is None else str(save(baseline, "old"))
        report, _ = gate(GateOptions([str(save(content, "new"))], baseline=old))
        return sorted((row.metric, row.verdict) for row in report.rows)

    return verdicts


def timed(*rows):
    lines = (f"2026-01-05T10:00:{second:02}Z,b,{row}\n" for second, row in enumerate(rows))
    return f"timestamp,{HEADER},target,meta.status,commit\n" + "".join(lines)


SLOW, FAST, MEMORY = "latency,9,ms,1,,a", "latency,1,ms,1,,a", "peak_memory,1,MB,1,,a"
BOTH_PASS = [("latency", "pass"), ("peak_memory", "pass")]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([SLOW, MEMORY], [("latency", "regressed"), ("peak_memory", "pass")]),
        ([SLOW, MEMORY, MEMORY], [("latency", "regressed"), ("peak_memory", "pass")]),
        ([SLOW, MEMORY, FAST], BOTH_PASS),
        ([SLOW, "peak_memory,,,,skipped,a"], [("latency", "regressed")]),
        (["accuracy,2,ratio,,,a", FAST], [("accuracy", "wrong"), ("latency", "pass")]),
        (["latency,timeout,ms,1,,a", MEMORY], [("latency", "error"), ("peak_memory", "pass")]),
        (["Latency,1,ms,1,killed,a", MEMORY], [("latency", "error"), ("peak_memory", "pass")]),
        (["Latency,timeout,ms,1,,a", MEMORY, FAST], BOTH_PASS),
        (["Peak Memory,,MB,1,oom,a", MEMORY, FAST], BOTH_PASS),
        (["status,,,,error,a", FAST, MEMORY], BOTH_PASS),
        ([FAST, "status,,,,error,a"], [("latency", "error")]),
        ([SLOW, "peak_memory,1,MB,1,,next"], [("peak_memory", "pass")]),
    ],
)
def test_a_later_row_supersedes_only_its_own_metric(verdicts, read, rows, expected):
    assert verdicts(timed(*rows)) == expected
    assert verdicts(WRITERS["csv"](read(timed(*rows)))) == expected


def test_a_baseline_whose_rows_have_their_own_times_has_every_metric(verdicts):
    old, new = timed("latency,1,ms,,,a", "peak_memory,1,MB,,,a"), timed("latency,9,ms,,,b", "peak_memory,1,MB,,,b")
    assert verdicts(new, old) == [("latency", "regressed"), ("peak_memory", "pass")]


def test_each_metric_of_rows_with_their_own_times_gets_a_target(save, tmp_path):
    lines, _ = update_targets([str(save(timed(FAST, MEMORY)))], tmp_path / "t.yaml", [], loosen=False)
    assert [line.split(": ")[1] for line in lines] == ["b latency", "b peak_memory"]


def test_folders_of_files_without_times_pair_up(save, tmp_path):
    for side, values in {"old": (1, 5), "new": (2, 5)}.items():
        save(f"{HEADER}\nb,peak_memory,1,MB\n", f"{side}/z.csv")
        for name, value in enumerate(values):
            save({"avg_latency": value, "latencies": [value]}, f"{side}/{name}.json")
            save(f"{HEADER}\nb,latency,{value},s\n", f"{side}/{name}.csv")
    report, _ = gate(GateOptions([str(tmp_path / "new")], baseline=str(tmp_path / "old")))
    assert sorted((row.case, row.baseline, row.verdict) for row in report.rows) == [
        *[("b", 1, "regressed"), ("b", 5, "pass"), ("b", 1e6, "pass")],
        *[("latency", 1, "regressed"), ("latency", 5, "pass")],
    ]


def v3(name, value, suite="suite", arguments=None, **notes):
    return {
        "benchmark": {"name": suite, "extra_info": {"args": arguments}},
        "model": {"name": "m"},
        "metric": {"name": name, "benchmark_values": [value], "extra_info": notes},
    }


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        *((word, "error") for word in ["killed", "segfault", "fail_accuracy", "timed out", "mismatch", "ERROR"]),
        *((word, "new") for word in ["", "ok", "PASS", "Success"]),
        ("Skipped", "skipped"),
    ],
)
def test_only_a_known_success_is_a_success(verdicts, status, verdict):
    for column in ("meta.status", "status", "STATUS"):
        assert verdicts(f"{HEADER},{column}\nb,latency,1,ms,{status}\n") == [("latency", verdict)]
    assert verdicts([v3("latency_ms", 1, status=status)]) == [("latency", verdict)]


def test_a_status_outweighs_a_good_accuracy_or_latency(verdicts):
    assert verdicts(f"{HEADER},meta.status\nb,accuracy,0.1,ratio,mismatch\n") == [("latency", "error")]
    assert ("accuracy", "wrong") in verdicts([v3("latency_ms", 1, status="wrong")])


def test_a_setting_called_status_can_hold_anything(cases):
    assert cases(f"{HEADER},setting.status\nb,latency,1,ms,404\n")["b[status=404]"].status == "ok"


@pytest.mark.parametrize(
    ("metric", "status"), [("TTFT", "error"), ("p99_itl", "error"), ("cpu_time", "error"), ("std_ttft", "ok")]
)
def test_a_time_of_zero_is_no_measurement(cases, metric, status):
    assert cases(f"{HEADER}\nb,{metric},0,ms\n")["b"].status == status
    assert cases([v3(f"{metric}_ms", 0)])["m"].status == status


def test_a_compile_time_of_zero_is_left_out_unless_it_has_a_target(verdicts):
    rows = f"{HEADER},target\nb,latency,1,s,\nb,compilation_time,0,s,"
    assert (verdicts(rows + "\n"), verdicts(rows + "30\n")) == ([("latency", "new")], [("latency", "error")])


def dashboard(milliseconds, counts=None, **arguments):
    arguments = {"model": "m", "num_prompts": 100, "result_filename": "a.json", "port": 8000} | arguments
    counts = counts or {"completed": 100, "failed": 0}
    figures = {"median_ttft_ms": milliseconds, "median_tpot_ms": 0}
    return [v3(name, value, "vLLM benchmark", arguments, **counts) for name, value in figures.items()]


@pytest.mark.parametrize(
    "counts", [{"completed": 0, "failed": 100}, {"completed": 1, "failed": 99}, {"completed": 99, "num_prompts": 100}]
)
def test_failed_requests_fail(verdicts, counts):
    assert ("latency", "error") in verdicts(dashboard(4, counts), dashboard(40))


def test_only_what_shapes_the_work_tells_vllm_cases_apart(verdicts, cases):
    other = dashboard(80, result_filename="b.json", port=8001, request_id_prefix="bench-1f-", hf_token="secret")
    assert verdicts(other, dashboard(40)) == [("median_ttft", "regressed")]
    assert list(cases(dashboard(40, request_rate=4.0))) == ["m[args.num_prompts=100,args.request_rate=4]"]


@pytest.mark.parametrize("old", ["a,latency,1,ms,cpu", "b,latency,1,ms,cuda", "b,latency,timeout,ms,cpu"])
def test_a_baseline_file_of_which_nothing_matches_fails(verdicts, old):
    assert ("latency", "error") in verdicts(f"{HEADER},device\nb,latency,9,ms,cpu\n", f"{HEADER},device\n{old}\n")


def test_a_timing_that_only_the_baseline_has_is_missing(verdicts):
    memory = f"{HEADER}\nb,peak_memory,1,MB\n"
    old = f"{memory}b,latency,1,ms\nb,compilation_time,3,s\n"
    assert sorted(verdicts(memory, old)) == [("latency", "missing"), ("peak_memory", "pass")]


@pytest.mark.parametrize(
    ("name", "judged"),
    [("a/real_time", False), ("a/8/manual_time/threads:2", False), ("a/8", True), ("real_time/8", True)],
)
def test_google_benchmark_is_judged_by_the_time_that_it_declares(verdicts, name, judged):
    def report(real, cpu):
        return {"context": {}, "benchmarks": [{"name": name, "real_time": real, "cpu_time": cpu, "time_unit": "us"}]}

    assert verdicts(report(200, 6), report(200, 3)) == [("cpu_time", "regressed")] * judged + [("latency", "pass")]
    assert ("latency", "regressed") in verdicts(report(400, 3), report(200, 3))


@pytest.mark.parametrize("content", ["", {"machine_info": {}, "benchmarks": []}])
def test_a_session_in_which_no_test_ran_is_named_and_left_out(save, tmp_path, caplog, refusal, content):
    save(f"{HEADER},target\nb,latency,1,ms,1\n", "all/r.csv")
    save(content, "all/shard-2.json")
    assert gate(GateOptions([str(tmp_path / "all")]))[0].verdict == "pass"
    assert "shard-2.json" in caplog.text
    assert refusal(content).startswith("input is ")


@pytest.mark.parametrize(
    ("delimiter", "value", "sizes", "expected"),
    [
        (",", "1.5", ["1,024", "8,192"], ["1024", "8192"]),
        (",", "1.5", ["512", "16,384"], ["512", "16384"]),
        (",", "1.5", ["3,224,224", "128,256"], ["3,224,224", "128,256"]),
        (",", "1.5", ["'1,024", "1.024"], ["1,024", "1.024"]),
        (",", "1.5", ["1\u00a0024", "16 384"], ["1024", "16384"]),
        (";", "1,5", ["1.024", "0,5", "1,024"], ["1024", "0.5", "1.024"]),
    ],
)
def test_a_setting_with_a_thousands_separator(cases, delimiter, value, sizes, expected):
    rows = [HEADER + ",n", *(f'b,latency,"@",s,"#{number}"' for number in range(len(sizes)))]
    text = "\n".join(rows).replace(",", delimiter).replace("@", value)
    for number, size in enumerate(sizes):
        text = text.replace(f"#{number}", size)
    assert list(cases(text)) == [f"b[n={size}]" for size in expected]


def test_a_setting_that_the_file_cannot_settle_is_refused(refusal):
    assert refusal(f'{HEADER},n\nb,latency,1,s,"1,024"\n').startswith("input:2: '1,024' is ambiguous")


def test_decomposed_accents_are_the_same_letters(cases):
    record = v3("latency_ms", 1) | {"model": {"name": "é", "extra_info": {"é": {"ü": "ñ"}}}}
    suite = [{"tool": "go", "benches": [{"name": "é", "unit": "s", "value": 1}]}]
    history = {"lastUpdate": 1, "entries": {"é": suite, "ü": suite}}
    texts = [json.dumps(document, ensure_ascii=False) for document in (record, history)]
    for text in [*texts, f"{HEADER},é\né,latency,1,s,é\n"]:
        assert list(cases(unicodedata.normalize("NFD", text))) == list(cases(text))


def test_a_target_with_decomposed_accents_finds_its_case(save):
    text = "device: {}\ntargets: [{benchmark: é, case: {ü: ñ}, metric: latency, value: 1, unit: ms}]\n"
    targets = save(unicodedata.normalize("NFD", text), "t.yaml")
    report, _ = gate(GateOptions([str(save(f"{HEADER},ü\né,latency,9,ms,ñ\n"))], targets))
    assert [(row.case, row.verdict) for row in report.rows] == [("é[ü=ñ]", "regressed")]


@pytest.mark.parametrize(
    ("rows", "fails"),
    [
        ([SLOW, "status,,,,killed,a", MEMORY], True),
        (["status,,,,killed,a", MEMORY], True),
        ([SLOW, "status,,,,killed,a", FAST], False),
    ],
)
def test_a_failure_of_the_whole_case_stands_until_it_is_timed_again(verdicts, rows, fails):
    assert (("latency", "error") in verdicts(timed(*rows))) == fails


def test_without_commits_an_old_row_stands_in_for_nothing(verdicts):
    rows = "b,latency,1,ms,1,2026-01-01\nb,peak_memory,1,MB,1,2026-06-01\n"
    assert verdicts(f"{HEADER},target,timestamp\n{rows}") == [("peak_memory", "pass")]


def test_a_wrong_status_outweighs_a_small_error(verdicts):
    assert ("accuracy", "wrong") in verdicts(f"{HEADER},status\nb,accuracy,0.5,ratio,wrong\n")


@pytest.mark.parametrize(
    "files",
    [
        [
            f"{HEADER},target\nb,latency,1,ms,1\nb,peak_memory,oom,MB,5\n",
            f"{HEADER},target\nb,speedup,1,x,1\nb,latency,1,ms,1\n",
        ],
        [
            f"{HEADER},target,commit,timestamp\nb,latency,1,ms,1,fff1234,2026-01-05\nb,latency,9,ms,1,aaa1234,2026-01-05\n"
        ],
    ],
    ids=["undated", "tied"],
)
def test_what_fails_as_files_fails_from_a_store(save, tmp_path, files):
    paths, store = [str(save(text, f"{number}.csv")) for number, text in enumerate(files)], str(tmp_path / "store")
    for path in paths:
        upload([path], store)
    assert [gate(GateOptions(sources))[0].verdict for sources in (paths, [store])] == ["fail", "fail"]

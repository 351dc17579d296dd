import gzip
from datetime import datetime, timezone

import pytest

from bench_ci.model.device import Device
from bench_ci.model.results_file import dump_results

HEADER = "benchmark,metric,value,unit\n"
CLEAN = """\
benchmark,metric,value,unit,device,commit,timestamp,target,dropout,fused
gemv,latency,1.05,ms,cpu/x86_64,abc,2024-01-25T10:30:00Z,1.1,0.5,true
gemv,memory_bandwidth,1234.5,GB/s,cpu/x86_64,abc,2024-01-25T10:30:00Z,,0.5,true
"""
HEAD, *ROWS = CLEAN.splitlines(keepends=True)
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "title": "Nightly run, second try\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "upper case": HEAD.upper() + "".join(ROWS).replace("latency", "Latency").replace("true", "TRUE"),
    "spaces": CLEAN.replace(",", " , "),
    "joined files": HEAD + ROWS[0] + "\ufeff" + HEAD + ROWS[1],
    "row numbers": f",{HEAD}0,{ROWS[0]}1,{ROWS[1]}",
    "comment": CLEAN + "# measured on Monday, twice\n",
    "other units": CLEAN.replace("1.05,ms", "1050,microseconds").replace(",1.1,", ",1100,"),
    "gzip": gzip.compress(CLEAN.encode()),
}


def test_reads_every_column(read):
    [results] = read(CLEAN)
    [result] = results.cases
    latency = result.measurement("latency")
    assert (results.imported_from, results.planned, results.revision.commit) == ("csv", [], "abc")
    assert results.device == Device(kind="cpu", arch="x86_64")
    assert results.timestamp == datetime(2024, 1, 25, 10, 30, tzinfo=timezone.utc)
    assert result.case.id == "gemv[dropout=0.5,fused=true]"
    assert (latency.value, latency.unit, latency.better, latency.target) == (0.00105, "s", "lower", 0.0011)
    assert result.measurement("memory_bandwidth").target is None


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_file_is_saved_changes_no_byte(read, way):
    assert list(map(dump_results, read(SAVED[way], "other"))) == list(map(dump_results, read(CLEAN)))


def test_another_value_gives_another_id(read):
    assert read(CLEAN)[0].id != read(CLEAN.replace("1.05", "1.06"))[0].id


def test_groups_by_device_commit_and_time_in_the_order_of_the_file(read):
    rows = ["cpu,z,", "cpu,a,", "cuda,a,", "cpu,a,2024-01-01", "cpu,z,"]
    found = read("device,commit,timestamp," + HEADER + "".join(f"{row},b,latency,1,s\n" for row in rows))
    assert [(r.device.id, r.revision.commit, r.timestamp is None) for r in found] == [
        ("cpu", "z", True),
        ("cpu", "a", True),
        ("cuda", "a", True),
        ("cpu", "a", False),
    ]


def test_repeated_rows_are_rounds(cases):
    [latency] = cases(HEADER + "b,latency,1,s\nb,latency,9000,ms\nb,latency,2,s\n")["b"].measurements
    assert (latency.value, latency.rounds) == (2, [1, 9, 2])


def test_notes_and_default_settings_do_not_split_a_case(cases):
    found = cases("meta.host,backend," + HEADER + "h,eager,b,latency,1,s\n,,b,speedup,2,\n")
    assert (list(found), found["b"].meta) == (["b"], {"host": "h"})


@pytest.mark.parametrize("value", ["", "nan", "inf", "-inf", "1e999", "0", "-1", "N/A", "#DIV/0!", "timeout", "OOM"])
def test_a_failure_is_an_error_even_beside_a_good_row(cases, value):
    result = cases(HEADER + f"b,latency,{value},ms\nb,latency,2,ms\n")["b"]
    assert (result.status, result.measurement("latency").value) == ("error", 0.002)
    assert "latency" in result.reason


def test_zero_fails_a_rate_but_not_a_count(cases):
    found = cases(HEADER + "a,throughput,0,iter/sec\nb,graph_breaks,0,\n")
    assert (found["a"].status, found["b"].status) == ("error", "ok")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("peak_memory,2,MiB", ("peak_memory", 2**21, "B", "lower")),
        ("memory_bandwidth,500,MB/sec", ("memory_bandwidth", 0.5, "GB/s", "higher")),
        ("Flops Utilization,40,%", ("flops_utilization", 0.4, "ratio", "higher")),
        ("TTFT,20,ns/iter", ("TTFT", 2e-8, "s", "lower")),
        ("Throughput,5,ITER/SEC", ("throughput", 5, "iter/sec", "higher")),
        ("work,5,ops/ms", ("work", 5, "ops/ms", "higher")),
        ("work,5,TFLOPS", ("work", 5, "TFLOPS", "higher")),
        ("instructions,5,count", ("instructions", 5, "count", "lower")),
    ],
)
def test_units_and_directions(cases, row, expected):
    [found] = cases(f"{HEADER}b,{row}\n")["b"].measurements
    assert (found.metric, found.value, found.unit, found.better) == expected


@pytest.mark.parametrize(("value", "status"), [("0.2", "pass"), ("1.5", "wrong"), ("nan", "wrong")])
def test_accuracy_is_a_check(cases, value, status):
    assert cases(f"{HEADER}b,accuracy,{value},ratio\n")["b"].accuracy.status == status


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('b,latency,"1,234",s\nc,latency,0.5,s\n', 1234),
        ("b,latency,1.234,s\n", 1.234),
        ("b;latency;1,234;s\n", 1.234),
        ("b;latency;1.234;s\nc;latency;0,5;s\n", 1234),
        ("b;latency;1.234;s\nc;latency;0.5;s\n", 1.234),
        ("b;latency;1 234,5;s\n", 1234.5),
        ("b;latency;1,5E-03;s\n", 0.0015),
    ],
)
def test_the_rest_of_the_file_settles_a_separator(cases, text, expected):
    header = HEADER.replace(",", text[1])
    assert cases(header + text)["b"].measurement("latency").value == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-25 12:00",
        "2024-01-25T13:00:00+01:00",
        "2024/1/25 12:00:00 UTC",
        "25.01.2024 12:00",
        "1/25/24 12:00 PM",
        "25/01/2024 12:00",
        "Thu, 25 Jan 2024 13:00:00 GMT+1",
        "January 25, 2024 12:00",
        "1706184000",
        "1706184000000",
        "45316.5",
    ],
)
def test_date_spellings(read, spelling):
    [results] = read(f'timestamp,{HEADER}"{spelling}",b,latency,1,s\n')
    assert results.timestamp == datetime(2024, 1, 25, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize(("other", "month"), [("25/02/2024", 2), ("01/25/2024", 1)])
def test_the_rest_of_the_file_settles_day_and_month(read, other, month):
    found = read(f"timestamp,{HEADER}01/02/2024,b,latency,1,s\n{other},b,latency,1,s\n")
    assert found[0].timestamp.month == month


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (HEADER + 'b,latency,"1,234",s\n', 2, "'1,234' is ambiguous"),
        (HEADER.replace(",", ";") + "b;latency;1.234;s\n", 2, "'1.234' is ambiguous"),
        ("title\n" + HEADER + "\nb,latency,fast,s\n", 4, "'fast' is not a number"),
        (HEADER + '"two\nlines",latency,1,s\nb,latency,1_0,s\n', 4, "not a number"),
        (HEADER + "b,latency,1,\n", 2, "needs a unit"),
        (HEADER + "b,latency,1,GB\n", 2, "cannot convert"),
        (HEADER + "b,memory_bandwidth,1,Gb/s\n", 2, "bits or bytes"),
        (HEADER + "b,score,1,points\n", 2, "meta.better"),
        (HEADER + "b,accuracy,76,%\n", 2, "top1_accuracy"),
        (HEADER + "b,work,1,s\nb,work,1,B\n", 3, "earlier row"),
        (HEADER + "b,latency,1,5,ms\n", 2, "this row has 5"),
        (HEADER + ",latency,1,s\n", 2, "no name"),
        (HEADER + 'b,latency,1,s\n"c,latency,1,s\n', 3, "quotes"),
        (HEADER, 1, "no rows"),
        ("benchmark,metric,value\nb,latency,1\n", 1, "no column 'unit'"),
        ("Value," + CLEAN, 1, "given twice"),
        (HEAD + ROWS[0][:23], 2, "cut short"),
        ("target," + HEADER + "#REF!,b,latency,1,s\n", 2, "target '#REF!'"),
        ("target," + HEADER + "-1,b,latency,1,s\n", 2, "not negative"),
        ("target," + HEADER + "1,b,latency,1,s\n2,b,latency,1,s\n", 3, "another target"),
        ("meta.better," + HEADER + "higher,b,latency,1,s\n", 2, "lower is better"),
        ("timestamp," + HEADER + "01/02/2024,b,latency,1,s\n", 2, "ambiguous"),
        ("timestamp," + HEADER + "2024-01-02 10:00 CST,b,latency,1,s\n", 2, "time zone"),
        ("timestamp," + HEADER + "March 2024,b,latency,1,s\n", 2, "not a date"),
        ((HEADER + "café,latency,1,s\n").encode("latin-1"), 2, "UTF-8"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(refusal, text, line, cause):
    message = refusal(text)
    assert message.startswith(f"input:{line}: ")
    assert cause in message

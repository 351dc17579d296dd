from xml.etree.ElementTree import fromstring, parse

import pytest
from helpers import bench_ci, write

from bench_ci.model.command import Command
from bench_ci.model.verdict import WORST_FIRST, Report, Row
from bench_ci.report.junit import junit_xml

HEADER = "benchmark,metric,value,unit,target\n"


def row(case, verdict, device="cpu", **fields):
    return Row(case, case, device, "latency", verdict, value=0.002, unit="s", **fields)


def outcomes(root):
    return {test.get("name"): test[0].tag for test in root.iter("testcase")}


@pytest.mark.parametrize("strict", [False, True])
def test_each_verdict_has_its_outcome(strict):
    root = fromstring(junit_xml(Report([row(verdict, verdict) for verdict in WORST_FIRST]), strict))
    expected = dict.fromkeys(["wrong", "missing", "regressed", "incomparable"], "failure")
    expected |= {"error": "error", "skipped": "skipped", "inconclusive": "failure" if strict else "skipped"}
    expected |= dict.fromkeys(["improved", "pass", "new"], "system-out")
    assert outcomes(root) == {f"{verdict} latency": tag for verdict, tag in expected.items()}
    counts = {name: int(root[0].get(name)) for name in ("tests", "failures", "errors", "skipped")}
    assert counts == {"tests": 10, "failures": 4 + strict, "errors": 1, "skipped": 2 - strict}


def test_a_failure_says_what_happened_and_how_to_see_it_again():
    failed = row("b", "regressed", change=0.5, reason="too slow", details=["mm"], rerun=Command("run", ("b.py",)))
    assert fromstring(junit_xml(Report([failed]), False)).find(".//failure").text.splitlines() == [
        "regressed: latency 2.00 ms +50.0%: too slow",
        "mm",
        "rerun: bench-ci run b.py",
    ]


def test_no_two_tests_share_a_class_and_a_name():
    root = fromstring(junit_xml(Report([row("b", "pass"), row("b", "regressed"), row("b", "pass", "cuda")]), False))
    assert [(test.get("classname"), test.get("name")) for test in root.iter("testcase")] == [
        ("cpu", "b latency"),
        ("cpu", "b latency (2)"),
        ("cuda", "b latency"),
    ]


def test_users_text_stays_text():
    text = '"/><testcase name="é">]]>&amp;'
    root = fromstring(junit_xml(Report([row(text, "error", text, details=["\x1b[0m\0\udce9"])], [text]), False))
    assert (outcomes(root), root[0].get("name"), root[0][-1].text) == ({f"{text} latency": "error"}, text, text)
    assert root.find(".//error").text.endswith("\ufffd[0m\ufffd\ufffd")


@pytest.mark.parametrize("rows", [[], [row("b", "skipped")]])
def test_nothing_measured_is_a_failure(rows):
    assert outcomes(fromstring(junit_xml(Report(rows), False)))["(run) measured"] == "failure"


def test_the_file_follows_the_command_and_is_never_left_from_an_earlier_one(tmp_path):
    out = tmp_path / "new" / "bench.xml"
    for command, value, code, expected in [
        ("gate", "9", 1, {"b latency": "failure"}),
        ("gate", "1", 0, {"b latency": "system-out"}),
        ("gate", "fast", 2, {"(run) measured": "failure"}),
        ("history", "1", 0, {"b latency": "system-out"}),
    ]:
        source = write(tmp_path / "r.csv", f"{HEADER}b,latency,{value},ms,1\n")
        assert bench_ci(command, source, "--junit", out).code == code
        assert outcomes(parse(out)) == expected


def test_a_file_that_cannot_be_written_is_refused_before_measuring(tmp_path):
    done = bench_ci("run", "absent.py", "--junit", tmp_path, cwd=tmp_path)
    assert (done.code, f"cannot write {tmp_path}" in done.err) == (2, True)

import csv
import io
import json

import pytest
from helpers import bench_ci

from bench_ci.formats.registry import WRITERS
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.results import CaseResult, Check, Measurement, Results
from bench_ci.model.results_file import dump_results

LATENCY = Measurement(metric="latency", value=2.5e-6, unit="s", better="lower", target=3e-6)
BANDWIDTH = Measurement(metric="memory_bandwidth", value=12.5, unit="GB/s", better="higher")
GEMV = Case(benchmark="gemv", settings={"M": 8, "dtype": "int8", "backend": "inductor", "freezing": True})
RESULTS = Results(
    device=Device(kind="cuda", arch="Some GPU", name="Some GPU"),
    planned=[GEMV, Case(benchmark="lost")],
    cases=[
        CaseResult(case=GEMV, measurements=[LATENCY, BANDWIDTH], accuracy=Check(status="pass", value=0.1)),
        CaseResult(case=Case(benchmark="crashed"), status="error", reason="killed", measurements=[LATENCY]),
        CaseResult(case=Case(benchmark="wrong"), measurements=[LATENCY], accuracy=Check(status="wrong")),
        CaseResult(case=Case(benchmark="skipped"), status="skipped", reason="no int8", known_failure="old"),
    ],
)


@pytest.mark.parametrize("name", WRITERS)
def test_numbers_and_failures_survive(read, name):
    [results] = read(WRITERS[name]([RESULTS]))
    found = {result.case.id: result for result in results.cases}
    assert (results.imported_from, results.device) == (name, RESULTS.device)
    assert (found[GEMV.id].status, found[GEMV.id].measurements) == ("ok", [LATENCY, BANDWIDTH])
    assert (found["crashed"].status, found["lost"].status) == ("error", "error")
    assert found["wrong"].accuracy.status == "wrong"


@pytest.mark.parametrize("name", ["csv", "pytorch-v3"])
def test_skips_reasons_and_checks_survive(cases, name):
    found = cases(WRITERS[name]([RESULTS]))
    skipped = found["skipped"]
    assert (skipped.status, skipped.reason, skipped.known_failure) == ("skipped", "no int8", "old")
    assert (found["crashed"].reason, found[GEMV.id].accuracy.value) == ("killed", 0.1)


@pytest.mark.parametrize("name", ["csv", "gpt-fast"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=A1", "\r=A1", " =A1"])
def test_no_cell_can_be_a_formula(name, text):
    case = Case(benchmark=text, settings={text: text, "dtype": text})
    measurement = Measurement(metric=text, value=1, unit=text, better="lower")
    result = CaseResult(case=case, status="error", reason=text, meta={"note": text}, measurements=[measurement])
    written = WRITERS[name]([Results(device=Device(name=text), revision={"commit": text}, cases=[result])])
    cells = [cell for row in csv.reader(io.StringIO(written)) for cell in row]
    assert sum(cell.startswith("'") for cell in cells) >= 4
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_gpt_fast_has_pytorchs_columns():
    header, _, row, *_ = WRITERS["gpt-fast"]([RESULTS]).splitlines()
    assert header == "name,metric,target,actual,dtype,device,arch,is_model"
    assert row == '"gemv[M=8,backend=inductor,freezing=true]",memory_bandwidth(GB/s),,12.5,int8,cuda,Some GPU,False'


def test_the_command_writes_to_standard_output_or_a_file(save, tmp_path):
    source, out = save(dump_results(RESULTS)), tmp_path / "new" / "out.json"
    printed = bench_ci("export", source, "--format", "pytorch-v3")
    saved = bench_ci("export", source, "--format", "pytorch-v3", "--out", out)
    assert (printed.code, saved.code, saved.out) == (0, 0, "")
    assert printed.json == json.loads(out.read_text())
    record = printed.json[0]
    assert record["model"] == {"name": "gemv", "backend": "inductor", "extra_info": {"M": "8", "freezing": "true"}}
    assert (record["schema_version"], record["metric"]["benchmark_values"]) == ("v3", [2.5e-6])


def test_the_command_writes_through_a_link(save, tmp_path):
    link, real = tmp_path / "link", save("old", "real")
    link.symlink_to(real)
    assert bench_ci("export", save(dump_results(RESULTS)), "--format", "csv", "--out", link).code == 0
    assert link.is_symlink()
    assert real.read_text().startswith("benchmark,")


@pytest.mark.parametrize(("name", "message"), [("gptfast", "did you mean 'gpt-fast'"), ("csv", "no results")])
def test_the_command_refuses(save, name, message):
    done = bench_ci("export", save(dump_results(Results())), "--format", name)
    assert (done.code, done.out) == (2, "")
    assert message in done.err

import io

import pytest

from bench_ci.gate.judge import Standards, judge
from bench_ci.model.case import Case
from bench_ci.model.metrics import METRICS
from bench_ci.model.results import CaseResult, Check, Measurement, Results
from bench_ci.report.terminal import print_report


def case(model, **settings):
    return Case(benchmark="timm", settings={"model": model, "backend": "inductor"} | settings)


def ran(case, accuracy="pass", **values):
    measurements = [
        Measurement(metric=metric, value=value, unit=METRICS[metric].unit, better=METRICS[metric].better)
        for metric, value in ({"latency": 1.0} | values).items()
    ]
    return CaseResult(case=case, measurements=measurements, accuracy=Check(status=accuracy))


def shard(*records, lost=(), suites=None):
    planned = [*(record.case for record in records), *lost]
    return Results(planned=planned, cases=list(records), suites={"timm": "timm"} if suites is None else suites)


@pytest.fixture
def report():
    first = shard(
        ran(case("a"), speedup=2, compilation_time=10, peak_memory=100),
        ran(case("b", batch_size=8), "unchecked", speedup=8, compilation_time=30, peak_memory=100),
        ran(case("wrong"), "wrong", speedup=100, compilation_time=1, peak_memory=1),
    )
    second = shard(
        ran(case("a", backend="eager"), peak_memory=150),
        CaseResult(case=case("crashed"), status="error", reason="segfault"),
        CaseResult(case=case("skipped"), status="skipped", reason="not here"),
        lost=[case("lost")],
    )
    return judge([first, second], Standards())


def test_failures_count_against_the_pass_rate_and_stay_out_of_the_means(report):
    stream = io.StringIO()
    print_report(report, stream)
    assert (
        "timm[backend=inductor]: 1 of 5 models pass (20%), 1 unchecked; speedup 4.00x over 2; "
        "compile 20.0 s over 2; memory ratio 1.50x over 1."
    ) in stream.getvalue().splitlines()


def test_json_gives_each_mean_with_its_count(report):
    (summary,) = report.as_json()["suites"]
    assert summary["speedup"] == {"value": pytest.approx(4), "models": 2}
    assert summary["memory_ratio"] == {"value": pytest.approx(1.5), "models": 1}


def test_settings_are_summarised_apart_and_eager_has_no_ratio_to_itself():
    records = [ran(case(model, backend=backend), peak_memory=9) for model in "ab" for backend in ("eager", "inductor")]
    eager, compiled = judge([shard(*records)], Standards()).suites
    assert (eager.settings, eager.models, eager.memory_ratio) == ("", 2, None)
    assert (compiled.settings, compiled.memory_ratio.models) == ("backend=inductor", 2)


def test_a_users_own_benchmarks_are_no_suite():
    assert not judge([shard(ran(case("a")), ran(case("b")), suites={})], Standards()).suites

import numpy as np
import pytest
from made_up import record
from made_up_nights import analysed, changes, night, noisy, write_csv

from bench_ci.history.analysis import analyse
from bench_ci.history.loading import load_timelines
from bench_ci.model.command import Command


@pytest.fixture
def judged(tmp_path):
    def judge(series, metric="latency", unit="ms", **options):
        series = series if isinstance(series, dict) else {"gemv": series}
        return analyse(load_timelines([str(write_csv(tmp_path / "h.csv", series, metric, unit))])[0], **options)

    return judge


def found(analysis, verdict=None):
    everything = [one.change for one in analysis.findings[0]]
    return [(one.verdict, one.commit, one.raised_at) for one in everything if verdict in (None, one.verdict)]


def suite(count, sigma=0.01, nights=60):
    return {f"case{number}": noisy(nights, sigma, seed=number) for number in range(count)}


def test_a_large_step_is_raised_on_its_third_night(judged):
    (one,) = judged(noisy(at30=0.3)).findings[0]
    change = one.change
    assert (change.verdict, change.kind, change.commit, change.raised_at) == ("regressed", "step", "c30", "c32")
    assert (change.good, change.bad, change.status) == ("c29", "c30", "open")
    assert change.ratio == pytest.approx(1.3, abs=0.02)


def test_direction_follows_the_metric(judged):
    assert found(judged(noisy(at30=0.3), "throughput", "ops/s")) == [("improved", "c30", "c32")]
    assert found(judged(noisy(at30=-0.3), "throughput", "ops/s")) == [("regressed", "c30", "c32")]


@pytest.mark.parametrize("nights", [[30], [30, 31], [59], [10, 25, 26, 40, 58]])
@pytest.mark.parametrize("sigma", [0, 0.01])
def test_spikes_are_no_change(judged, nights, sigma):
    values = noisy(sigma=sigma)
    values[nights] *= 3
    assert [one.change.status for one in judged(values).findings[0]] == ["suspected"] * (59 in nights)


def test_a_step_below_the_threshold_is_no_change(judged):
    values = noisy(sigma=0.001, at30=0.02)
    assert found(judged(values)) == []
    assert [commit for _, commit, _ in found(judged(values, threshold=0.01))] == ["c30"]


def test_a_large_earlier_step_does_not_blind_it(judged):
    assert [one[:2] for one in found(judged(noisy(at20=9, at32=0.08)))] == [("regressed", "c20"), ("regressed", "c32")]


@pytest.mark.parametrize("nightly", [0.0003, 0.001, 0.003])
def test_slow_drift_is_one_change(judged, nightly):
    values = noisy(300, 0.007) * np.exp(nightly * np.maximum(np.arange(300) - 40, 0))
    (one,) = judged(values).findings[0]
    assert (one.change.verdict, one.change.kind, one.change.status) == ("regressed", "drift", "open")
    assert one.change.ratio > 1.04


def test_a_small_step_shows_among_machines_of_mixed_speed(judged):
    machines = np.random.default_rng(1).choice([1, 1.3], 80, p=[0.7, 0.3])
    assert found(judged(noisy(80) * machines)) == []
    (one,) = judged(noisy(80, at50=0.08) * machines).findings[0]
    assert one.change.verdict == "regressed" and 45 <= int(one.change.good[1:]) < 50 <= int(one.change.bad[1:])


def test_false_findings_are_rare_in_the_whole_project(judged):
    series = suite(300, sigma=0.04, nights=120)
    assert judged(series).report(replay=True).verdict == "inconclusive"
    assert found(judged(series, suite_wide=True)) == []
    series["case0"][80:] *= 1.5
    assert [one[:2] for one in found(judged(series, suite_wide=True))] == [("regressed", "c80")]


def test_a_count_changes_at_once_and_a_constant_size_when_it_repeats(judged):
    assert found(judged([0] * 10 + [1], "graph_breaks", "count")) == [("regressed", "c10", "c10")]
    assert found(judged([1000] * 10 + [1001] * 20, "instructions", "count")) == [("regressed", "c10", "c10")]
    assert found(judged([500] * 10 + [505] * 20, "peak_memory", "MB")) == [("regressed", "c10", "c11")]
    assert found(judged([500] * 10 + [900] + [500] * 9, "peak_memory", "MB")) == []


def test_a_count_that_flickers_is_noise(judged):
    assert len(found(judged([2, 2, 2, 2, 3] * 12, "graph_breaks", "count"), "regressed")) == 1


def test_recovery_closes_the_alert(judged):
    done = judged(noisy(at20=0.25, at40=-0.2))
    (alert,) = done.alerts()
    assert (alert.status, alert.changes[0].recovered_at) == ("recovered", "c40")
    assert (done.report().verdict, done.report(replay=True).verdict) == ("pass", "fail")
    assert judged(noisy(at20=1, at40=-0.2)).alerts()[0].status == "open"


def test_the_end_of_a_lucky_spell_is_no_regression(judged):
    assert judged(noisy(at20=-0.2, at24=0.25)).alerts() == []


def test_changes_at_one_commit_are_one_alert(judged):
    series = suite(30, sigma=0.02)
    for number in range(8):
        series[f"case{number}"][30:] *= 1.1
    alerts = judged(series).alerts()
    assert [(alert.commit, len(alert.changes)) for alert in alerts if alert.status == "open"] == [("c30", 8)]


def test_movement_of_the_whole_run_is_not_noise_in_each_series(judged):
    machine = noisy(sigma=0.1, seed=99)
    series = {name: values * machine for name, values in suite(20).items()}
    series["case0"][30:] *= 1.06
    assert found(judged({"case0": series["case0"]})) == []
    assert [one[:2] for one in found(judged(series))] == [("regressed", "c30")]


@pytest.mark.parametrize("slowed", [20, 13])
def test_a_slowdown_of_everything_or_of_most_is_not_hidden(judged, slowed):
    machine = noisy(sigma=0.02, seed=99)
    series = {name: values * machine for name, values in suite(20).items()}
    for number in range(slowed):
        series[f"case{number}"][30:] *= 1.15
    assert found(judged(series)) == [("regressed", "c30", "c32")] * slowed


def test_a_replay_says_what_each_night_would_have_said(judged):
    machine = noisy(70, sigma=0.02, seed=99, at45=0.08)
    series = {name: values * machine for name, values in suite(10, 0.02, 70).items()}
    series["case0"][20:] *= 1.07
    series["case1"][43:] *= 0.8
    series["case2"][::3] = series["case3"][55:] = np.nan

    def replayed(nights):
        rows = judged({name: values[:nights] for name, values in series.items()}).report(replay=True).rows
        return [row for row in rows if row.raised_at]

    whole = replayed(70)
    assert len(whole) >= 10
    for nights in (22, 25, 30, 46, 47, 48, 49, 50, 52, 58):
        assert replayed(nights) == [row for row in whole if int(row.raised_at[1:]) < nights]


def measured(latencies, probes=None, speedups=None, software=lambda number: "2.9"):
    def one(number, latency):
        fields = {} if probes is None else {"probes": {"bandwidth@2": [10 / probes[number]], "interpreter": [30.0]}}
        metrics = {} if speedups is None else {"speedup": speedups[number]}
        return night(number, record(latency=latency, fields=fields, **metrics), software={"torch": software(number)})

    return [one(number, latency) for number, latency in enumerate(latencies)]


def test_the_probes_tell_a_slower_machine_from_slower_code():
    slower, steady = noisy(seed=1, at30=0.2), noisy(seed=1)
    (change,) = changes(measured(noisy(at30=0.2), slower))
    assert change.verdict == "inconclusive" and "bandwidth probe" in change.reason
    assert [one.verdict for one in changes(measured(noisy(at30=0.2), steady))] == ["regressed"]
    assert [one.verdict for one in changes(measured(noisy(at30=1.0), slower))] == ["regressed"]


def test_the_machine_is_no_excuse_once_it_has_recovered():
    (change,) = changes(measured(noisy(at30=0.2), noisy(seed=1, at30=0.2, at36=-1 / 6)))
    assert (change.verdict, change.commit) == ("regressed", "c30") and int(change.raised_at[1:]) > 36


def test_probes_are_no_excuse_when_the_software_changed_or_the_reference_stayed():
    latencies, probes = noisy(at30=0.2), noisy(seed=1, at30=0.2)
    (change,) = changes(measured(latencies, probes, software=lambda number: "2.9" if number < 30 else "2.10"))
    assert (change.verdict, change.software) == ("regressed", {"torch": ("2.9", "2.10")})
    both = changes(measured(latencies, probes, speedups=2 / latencies))
    assert [(one.metric, one.verdict, one.eager_ratio) for one in both] == [
        ("latency", "regressed", 1),
        ("speedup", "regressed", 1),
    ]


def test_the_eager_ratio_comes_from_the_eager_case_where_there_is_no_reference():
    pairs = enumerate(zip(noisy(at30=0.5), noisy(seed=1, at30=0.2), strict=True))
    nights = [night(n, record(settings={"backend": "inductor"}, latency=a), record(latency=b)) for n, (a, b) in pairs]
    compiled, eager = analysed(nights).alerts()[0].changes
    assert (compiled.eager_ratio, eager.eager_ratio) == (pytest.approx(1.2, abs=0.02), None)
    assert compiled.rerun == Command("run", ("gemv[backend=inductor]",))

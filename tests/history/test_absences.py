"""A case or a device that stops reporting fails the history, and nothing that merely keeps its own schedule does."""

from datetime import timedelta

import pytest
from helpers import bench_ci, write, write_benchmarks
from made_up import XEON, record
from made_up_nights import START, analysed, changes, night, noisy

from bench_ci.history.accepted import entries_for, read_accepted
from bench_ci.history.actions import heading
from bench_ci.model.device import Device
from bench_ci.plan.shards import fingerprint

H100 = Device(kind="cuda", arch="H100", name="H100")
EPYC = Device(kind="cpu", arch="x86_64", name="EPYC")


def on(device, numbers, hours=0, **fields):
    times = {number: START + timedelta(number, hours=hours) for number in numbers}
    return [night(number, record(), device=device, **{"timestamp": time} | fields) for number, time in times.items()]


def told(runs, **options):
    return [(one.device, one.case, one.good, one.commit, one.status) for one in changes(runs, **options)]


@pytest.mark.parametrize("fields", [{}, {"timestamp": None}], ids=["dated", "undated"])
@pytest.mark.parametrize("device", [H100, EPYC])
def test_a_device_that_misses_one_night_fails_until_it_is_back(device, fields):
    runs = on(XEON, range(10), **fields) + on(device, range(9), **fields)
    assert told(runs) == [(device.id, "gemv", "c8", "c9", "open")]
    assert analysed(runs).report().verdict == "fail"
    assert heading(changes(runs)) == f"{device.id} stopped reporting"
    runs += on(XEON, [10], **fields) + on(device, [10], **fields)
    assert [(one.status, one.recovered_at) for one in changes(runs)] == [("recovered", "c10")]


def test_an_earlier_outage_excuses_no_other():
    runs = on(XEON, range(30)) + on(H100, set(range(29)) - {10, 11, 12, 20})
    assert [(commit, status) for *_, commit, status in told(runs)] == [
        ("c10", "recovered"),
        ("c20", "recovered"),
        ("c29", "open"),
    ]


@pytest.mark.parametrize(
    "runs",
    [
        pytest.param(on(H100, range(0, 36, 7)), id="weekly"),
        pytest.param(on(H100, [n for n in range(40) if n % 7 < 5])[:-1] + on(H100, [39]), id="not at weekends"),
        pytest.param(on(H100, range(41), hours=12), id="at noon"),
        pytest.param(on(H100, range(41), hours=3, job={"run": "own"}), id="later, in a workflow of its own"),
    ],
)
def test_a_device_with_a_schedule_of_its_own_is_not_missed(runs):
    assert analysed(on(XEON, range(42)) + runs).report().verdict == "pass"


def test_a_run_in_the_day_does_not_miss_the_nightly_cases():
    nights = [night(number, record(), record("large")) for number in range(10)]
    push = night(10, record(), timestamp=START + timedelta(9, hours=8))
    assert changes([*nights, push]) == []
    assert [one.case for one in changes([*nights, push, night(10, record())])] == ["large"]


@pytest.mark.parametrize("runner", ["", "hosted"])
def test_processors_that_take_turns_are_missed_only_together(runner):
    shard = {"runner": runner}
    pool = on(XEON, [0, 1, 2, 5, 6], shard=shard) + on(EPYC, [3, 4, 7, 8], shard=shard)
    assert told(pool + on(H100, range(9))) == []
    assert told(pool + on(H100, range(10))) == [(EPYC.id, "gemv", "c8", "c9", "open")]
    (change,) = changes(pool + on(H100, range(11)) + on(XEON, [10], shard=shard))
    assert (change.status, change.recovered_at) == ("recovered", "c10")


def test_a_cpu_does_not_stand_in_for_a_gpu():
    assert told(on(H100, range(9)) + on(XEON, [9])) == [(H100.id, "gemv", "c8", "c9", "open")]


def test_a_replaced_processor_does_not_keep_its_alerts():
    slowed = [night(number, record(latency=value)) for number, value in enumerate(noisy(20, at12=0.5))]
    assert [[one.status for one in changes(slowed + on(EPYC, range(20, end)))] for end in (25, 50)] == [
        ["open"],
        ["ended"],
    ]


def test_accepting_a_silent_device_ends_its_other_alerts(tmp_path):
    slowed = [night(number, record(latency=value), device=H100) for number, value in enumerate(noisy(20, at12=0.5))]
    runs = slowed + on(XEON, range(70))
    assert [status for *_, status in told(runs)] == ["open", "open"]
    accepted = read_accepted(write(tmp_path / "accepted.yaml", entries_for(changes(runs)[-1:])[0]))
    assert [status for *_, status in told(runs, accepted=accepted)] == ["ended", "accepted"]


def of_matrix(number, names, matrix="1", what="m.yaml", listed=None, device=XEON, **shard):
    shard = {"matrix": matrix, "fingerprint": fingerprint(listed or names), **shard}
    reruns = {name: f"bench-ci run {what} --case {name}" for name in names}
    return night(number, *map(record, names), shard=shard, reruns=reruns, device=device)


@pytest.mark.parametrize(
    ("last", "status"),
    [
        pytest.param({"matrix": "2"}, "ended", id="removed"),
        pytest.param({}, "open", id="vanished from the same matrix"),
        pytest.param({"matrix": ""}, "open", id="narrowed by -k"),
        pytest.param({"matrix": "2", "listed": ["a", "b"], "count": 2}, "open", id="its shard is lost"),
        pytest.param({"matrix": "2", "what": "other.yaml"}, "open", id="another matrix"),
    ],
)
def test_only_its_own_whole_matrix_removes_a_case(last, status):
    runs = [*(of_matrix(number, ["a", "b"]) for number in range(9)), of_matrix(9, ["a"], **last)]
    assert told(runs) == [(XEON.id, "b", "c8", "c9", status)]


def test_a_later_edit_does_not_remove_what_had_vanished():
    runs = [*(of_matrix(number, ["a", "b"]) for number in range(9)), of_matrix(9, ["a"]), of_matrix(10, ["a"], "2")]
    assert told(runs) == [(XEON.id, "b", "c8", "c9", "open")]


def test_a_case_that_flags_chose_is_not_removed_by_a_whole_run():
    runs = [*(of_matrix(number, ["a", "b"], "") for number in range(9)), of_matrix(9, ["a"])]
    assert told(runs) == [(XEON.id, "b", "c8", "c9", "open")]


def test_a_runner_is_missed_until_the_matrix_drops_it():
    both = {"runners": ["cpu", "gpu"]}
    runs = [of_matrix(number, ["a"], runner="gpu", device=H100, **both) for number in range(9)]
    runs += [of_matrix(number, ["a"], runner="cpu", **both) for number in range(10)]
    assert analysed(runs).report().verdict == "fail"
    assert analysed([*runs, of_matrix(10, ["a"], "2", runner="cpu", runners=["cpu"])]).report().verdict == "pass"


@pytest.mark.slow
def test_real_runs_tell_a_narrowed_night_from_an_edited_matrix(tmp_path):
    for name in ("a", "b"):
        write_benchmarks(tmp_path / f"{name}.py", f"@benchmark\ndef {name}(): return Workload(abs, (torch.ones(9),))")

    def nightly(files, *flags):
        write(tmp_path / "m.yaml", f"benchmarks: [{', '.join(f'{{what: {name}.py}}' for name in files)}]")
        quick = ("--device", "cpu", "--rounds", 1, "--no-accuracy", "--store", "store")
        assert bench_ci("run", "m.yaml", *quick, *flags, cwd=tmp_path).code == 0
        return bench_ci("history", "store", cwd=tmp_path).code

    assert [nightly("ab"), nightly("ab"), nightly("ab", "-k", "a"), nightly("a")] == [0, 0, 1, 0]

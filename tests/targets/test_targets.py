from datetime import timedelta

import pytest
from helpers import bench_ci, write
from made_up import record, results

from bench_ci.gate.judge import Standards, judge
from bench_ci.gate.selection import lost_shards
from bench_ci.model.case import Case
from bench_ci.model.results import Check, Job, Shard
from bench_ci.model.results_file import write_results
from bench_ci.targets.reading import read_targets
from bench_ci.targets.updating import updates_for
from bench_ci.util.errors import InputError

LATENCY = "{benchmark: gemv, metric: latency, value: 1, unit: ms, tolerance: 10%}"


@pytest.fixture
def gate(tmp_path):
    def report(found, *targets, device="{kind: cpu, name: Xeon 1}", extra=""):
        path = write(tmp_path / "t.yaml", f"device: {device}\n{extra}\ntargets: [{', '.join(targets)}]")
        return judge([found], Standards(read_targets(path)))

    return report


@pytest.mark.parametrize(
    ("milliseconds", "verdict"),
    [
        ([1.1], "pass"),
        ([1.11], "regressed"),
        ([0.9], "pass"),
        ([0.5], "improved"),
        ([1.3, 1.2, 1.4, 1.25, 1.3], "regressed"),
        ([1.0, 1.0, 9.0, 1.0, 1.0], "pass"),
        ([1.0, 1.6, 1.2, 0.9, 1.5], "inconclusive"),
    ],
)
def test_latency_against_a_target(gate, milliseconds, verdict):
    (row,) = gate(results(record(latency=[value / 1e3 for value in milliseconds])), LATENCY).rows
    assert (row.verdict, str(row.rerun)) == (verdict, "bench-ci run gemv")
    assert ("stale" in row.reason) == (verdict == "improved")


@pytest.mark.parametrize(("value", "verdict"), [(827, "pass"), (826, "regressed"), (2000, "improved")])
def test_a_higher_is_better_target(gate, value, verdict):
    target = "{benchmark: gemv, metric: memory_bandwidth, value: 0.87, unit: TB/s, tolerance: 5%}"
    row = gate(results(record(memory_bandwidth=value)), target).rows[1]
    assert (row.verdict, row.change) == (verdict, pytest.approx(value / 870 - 1))


def test_a_count_is_exact_and_zero_has_no_ratio(gate):
    row = gate(results(record(graph_breaks=1)), "{benchmark: gemv, metric: graph_breaks, value: 0}").rows[1]
    assert (row.verdict, row.change) == ("regressed", None)


@pytest.mark.parametrize("device", ["{kind: cuda}", "{kind: cpu, name: Xeon 2}", "{arch: aarch64}"])
def test_another_device_s_targets_are_never_borrowed(gate, device):
    report = gate(results(record(latency=1.0)), LATENCY, device=device)
    assert (report.verdict, report.rows[0].verdict) == ("pass", "new")
    assert "bench-ci targets update" in report.notes[0]


@pytest.mark.parametrize(("bandwidth", "verdict"), [(10.0, "inconclusive"), (17.0, "regressed"), (20.0, "regressed")])
def test_only_a_machine_slow_enough_explains_a_miss(gate, bandwidth, verdict):
    slow = record(latency=2e-3, fields={"probes": {"bandwidth@1": [bandwidth]}})
    (row,) = gate(results(slow), LATENCY, extra="probes: {bandwidth@1: 20}").rows
    assert row.verdict == verdict
    assert ("bandwidth probe" in row.reason) == (verdict == "inconclusive")


@pytest.mark.parametrize(
    ("typed", "setting"),
    [("1e-5", 0.00001), ("1e3", "1e3"), ("08", "08"), ("3.10", "3.10"), ("9.0", 9), ("yes", True), ("off", "off")],
)
@pytest.mark.parametrize("exact", ["true", "no"])
def test_a_case_is_named_by_its_text_or_its_value(gate, typed, setting, exact):
    target = LATENCY.replace("{", f"{{case: {{p: {typed}}}, exact: {exact}, ")
    assert [row.verdict for row in gate(results(record(settings={"p": setting}, latency=9.0)), target).rows] == [
        "regressed"
    ]


def test_only_a_travelling_target_may_match_several_cases(gate):
    both = results(record(speedup=2), record(settings={"backend": "inductor"}, speedup=1))
    with pytest.raises(InputError, match=r"t\.yaml:3: targets\[0\]: this latency target matches 2 cases"):
        gate(both, LATENCY)
    rows = gate(both, "{benchmark: gemv, metric: speedup, value: 2}", LATENCY.replace("{", "{exact: true, ")).rows
    assert [row.verdict for row in rows] == ["pass", "pass", "new", "regressed"]


def test_what_was_not_measured_is_never_a_pass(gate):
    assert gate(results(record(), planned=[Case(benchmark="lost")])).rows[0].verdict == "missing"
    assert gate(results(record()), "{benchmark: gemv, metric: speedup, value: 2}").rows[1].verdict == "missing"
    assert gate(results(record("other"), imported_from="csv"), LATENCY).rows[1].verdict == "missing"
    assert gate(results(record(fields={"status": "skipped"}))).verdict == "fail"
    assert gate(results(record(), finished=False)).verdict == "fail"
    assert gate(results()).verdict == "fail"


@pytest.mark.parametrize(("slowest", "noted"), [(1.5, False), (9.0, True)])
def test_rounds_that_are_far_apart_get_a_note(slowest, noted):
    report = judge([results(record(latency=[1.0, slowest, 1.1]).model_copy(update={"definition": "a"}))], Standards())
    assert any("twice as long" in note for note in report.notes) == noted


def test_an_exact_target_that_lacks_a_setting_is_pointed_out(gate):
    report = gate(results(record(settings={"width": 8}, latency=1.0)), LATENCY.replace("{", "{exact: true, "))
    assert any(note.endswith("no case of this run has their id: gemv.") for note in report.notes)


def test_a_lost_shard_is_missing():
    shards = [results(record(), shard=Shard(index=index, count=3)) for index in (1, 3)]
    assert [(row.case, row.verdict) for row in lost_shards(shards)] == [("shard 2/3", "missing")]


def test_a_later_result_supersedes_an_earlier_one():
    earlier, later = results(record(fields={"status": "error"})), results(record())
    assert judge([later, earlier], Standards()).verdict == "pass"


@pytest.mark.parametrize(
    ("status", "verdict", "said"), [("wrong", "skipped", "known"), ("pass", "improved", "now passes")]
)
def test_a_known_failure_is_excused_until_it_passes(gate, status, verdict, said):
    listed = record("bad", fields={"known_failure": "overflows", "accuracy": Check(status=status)})
    report = gate(results(record(), listed))
    assert (report.verdict, report.rows[-1].verdict) == ("pass", verdict)
    assert said in report.rows[-1].reason


@pytest.mark.parametrize(
    ("latency", "definition", "verdict"),
    [(1.05e-3, "d", "pass"), (2e-3, "d", "regressed"), (2e-3, "e", "incomparable")],
)
def test_against_a_baseline(latency, definition, verdict):
    new = results(record(latency=latency, fields={"definition": definition}))
    assert judge([new], Standards(baseline=[results(record())])).rows[0].verdict == verdict


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (("old", ""), ("new", "old"), True),
        (("new", "old"), ("old", ""), True),
        (("new", "old"), ("new", "other"), True),
        (("old", ""), ("new", "other"), False),
        (("new", "old"), ("newer", "old"), False),
    ],
)
def test_baselines_and_updates_know_a_definition_by_either_hash(old, new, same):
    earlier, later = (
        results(record(latency=latency, fields={"definition": definition, "former_definition": former}))
        for latency, (definition, former) in ((1.0, old), (3.0, new))
    )
    assert judge([later], Standards(baseline=[earlier])).rows[0].verdict == ("regressed" if same else "incomparable")
    (update,), _ = updates_for([earlier, later], [], [], False)
    assert update.added[0].value == (2 if same else 3)


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("{benchmark: a, metric: latency, value: 1}", "needs a unit"),
        ("{benchmark: a, metric: latency, value: 1, unit: GB}", "cannot convert 'GB' to 's'"),
        ("{benchmark: a, metric: speedup, value: 1, tolerance: 5}", "write it like 5%"),
        ("{benchmark: a, metric: speedup, value: 1e999}", "finite"),
        ("{benchmark: a, case: {p: .inf}, metric: speedup, value: 1}", "case.p: .*finite"),
        ("{benchmark: a, metric: speedup, valeu: 1}", "did you mean 'value'"),
    ],
)
def test_a_mistake_in_a_target(gate, target, said):
    with pytest.raises(InputError, match=said):
        gate(results(record()), target)


@pytest.fixture
def update(tmp_path):
    def run(*records, flags=()):
        write_results(results(*records), tmp_path / "r.json")
        done = bench_ci("targets", "update", "r.json", *flags, cwd=tmp_path)
        assert done.code == 0, done.err
        (path,) = (tmp_path / "matrices/targets").iterdir()
        return path.read_text()

    return run


def test_update_takes_tolerances_from_noise_and_the_gate_then_passes(update, tmp_path):
    noisy = record("noisy", {"width": 4}, latency=[1e-3, 1.2e-3, 0.8e-3], graph_breaks=0, duration=3)
    assert update(
        record(latency=[1e-3, 1.001e-3, 1e-3]), noisy, record("bad", fields={"accuracy": Check(status="wrong")})
    ) == (
        "device: {kind: cpu, arch: x86_64, name: Xeon 1}\n"
        "targets:\n"
        "  - {benchmark: gemv, exact: true, metric: latency, value: 1, unit: ms, tolerance: 10%}\n"
        "  - {benchmark: noisy, case: {width: 4}, exact: true, metric: latency, value: 1, unit: ms, tolerance: 84%}\n"
        "  - {benchmark: noisy, case: {width: 4}, exact: true, metric: graph_breaks, value: 0, tolerance: 0%}\n"
    )
    assert bench_ci("gate", "r.json", "--json", cwd=tmp_path).row(benchmark="gemv")["verdict"] == "pass"


def test_update_points_out_wide_tolerances_and_benchmarks_that_may_be_gone():
    quiet = results(record(latency=[1e-3, 1.01e-3], compilation_time=[2.0]), timestamp="2025-01-02T00:00:00Z")
    earlier = results(record("example", latency=[1e-3, 2e-3]), timestamp="2025-01-01T00:00:00Z")
    assert updates_for([quiet], [], [], False)[1] == []
    gone, wide = updates_for([quiet, earlier], [], [], False)[1]
    assert "did not have example;" in gone and "1 of these targets" in wide


def test_a_note_that_cases_share_is_given_once():
    records = [record(name, fields={"notes": ["ran here", *["is odd"] * (name in "ab")]}) for name in "abcdef"]
    records[-1].notes.append("is last")
    assert judge([results(*records)], Standards()).notes[:3] == [
        "Each of a, b, c and 3 more cases ran here",
        "Each of a and b is odd",
        "f is last",
    ]


def test_update_changes_only_stale_lines_and_never_loosens_unasked(update, tmp_path):
    text = f"# ours\ndevice: {{name: Xeon 1}}\ntargets:\n- {LATENCY}  # why ü\n\n# end\n"
    write(tmp_path / "matrices/targets/mine.yaml", text)
    assert update(record(latency=0.95e-3)) == text
    assert update(record(latency=2e-3)) == text
    assert update(record(latency=2e-3), flags=["--loosen"]) == text.replace("value: 1,", "value: 2,")
    added = "- {benchmark: b, exact: true, metric: latency, value: 1, unit: ms, tolerance: 10%}\n"
    assert update(record(latency=1e-3), record("b")) == text.replace("ü\n", f"ü\n{added}")


def test_update_replaces_a_target_in_the_one_file_that_it_is_given(tmp_path):
    path = write(tmp_path / "t.yaml", f"device: {{kind: cpu}}\ntargets:\n- {LATENCY.replace('{', '{exact: true, ')}\n")
    write_results(results(record(latency=1e-4)), tmp_path / "r.json")
    for command in (["targets", "update"], ["gate"]):
        assert bench_ci(*command, tmp_path / "r.json", "--targets", path).code == 0
    (target,) = read_targets(path)[0].document.targets
    assert target.value == 100


def test_update_keeps_comments_and_spellings(update, tmp_path):
    text = """\
# above
---
device: {name: "Xeon 1"}
targets:
  # first
  - benchmark: gemv
    metric: latency
    value: 9  # why
    unit: ms
    tolerance: 10%

  - {benchmark: a.py::test, case: {v: 3.10, c: 12e4567, s: True}, metric: speedup, value: 1.50}
source: ours
"""
    write(tmp_path / "matrices/targets/mine.yaml", text)
    assert update(record(latency=1e-3)) == text.replace("value: 9", "value: 1")


def test_update_writes_what_it_can_read_back(update, tmp_path):
    settings = dict(enumerate(["on", "3.10", "null", "", "a, b", "?a", ":a", "a:", "#", "x\ny", 1e-5, True]))
    update(record("1e3", {str(name): value for name, value in settings.items()}, latency=1e-3))
    assert bench_ci("gate", "r.json", "--json", cwd=tmp_path).row(metric="latency")["verdict"] == "pass"


def test_update_does_not_change_a_target_that_others_copy(tmp_path):
    text = f"device: {{name: Xeon 1}}\ntargets:\n- &usual {LATENCY}\n- {{<<: *usual, benchmark: b}}\n"
    path = write(tmp_path / "t.yaml", text)
    write_results(results(record(latency=1e-4)), tmp_path / "r.json")
    done = bench_ci("targets", "update", "r.json", "--targets", path, cwd=tmp_path)
    assert (done.code, path.read_text()) == (2, text) and "&usual" in done.err


def test_a_leg_that_ends_later_does_not_hide_its_sibling(tmp_path):
    targets = read_targets(write(tmp_path / "t.yaml", f"device: {{kind: cpu}}\ntargets: [{LATENCY}]"))
    slow, fast = (results(record(latency=[seconds])) for seconds in (9e-3, 1e-3))
    fast.timestamp = slow.timestamp + timedelta(minutes=1)
    for run, verdict in (("7", "fail"), ("8", "pass")):
        slow.job, fast.job = Job(run="7", leg="0"), Job(run=run, leg="1")
        assert judge([slow, fast], Standards(targets)).verdict == verdict


def test_update_leaves_the_spacing_of_other_lines(tmp_path):
    aligned = "  - { benchmark: other,    metric: latency,  value: 1, unit: ms }   # lined up\n"
    path = write(tmp_path / "t.yaml", f"device: {{kind: cpu, name: Xeon 1}}\ntargets:\n{aligned}")
    write_results(results(record(latency=[1e-3])), tmp_path / "r.json")
    assert bench_ci("targets", "update", "r.json", "--targets", path, cwd=tmp_path).code == 0
    assert aligned in path.read_text() and "gemv" in path.read_text()


@pytest.mark.parametrize("order", [1, -1])
def test_a_leg_is_held_against_its_own_baseline(order):
    def leg(run, name, seconds):
        return results(record(latency=[seconds])).model_copy(update={"job": Job(run=run, leg=name)})

    baseline = [leg("1", "0", 10e-3), leg("1", "1", 1e-3)][::order]
    found = [judge([leg("2", name, 9e-3)], Standards(baseline=baseline)).verdict for name in "01"]
    assert found == ["pass", "fail"]

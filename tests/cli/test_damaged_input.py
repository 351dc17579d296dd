"""Our own files, damaged, go through each command that reads them. The end is a verdict or a refusal."""

import copy
import io
import json
import random
import sys
import zipfile
from pathlib import Path

import pytest
import typer
import yaml
from made_up import measurement, record, results

from bench_ci.cli.main import app
from bench_ci.github.event import Event
from bench_ci.github.fork_comment import PENDING_FILE, _open
from bench_ci.model.results import Batches, Comparison, Outcome, PairedRound, Pairing, Revision
from bench_ci.model.units import parse_percent
from bench_ci.plan.cases import Choices, expand
from bench_ci.plan.what import resolve
from bench_ci.protocol import Benchmark
from bench_ci.store.layout import checksum
from bench_ci.util.errors import BenchError, InputError

COMMANDS = typer.main.get_command(app)
NUMBERS = [0, -1, 5e-324, 1e200, 1.7e308, 10**12, 10**400, float("nan")]
TEXTS = ["", "\ud800", "\0", "a=b", "基准😀", "count", "duration", "9" * 400 + "%", "0001-01-01T00:00+23:00"]


def document(one):
    return one.model_dump(mode="json") | {"id": "run", "timestamp": "2024-01-01T00:00:00Z"}


RUN = document(results(record(latency=[1.0, 1.1], fields={"probes": {"bandwidth@1": [2.0]}})))
ROUNDS = [PairedRound(base=Batches(short=[1], long=[1]), head=Batches(short=[n], long=[n])) for n in (2, 2.1, 2.2, 2.3)]
BASE = Outcome(measurements=[measurement("latency", 1), measurement("peak_memory", 1e6)])
COMPARISON = document(
    results(
        record(peak_memory=2e6, fields={"pairing": Pairing(base=BASE, rounds=ROUNDS)}),
        comparison=Comparison(base=Revision(), threshold=0.03, compile_threshold=0.3),
    )
)
TARGETS = {
    "device": {"kind": "cpu"},
    "probes": {"bandwidth@1": 1.0},
    "targets": [{"benchmark": "gemv", "metric": "latency", "value": 1, "unit": "ms", "tolerance": "5%"}],
}
PLAN = {"format": "bench-ci-plan", "matrix": "m", "runners": [{"name": "", "shards": 1, "durations": {"gemv": 1}}]}


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and gives its exit code and what it said. A bug raises."""
    monkeypatch.chdir(tmp_path)
    Path("run.json").write_text(json.dumps(RUN))

    def call(*words):
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="replace")  # the command's own streams take any text
        try:
            return COMMANDS.main(list(words), "bench-ci", standalone_mode=False) or 0, "".join(capsys.readouterr())
        except BenchError as error:
            return error.exit_code, str(error)

    return call


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key), value[key]
        yield from places(value[key], (*path, key))


def changed(whole, path, value):
    inner = whole = copy.deepcopy(whole)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return whole


def damaged(whole, count):
    """A fixed sample of the ways to put an awkward value of the right type in one place."""
    kinds = {int: NUMBERS, float: NUMBERS, str: TEXTS, list: [[]], dict: [{}]}
    ways = [(path, value) for path, old in places(whole) for value in kinds.get(type(old), [])]
    return (changed(whole, *way) for way in random.Random(0).sample(ways, min(count, len(ways))))


def test_damaged_results_are_refused_or_usable_everywhere(call):
    codes = set()
    for number, one in enumerate(damaged(RUN, 40)):
        Path("f.json").write_text(json.dumps(one))
        codes.add(code := call("gate", "f.json", "--baseline", "run.json", "--json")[0])
        if code != 2:
            assert call("export", "f.json", "--format", "pytorch-v3")[0] == 0
            assert call("upload", "f.json", "--store", f"store{number}")[0] in (0, 2)
            assert call("history", "f.json", "run.json", "--json")[0] in (0, 1)
            if call("targets", "update", "f.json", "--targets", f"{number}.yaml")[0] == 0:
                assert call("gate", "f.json", "--targets", f"{number}.yaml")[0] in (0, 1)
    assert {0, 2} <= codes


@pytest.mark.parametrize(
    ("whole", "words"),
    [(COMPARISON, ["f"]), (PLAN, ["run.json", "--plan", "f"]), (TARGETS, ["run.json", "--targets", "f"])],
    ids=["comparison", "plan", "targets"],
)
def test_the_gate_judges_or_refuses(call, whole, words):
    codes = set()
    for one in damaged(whole, 200):
        Path("f").write_text(yaml.safe_dump(one) if whole is TARGETS else json.dumps(one))
        codes.add(call("gate", *words, "--json")[0])
    assert {1, 2} <= codes <= {0, 1, 2}


@pytest.mark.parametrize(
    ("path", "value", "code", "said"),
    [
        (("cases", 0, "measurements", 0, "value"), -1, 2, "gemv has a latency of -1"),
        (("cases", 0, "measurements", 0, "value"), 0, 1, "took no time at all"),
        (("cases", 0, "measurements", 0, "better"), "higher", 2, "unlike any run"),
        (("shard", "count"), 10**12, 1, "and any later ones"),
        (("timestamp",), "0001-01-01T00:00+23:00", 2, "out of range"),
    ],
)
def test_impossible_results_are_no_pass(call, path, value, code, said):
    Path("f.json").write_text(json.dumps(changed(RUN, path, value)))
    found = call("gate", "f.json", "--json")
    assert found[0] == code and said in found[1]


@pytest.mark.parametrize("name", ["csv", "gpt-fast", "pytorch-v3"])
def test_an_unfinished_run_is_no_pass_in_another_format(call, name):
    Path("f.json").write_text(json.dumps(RUN | {"finished": False}))
    assert call("export", "f.json", "--format", name, "--out", "exported")[0] == 0
    assert call("gate", "exported")[0] == 1


def test_an_export_forgets_an_unfinished_run_that_was_repeated(call):
    Path("f.json").write_text(json.dumps(RUN | {"id": "cut", "finished": False, "timestamp": "2023-01-01T00:00:00Z"}))
    assert call("export", "f.json", "run.json", "--format", "csv", "--out", "exported")[0] == 0
    assert call("gate", "exported")[0] == 0


def test_an_unfinished_run_gives_no_targets_and_is_not_finished_by_a_part_of_it(call):
    lost = record("lost")
    killed = RUN | {"finished": False, "planned": [*RUN["planned"], lost.case.model_dump()]}
    Path("killed.json").write_text(json.dumps(killed))
    Path("rest.json").write_text(results(lost).model_dump_json())
    assert "cut short" in call("targets", "update", "killed.json")[1] and not Path("matrices").exists()
    assert call("gate", "killed.json", "rest.json")[0] == 1


def test_targets_of_a_device_that_only_other_tools_know_can_be_read_back(call):
    Path("f.json").write_text(json.dumps(RUN | {"device": {"kind": "rocm", "arch": "MI300", "name": "MI300"}}))
    assert call("targets", "update", "f.json")[0] == 0
    assert "PASS: 1 pass" in call("gate", "f.json")[1]


@pytest.mark.parametrize(
    "data", [b"[" * 100_000, b"\x1f\x8b\x08", json.dumps(RUN | {"id": "\ud800"}).encode()], ids=len
)
def test_a_stored_object_may_be_damaged_behind_a_sound_checksum(call, data, caplog):
    call("upload", "run.json", "--store", "store")
    [stored] = Path("store/runs").rglob("*.json")
    stored.with_name(f"{stored.name.rpartition('-')[0]}-{checksum(data)}.json").write_bytes(data)
    Path("store/bench-ci-store.json").write_bytes(data)
    code, said = call("gate", "store")
    assert code == 2 and "is damaged: it is not JSON" in said and "bench-ci-store.json is damaged" in caplog.text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: !!bool maybe", "invalid YAML: 'maybe'"),
        ("a: !!set {b}", "could not determine a constructor"),
        ("benchmarks: [micro]\nrunners: {a: {shards: 0x" + "f" * 5000 + "}}", "2: runners.a.shards"),
        ("a: &a [*a]", "no value before this is called 'a'"),
        ("a: " + "[" * 1_000_000, "nest"),
        ('a: "b\\0"', "the character \\0"),
        ("{[a]: b}", "a key must be plain text"),
        ("a: 1\n---\nb: 2", "expected a single document"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 2000}]", "aliases expand beyond"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nested deeper"),
        ("runners: {a: {env: {A=1: b}}}\nbenchmarks: [micro]", "'A=1' cannot be a variable's name"),
        (f"runners: {json.dumps({n: {} for n in range(5000)})}\nbenchmarks: [micro]", "has 5000 runners"),
    ],
    ids=lambda text: text[:20],
)
def test_yaml_that_would_blow_up(call, text, said):
    Path("m.yaml").write_text(text)
    code, message = call("plan", "m.yaml")
    assert code == 2 and said in message


def test_cases_are_counted_before_they_are_excluded(tmp_path):
    many = list(range(1, 50_000))
    entry = {"what": "micro", "axes": {"threads": many}, "exclude": [{"benchmark": "b"}]}
    (tmp_path / "m.yaml").write_text(json.dumps({"benchmarks": [entry]}))
    [selection] = resolve([str(tmp_path / "m.yaml")], None, None).selections
    found = Benchmark(Path("b.py"), "b", {"n": many}, {"n": many}, ["cpu"], [], ["inference"], True, "")
    with pytest.raises(InputError, match="more cases than the limit"):
        expand([(selection, [found])], Choices())


def test_no_threshold_is_infinite():
    with pytest.raises(InputError, match="is not a percentage"):
        parse_percent("9" * 400 + "%")


@pytest.mark.parametrize(
    "text", ["[" * 100_000, "[]", '{"pull_request": {"labels": ["a"]}}', '{"workflow_run": {"id": 1}}'], ids=len
)
def test_an_event_of_another_shape(tmp_path, monkeypatch, text):
    (tmp_path / "event.json").write_text(text)
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    with pytest.raises(InputError, match="the event in"):
        Event.current()


def test_a_fork_s_archive_is_never_unpacked_without_a_limit():
    def archive(method):
        with zipfile.ZipFile(data := io.BytesIO(), "w", method) as opened:
            opened.writestr(PENDING_FILE, '{"result": {"report": {}}, "pull_request": 1}')
        return data.getvalue()

    sound = archive(zipfile.ZIP_DEFLATED)
    assert _open(sound).pull_request == 1
    for data in (archive(zipfile.ZIP_BZIP2), sound[9:]):
        with pytest.raises(InputError, match="nothing is posted"):
            _open(data)

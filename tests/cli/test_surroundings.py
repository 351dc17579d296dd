"""The real command with a full disk, odd names, another locale, a closed pipe, a twin and a kill."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, bench_ci, commit_all, git, processes_mentioning, wait_for, write, write_benchmarks

from bench_ci.util.files import locked
from bench_ci.util.scratch import scratch_folder

CPU = ("--device", "cpu", "--threads", "1")
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
ODD = "a b'c\"基准 قياس😀"
GOOD = "@benchmark\ndef good():\n    return Workload(torch.neg, args=(torch.ones(8),))\n"
ROWS = "benchmark,metric,value,unit\n基准,latency,5,us\n"


def start(folder, *arguments, env=None, largest_file=None, **options):
    def prepare():
        for number in (signal.SIGINT, signal.SIGHUP):  # which the tests may ignore, as under nohup
            signal.signal(number, signal.SIG_DFL)
        if largest_file is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    # Python would keep a cached module that the limit has cut short.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | (env or {})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": prepare} | options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=folder, env=env, **options)


def ending(process):
    said = b"".join(filter(None, process.communicate())).decode()
    assert "\nTraceback" not in f"\n{said}", said
    return process.returncode, said


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_bytes(ROWS.encode())
    return tmp_path


def test_a_reader_who_leaves_does_not_change_the_verdict(rows):
    reading, writing = os.pipe()
    os.close(reading)
    assert ending(start(rows, "gate", "rows.csv", "--json", stdout=writing, stderr=writing))[0] == 0
    os.close(writing)
    assert ending(start(rows, "gate", "rows.csv", stdout=None, preexec_fn=lambda: os.close(1)))[0] == 0


@pytest.mark.parametrize(
    ("words", "subject"),
    [("gate rows.csv --json", "to standard output"), ("targets update rows.csv", "matrices/targets/unknown.yaml")],
)
def test_a_full_disk_is_an_outside_failure(rows, words, subject):
    with (rows / "output").open("wb") as output:
        code, said = ending(start(rows, *words.split(), stdout=output, largest_file=10))
    assert code == 3 and f"cannot write {subject}: File too large" in said
    assert not list(rows.glob("matrices/targets/*"))


def test_a_path_that_the_system_refuses_is_named(rows):
    code, said = ending(start(rows, "gate", "rows.csv", "--targets", "x" * 300))
    assert code == 2 and "xxx: File name too long" in said


def test_an_ascii_locale_keeps_units_and_names(rows):
    code, said = ending(start(rows, "gate", "rows.csv", env=ASCII))
    assert code == 0 and "基准" in said and "5.00 us" in said


@pytest.mark.skipif(not Path("/proc/locks").exists(), reason="the kernel does not list its locks")
def test_updates_of_targets_take_turns(rows):
    with locked(rows, wait=False):
        waiting = start(rows, "targets", "update", "rows.csv", "--targets", "t.yaml")
        wait_for(lambda: f"-> FLOCK ADVISORY WRITE {waiting.pid} " in " ".join(Path("/proc/locks").read_text().split()))
        write(rows / "t.yaml", "device: {name: ''}\ntargets: [{benchmark: other, metric: speedup, value: 1}]\n")
    assert ending(waiting)[0] == 0
    assert (rows / "t.yaml").read_bytes().count(b"benchmark:") == 2


def test_odd_names_everywhere_in_an_ascii_locale(tmp_path):
    raw = ODD + "\udce9"
    folder, temporary = tmp_path / raw, tmp_path / f"tmp {raw}"
    temporary.mkdir()
    text = """
        @benchmark(name="\\u57fa 'b", params={"file": ["caf\\udce9"]})
        def named(file):
            return Workload(torch.neg, args=(torch.ones(8),))
        @benchmark
        def fails():
            raise ValueError("caf\\udce9")
    """
    write_benchmarks(folder / "基" / f"{raw}.py", text)
    (folder / "m.yaml").write_bytes("benchmarks: [{what: 基, env: {A: 基}}]\nsetup: echo 基".encode())
    commit_all(folder)
    git(folder, "checkout", "-qb", "分支\udce9")
    words = ("run", "m.yaml", *CPU, "--rounds", "1", "--store", raw)
    code, said = ending(start(folder, *words, env=ASCII | {"TMPDIR": str(temporary)}))
    assert code == 1 and "FAIL: 1 error, 1 new" in said
    [stored] = (json.loads(path.read_bytes()) for path in (folder / raw / "runs").rglob("*.json"))
    assert stored["revision"]["branch"] == "分支\\xe9"
    assert stored["planned"][0] == {"benchmark": "基 'b", "settings": {"file": "caf\\xe9", "threads": 1}}


@pytest.mark.slow
def test_inductor_compiles_whatever_the_temporary_folder_is_called(tmp_path):
    write_benchmarks(tmp_path / ODD / "b.py", GOOD.replace("torch.neg", "lambda x: x.sin() + 1"))
    words = ("run", "b.py", *CPU, "--rounds", "1", "--backend", "inductor")
    code, said = ending(start(tmp_path / ODD, *words, env={"TMPDIR": str(tmp_path / ODD)}))
    assert code == 0 and "using /tmp" in said


def test_results_that_cannot_be_saved_are_still_judged_kept_and_uploaded(tmp_path):
    write_benchmarks(tmp_path / "b.py", GOOD.replace("    return", "    os.system('rm -r out; touch out')\n    return"))
    words = ("run", "b.py", *CPU, "--rounds", "1", "--out", "out", "--store", "store", "--json")
    done = bench_ci(*words, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (done.code, done.json["verdict"]) == (2, "fail")
    [spare] = tmp_path.glob("bench-ci-results-*.json")
    assert str(spare) in done.row(metric="results")["reason"]
    assert json.loads(spare.read_bytes())["finished"] and list(tmp_path.glob("store/runs/*/*/*.json"))


def test_a_full_temporary_folder_does_not_make_a_case_look_new(tmp_path):
    """Base cannot save its output, and a case that fails on base alone is not compared."""
    write_benchmarks(tmp_path / "b.py", GOOD.replace("ones(8)", "ones(2**18)"))
    commit_all(tmp_path)
    code, said = ending(start(tmp_path, "compare", "b.py", *CPU, "--out", "out", largest_file=2**19))
    assert code == 3 and "cannot write temporary files" in said


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_set_up_command_and_its_scratch_folder_do_not_outlive_the_run(tmp_path, monkeypatch, number):
    write_benchmarks(tmp_path / "b.py", GOOD)
    write(tmp_path / "build.sh", "touch started; sleep 999; true")
    words = ("run", "b.py", "--setup", f"sh {tmp_path}/build.sh & wait")
    process = start(tmp_path, *words, env={"TMPDIR": str(tmp_path)})
    wait_for((tmp_path / "started").exists)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch_folder():
        assert len(list(tmp_path.glob("bench-ci-*"))) == 2  # that of a live run is left alone
    process.send_signal(number)
    assert ending(process)[0] in (130, -signal.SIGKILL)
    wait_for(lambda: not processes_mentioning(tmp_path), seconds=30)
    with scratch_folder() as own:
        assert list(tmp_path.glob("bench-ci-*")) == [own]


@pytest.mark.slow
def test_a_second_bisection_of_the_same_range_is_refused(tmp_path):
    write_benchmarks(tmp_path / "b.py", GOOD.replace("    return", "    time.sleep(999)\n    return"))
    first = commit_all(tmp_path)
    git(tmp_path, "commit", "--allow-empty", "-qm", "second")
    words = ("bisect", "b.py", *CPU, "--good", first, "--out", "out")
    running = start(tmp_path, *words)
    try:
        assert b"comparing the two ends" in running.stderr.readline()
        code, said = ending(start(tmp_path, *words))
    finally:
        running.terminate()
    assert code == 2 and "the same bisection is running" in said
    assert ending(running)[0] == 130

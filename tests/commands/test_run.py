"""The real command, with real torch."""

import json
import shlex
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, bench_ci, processes_mentioning, wait_for, write, write_benchmarks

QUICK = ("--device", "cpu", "--threads", "1", "--rounds", "1", "--json")
GOOD = """
    @benchmark(params={"dtype": [torch.float32], "width": [64]})
    def good(dtype, width):
        print("this is not JSON")
        w, x = torch.randn(width, width, dtype=dtype), torch.randn(width)
        work = dict(flops=2 * width**2, bytes=w.nbytes, tokens=1)
        return Workload(lambda w, x: w @ x, args=(w, x), reference=torch.mv, **work)
"""
FAILURES = {
    "raises": ("print('last words'); raise ValueError('bad shape')", "ValueError: bad shape (b.py:"),
    "hangs": ("time.sleep(999)", "timed out after 8 s"),
    "segfaults": ("__import__('ctypes').string_at(0)", "crashed with SIGSEGV"),
    "is_killed": ("os.kill(os.getpid(), 9)", "most likely for running out of memory"),
    "exits": ("sys.exit(0)", "called exit(0)"),
    "exits_hard": ("os._exit(0)", "exited with code 0"),
    "exits_but_forked": ("os.fork() or time.sleep(999); os._exit(3)", "exited with code 3"),
    "floods": ("[print('x' * 9999) for _ in iter(int, 1)]", "flooded its output"),
    "kills_its_parent": ("os.kill(os.getppid(), 9); time.sleep(999)", "killed by SIGKILL"),
}
STATEFUL = {
    "late": ("x * (next(n) < 30)", "wrong"),
    "first": ("x * bool(next(n))", "wrong"),
    "stale": ("seen.setdefault(x.shape, (-x).tolist())", "wrong"),
    "drifts": ("x * next(n)", "incomparable"),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    failing = "".join(
        f"\n    @benchmark\n    def {name}():\n        def fn():\n            {body}\n        return Workload(fn)\n"
        for name, (body, _) in FAILURES.items()
    )
    wrong = "\n    @benchmark\n    def wrong(): return Workload(torch.sin, (torch.ones(9),), reference=torch.cos)\n"
    wrong += "".join(
        f"    @benchmark\n    def {name}():\n        n, seen = iter(range(10**9)), {{}}\n"
        f"        return Workload(lambda x: {body}, (torch.ones(9),))\n"
        for name, (body, _) in STATEFUL.items()
    )
    write_benchmarks(folder / "benchmarks/b.py", failing + wrong + GOOD)
    write_benchmarks(folder / "benchmarks/broken.py", "import no_such_module")
    write(folder / "benchmarks/script.py", "raise SystemExit('not a benchmark file')")
    (folder / "tmp").mkdir()
    flags = ("--timeout", "8s", "--store", "store", "--out", "out")
    return folder, bench_ci("run", "benchmarks", *QUICK, *flags, cwd=folder, env={"TMPDIR": str(folder / "tmp")})


@pytest.mark.xdist_group("mixed")
class TestFailuresBesideAGoodCase:
    @pytest.mark.parametrize("name", FAILURES)
    def test_a_failure_costs_its_own_case(self, mixed, name):
        row = mixed[1].row(benchmark=name)
        assert row["verdict"] == "error"
        assert FAILURES[name][1] in row["reason"]

    @pytest.mark.parametrize("name", STATEFUL)
    def test_the_timed_calls_are_checked(self, mixed, name):
        assert mixed[1].row(benchmark=name, metric="accuracy")["verdict"] == STATEFUL[name][1]

    def test_the_rest_is_measured(self, mixed):
        _, done = mixed
        assert (done.code, done.json["verdict"]) == (1, "fail")
        values = {row["metric"]: row["value"] for row in done.rows(case="good[width=64,dtype=float32,threads=1]")}
        assert values.keys() == {
            *("latency", "speedup", "token_per_sec", "memory_bandwidth", "flops_utilization", "peak_memory"),
            *("duration", "accuracy", "python_calls", "operator_calls", "allocated_bytes"),
        }
        assert values["memory_bandwidth"] == pytest.approx(64 * 64 * 4 / values["latency"] / 1e9)
        assert done.row(benchmark="wrong", metric="accuracy")["verdict"] == "wrong"
        assert "no_such_module" in done.row(benchmark="benchmarks/broken.py")["reason"]

    def test_an_error_has_its_log_and_a_command_that_reruns_it(self, mixed):
        folder, done = mixed
        row = done.row(benchmark="raises")
        assert "last words" in row["details"]
        again = bench_ci(*shlex.split(row["rerun"])[1:], "--json", cwd=folder)
        assert again.row(benchmark="raises")["reason"] == row["reason"]
        assert not again.rows(benchmark="good")

    @pytest.mark.parametrize("source", ["out", "store"])
    def test_the_gate_gives_the_same_verdict_from_the_files(self, mixed, source):
        folder, done = mixed
        assert bench_ci("gate", source, "--json", cwd=folder).json["rows"] == done.json["rows"]

    def test_nothing_is_left_behind(self, mixed):
        assert not processes_mentioning(mixed[0] / "tmp")
        assert not list((mixed[0] / "tmp").glob("bench-ci-*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_loses_only_the_running_case(tmp_path, number):
    stuck = """
    @benchmark
    def stuck():
        import subprocess
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(999)", os.getcwd()], start_new_session=True)
        open("started", "w").close()
        time.sleep(999)
    """
    write_benchmarks(tmp_path / "b.py", GOOD + stuck)
    process = subprocess.Popen(
        ["env", f"TMPDIR={tmp_path}", *COMMAND, "run", "b.py", "--out", "out", *QUICK],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for((tmp_path / "started").exists)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    wait_for(lambda: not processes_mentioning(tmp_path), seconds=30)
    gated = bench_ci("gate", "out", "--json", cwd=tmp_path)
    assert gated.row(benchmark="good", metric="latency")["value"] > 0
    assert gated.row(benchmark="stuck")["verdict"] == "missing"


def test_the_worker_needs_nothing_but_torch(tmp_path):
    venv.create(tmp_path / "env")
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    needed = (
        "torch",
        "torchgen",
        "functorch",
        "typing_extensions.py",
        "sympy",
        "mpmath",
        "filelock",
        "networkx",
        "fsspec",
    )
    for name in needed:
        (packages / name).symlink_to(Path(torch.__file__).parents[1] / name)
    python = tmp_path / "env/bin/python"
    assert subprocess.run([python, "-I", "-c", "import bench_ci"], capture_output=True).returncode == 1
    write(tmp_path / "src/library.py", "def double(x): return 2 * x")
    write_benchmarks(
        tmp_path / "b.py", "import library\n@benchmark\ndef a(): return Workload(library.double, (torch.ones(3),))"
    )
    flags = ("-k", "a[", "-k", "call_", "--python", python, *QUICK)
    done = bench_ci("run", "b.py", "micro", *flags, cwd=tmp_path, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert (done.code, len(done.rows(metric="accuracy", verdict="pass"))) == (0, 2), done.err
    assert {path.name for path in packages.iterdir()} - {"__pycache__"} == set(needed)


def test_a_missed_target_fails_after_more_rounds(tmp_path):
    write_benchmarks(tmp_path / "b.py", "@benchmark\ndef nap(): return Workload(lambda: time.sleep(0.002))")
    write(tmp_path / "t.yaml", "device: {kind: cpu}\ntargets: [{benchmark: nap, metric: latency, value: 1, unit: ms}]")
    done = bench_ci("run", "b.py", "--targets", "t.yaml", "--out", "out", *QUICK, cwd=tmp_path)
    assert (done.code, done.row(metric="latency")["verdict"]) == (1, "regressed")
    (case,) = json.loads(next((tmp_path / "out").iterdir()).read_text())["cases"]
    assert len(case["measurements"][0]["samples"]) == 2
    assert case["probes"].keys() == {"bandwidth@1", "matmul_float32@1", "interpreter"}


def test_a_failed_upload_is_no_pass(tmp_path):
    write(tmp_path / "file", "")
    done = bench_ci("run", "micro", "-k", "call_", "--store", "file/store", *QUICK, cwd=tmp_path)
    assert done.code in (2, 3)
    assert "bench-ci upload" in done.row(verdict="error")["reason"]
    assert done.json["verdict"] == "fail"


@pytest.mark.slow
def test_a_wrapper_that_cannot_compile_costs_only_its_own_cases(tmp_path):
    write_benchmarks(tmp_path / "b.py", GOOD)
    matrix = """
        benchmarks:
          - {what: b.py, axes: {backend: inductor, wrapper: cpp}, env: {CXX: no-such-compiler}}
          - {what: b.py, axes: {backend: inductor}}
    """
    done = bench_ci("run", write(tmp_path / "m.yaml", matrix), *QUICK, cwd=tmp_path)
    failed = done.row(verdict="error")
    assert "wrapper=cpp" in failed["case"]
    assert "install g++ or set CXX" in failed["reason"]
    assert done.row(metric="accuracy")["verdict"] == "pass"


@pytest.mark.slow
def test_inductor_compiles_into_fresh_caches(tmp_path):
    matrix = """
        benchmarks:
          - what: micro
            select: call_overhead
            axes: {backend: inductor}
            include: [{compile_cache: warm, shapes: dynamic}]
    """
    env = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "theirs"), "TRITON_CACHE_DIR": str(tmp_path / "theirs")}
    done = bench_ci("run", write(tmp_path / "m.yaml", matrix), *QUICK, cwd=tmp_path, env=env)
    assert done.code == 0, done.err
    assert [row["value"] for row in done.rows(metric="graph_breaks")] == [0, 0]
    assert [row["value"] > 0 for row in done.rows(metric="compilation_time")] == [True, True]
    assert len(done.rows(metric="accuracy", verdict="pass")) == 2
    assert not [path for path in (tmp_path / "theirs").rglob("*") if path.is_file()]


@pytest.mark.slow
def test_a_user_s_own_backend_and_environment(tmp_path):
    source = """
        @torch._dynamo.register_backend
        def ours(graph, inputs):
            return lambda *args: [output * float(os.environ["FACTOR"]) for output in graph(*args)]

        @benchmark
        def a():
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "" and not torch.cuda.is_available()
            assert "GITHUB_TOKEN" not in os.environ
            return Workload(torch.sin, (torch.ones(9),))
    """
    write_benchmarks(tmp_path / "b.py", source)
    matrix = """
        benchmarks:
          - {what: b.py, axes: {backend: ours}, env: {FACTOR: 1}}
          - {what: b.py, axes: {backend: ours, variant: doubled}, env: {FACTOR: 2}}
    """
    done = bench_ci("run", write(tmp_path / "m.yaml", matrix), *QUICK, cwd=tmp_path, env={"GITHUB_TOKEN": "abcdefgh"})
    assert [row["verdict"] for row in done.rows(metric="accuracy")] == ["pass", "wrong"]


@pytest.mark.slow
def test_a_parallel_operation_on_import_does_not_hang_the_forks(tmp_path):
    source = "X = torch.ones(2000, 2000).sin()\n@benchmark\ndef a(): return Workload(torch.cos, (X[:99],))"
    done = bench_ci(
        "run", write_benchmarks(tmp_path / "b.py", source), "--rounds", "1", "--timeout", "2m", cwd=tmp_path
    )
    assert done.code == 0, done.out


@pytest.mark.parametrize(
    ("arguments", "env", "said"),
    [
        (["micro", "-k", "zzz"], {}, "no cases selected"),
        (["micro", "--dtype", "bfloat"], {}, "did you mean 'bfloat16'?"),
        (["micro", "--backend", "inductr"], {}, "did you mean 'inductor'?"),
        (["micro", "--shard", "0/2"], {}, "I from 1 to N"),
        (["micro", "--python", "/no/python"], {}, "no interpreter at /no/python"),
        (["micro", "--python", "bare/bin/python"], {}, "has no torch; install it there, or pass --python"),
        (["micro", "--device", "cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "the device cuda was asked for, but"),
        (["micro", "--device", "tpu"], {}, "XLA"),
        (["micro", "--targets", "nowhere"], {}, "there are no targets at nowhere"),
        (["twice.py"], {}, "two benchmarks are called 'a'"),
        (["syntax.py"], {}, "cannot import syntax.py: SyntaxError"),
        (["empty.py"], {}, "has no benchmarks"),
    ],
)
def test_a_user_s_mistake_gets_one_clear_line(tmp_path, arguments, env, said):
    venv.create(tmp_path / "bare")
    write_benchmarks(tmp_path / "twice.py", "@benchmark\ndef a(): ...\n@benchmark\ndef a(): ...")
    write_benchmarks(tmp_path / "syntax.py", "def a(:")
    write_benchmarks(tmp_path / "empty.py", "")
    done = bench_ci("run", "--device", "cpu", *arguments, cwd=tmp_path, env=env)
    assert (done.code, done.out) == (2, "")
    assert said in done.err.splitlines()[-1]
    assert "Traceback" not in done.err


def test_list_shows_cases_and_skips(tmp_path):
    done = bench_ci("list", "micro", "-k", "gemv", "-k", "matmul", "--dtype", "int8", "--device", "cuda", cwd=tmp_path)
    assert done.out.splitlines() == [
        "gemv[width=1024,dtype=int8]",
        "gather_gemv[width=1024,dtype=int8]",
        "matmul[width=512,dtype=int8]  (skipped: declares no int8 form)",
    ]


def test_help_loads_nothing_heavy():
    code = "import sys, bench_ci.cli.main; print(*{'torch', 'pydantic', 'numpy', 'yaml', 'boto3'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"

"""Which of the machine's environment variables benchmarks and set-up commands get."""

import json
import os

import pytest
from helpers import bench_ci, write, write_benchmarks

from bench_ci.execute.variables import MEASURING, SETTING_UP, Variables
from bench_ci.util.secrets import redact

SETTINGS = """
    TORCH_LOGS TORCHINDUCTOR_MAX_AUTOTUNE TORCHDYNAMO_VERBOSE PYTORCH_CUDA_ALLOC_CONF CUDA_VISIBLE_DEVICES
    CUBLAS_WORKSPACE_CONFIG XLA_FLAGS PJRT_DEVICE LIBTPU_INIT_ARGS OMP_PROC_BIND KMP_AFFINITY ONEDNN_MAX_CPU_ISA CXX
    LD_LIBRARY_PATH HF_HOME XDG_CACHE_HOME TRITON_CACHE_DIR NCCL_DEBUG GLOO_SOCKET_IFNAME UCX_TLS FI_PROVIDER
    TOKENIZERS_PARALLELISM NO_GCE_CHECK TORCHAO_AUTOTUNER_ENABLE
"""
OTHERS = """
    HF_TOKEN CUDA_API_KEY DATABASE_URL LICENCE GITHUB_ENV AWS_ACCESS_KEY_ID SSH_AUTH_SOCK PIP_INDEX_URL NIX_CONFIG
    CCACHE_REMOTE_STORAGE RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK MASTER_ADDR MASTER_PORT
    TORCHELASTIC_RUN_ID
"""
QUICK = ("--device", "cpu", "--rounds", 1, "--threads", 1, "--no-accuracy", "--json")


def test_settings_pass_and_nothing_else(monkeypatch):
    monkeypatch.setattr(os, "environ", dict.fromkeys((SETTINGS + OTHERS).split(), "1"))
    assert list(Variables().passed(MEASURING)) == SETTINGS.split()


@pytest.mark.parametrize(
    ("name", "value", "passed"),
    [
        ("PIP_INDEX_URL", "https://me:hunter2@index.example/simple", "https://index.example/simple"),
        (
            "UV_INDEX",
            "a=https://hunter2@a.example b=https://x:y@z@b.example",
            "a=https://a.example b=https://b.example",
        ),
        ("https_proxy", "me:hunter2@proxy.example:3128", "proxy.example:3128"),
        ("PIP_FIND_LINKS", "https://a.example/?sig=hunter2&page=1", "https://a.example/?sig=&page=1"),
        ("PATH", "/opt/python@3.12/bin:/opt/llvm@18/bin", "/opt/python@3.12/bin:/opt/llvm@18/bin"),
    ],
)
def test_an_address_loses_its_password_unless_it_is_named(monkeypatch, name, value, passed):
    monkeypatch.setattr(os, "environ", {name: value})
    assert Variables().passed(SETTING_UP) == Variables(["*"]).passed([]) == {name: passed}
    assert Variables([name]).passed([]) == {name: value}
    assert (name in Variables().advice(SETTING_UP, [], "401")) == (value != passed)


def test_a_glob_passes_no_credential(monkeypatch):
    monkeypatch.setattr(os, "environ", dict.fromkeys(["MY_MODE", "MY_TOKEN", "GITHUB_ENV", "BENCH_CI_INPUT_ARGS"], "1"))
    assert list(Variables(["*"]).passed([])) == ["MY_MODE"]


def test_a_run_gives_what_is_named_and_tells_what_it_withheld(tmp_path):
    source = """
        import json, library

        @benchmark
        def looks():
            with open("seen.json", "w") as file:
                json.dump(dict(os.environ), file)
            return Workload(torch.neg, args=(torch.ones(4),))

        @benchmark
        def fails():
            library.load()
    """
    write_benchmarks(tmp_path / "b.py", source)
    write(tmp_path / "library.py", "import os\ndef load():\n    print(os.environ['HUB_TOKEN'])\n    os.environ['DATA']")
    matrix = write(tmp_path / "m.yaml", "benchmarks: [b.py]\npass_env: MYLIB_*\nsetup: env >set-up.txt")
    env = {"HF_TOKEN": "hunter2-a", "DATABASE_URL": "postgres://me:hunter2-b@db/x", "DATA": "hunter2-c"}
    env |= {"PIP_INDEX_URL": "https://me:hunter2-d@index.example", "MYLIB_MODE": "a", "HUB_TOKEN": "named-token"}
    done = bench_ci("run", matrix, *QUICK, "--pass-env", "HUB_TOKEN,UNSET", cwd=tmp_path, env=env)
    seen, set_up = json.loads((tmp_path / "seen.json").read_text()), (tmp_path / "set-up.txt").read_text()
    assert "hunter2" not in json.dumps(seen) + set_up and "PIP_INDEX_URL=https://index.example\n" in set_up
    assert (seen["MYLIB_MODE"], seen["HUB_TOKEN"]) == ("a", "named-token") and "PIP_INDEX_URL" not in seen
    failed = done.row(verdict="error")
    assert "***" in failed["details"] and "named-token" not in done.out and "--pass-env HUB_TOKEN" in failed["rerun"]
    assert any("were withheld, among them DATA, HF_TOKEN. To pass one" in note for note in done.json["notes"])


def test_a_benchmark_that_quietly_does_without_a_variable_gets_a_note(tmp_path):
    source = "@benchmark\ndef a(): return Workload(torch.neg, args=(torch.ones(int(os.getenv('WIDTH', 4))),))"
    done = bench_ci("run", write_benchmarks(tmp_path / "b.py", source), *QUICK, cwd=tmp_path, env={"WIDTH": "8"})
    assert done.code == 0 and any("that were withheld: WIDTH. To pass" in note for note in done.json["notes"])


def test_a_failed_set_up_tells_what_it_lacked(tmp_path):
    done = bench_ci("list", "micro", "--setup", "set -u; echo $SDK_ROOT", cwd=tmp_path, env={"SDK_ROOT": "/opt"})
    assert done.code == 2 and "among them SDK_ROOT" in done.err


def test_a_value_in_place_of_a_name_is_refused_and_not_shown(tmp_path):
    done = bench_ci("run", "micro", "--pass-env", "HF_TOKEN=hunter2", cwd=tmp_path)
    assert done.code == 2 and "only names" in done.err and "hunter2" not in done.err


def test_a_token_in_an_index_s_path_is_hidden(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", address := "https://index.example/aB3dE5gH7jK9mN1p/team/simple")
    assert redact(f"Looking in {address}") == "Looking in https://index.example/***/team/simple"

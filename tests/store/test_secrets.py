from pathlib import Path

import pytest
from store.samples import run

from bench_ci.commands.saving import ResultsFile
from bench_ci.gate.judge import Standards
from bench_ci.measure.request import Request
from bench_ci.model.case import Case
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload
from bench_ci.util.secrets import is_secret, redact

SECRET_NAMES = """GITHUB_TOKEN INPUT_GITHUB-TOKEN hf_token AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN
    WANDB_API_KEY PGPASSWORD DB_PASS DEPLOY_KEY SENTRY_DSN ACTIONS_ID_TOKEN_REQUEST_TOKEN NPM_TOKEN_PROD GH_PAT"""
OTHER_NAMES = """TOKENIZERS_PARALLELISM MAX_TOKENS MAX_NEW_TOKENS PAD_TOKEN_ID EOS_TOKEN TOKEN_LIMIT PATH PWD OLDPWD
    GIT_AUTHOR_NAME SSH_AUTH_SOCK KEY_VALUE_HEADS HF_TOKEN_PATH TORCHINDUCTOR_PRE_GRAD_PASS OMP_NUM_THREADS
    AWS_ACCESS_KEY_ID"""


def test_which_names_are_secret():
    assert list(filter(is_secret, (SECRET_NAMES + " " + OTHER_NAMES).split())) == SECRET_NAMES.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("got s3cr3t/+value!", "got ***!"),
        ("got s3cr3t/+value-longer!", "got ***!"),
        ("escaped s3cr3t%2F%2Bvalue", "escaped ***"),
        ("log: second-line", "log: ***"),
        ('{"key": "first-line\\nsecond-line"}', '{"key": "***"}'),
        ("https://user:p@ss@example.invalid/a@b", "https://***@example.invalid/a@b"),
        ("https://example.invalid/?X-Amz-Signature=ab&n=1", "https://example.invalid/?X-Amz-Signature=***&n=1"),
        ("ssh://git@example.invalid/repo", "ssh://git@example.invalid/repo"),
        ("1 case of 1280000 tokens", "1 case of 1280000 tokens"),
    ],
)
def test_redaction(text, expected, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "s3cr3t/+value")
    monkeypatch.setenv("B_TOKEN", "s3cr3t/+value-longer")
    monkeypatch.setenv("SIGNING_KEY", "first-line\nsecond-line\n")
    monkeypatch.setenv("USE_AUTH", "1")
    monkeypatch.setenv("MAX_TOKENS", "1280000")
    assert redact(text) == expected


def test_a_rerun_command_holds_no_password(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hun'ter2")
    request = Request(
        ["b.py"], pytest_args=["--db=postgres://me:hunter3@example.invalid", "hun'ter2"], setup="x hun'ter2"
    )
    results = run(planned=[Case(benchmark="a")])
    ResultsFile(tmp_path, results, request.as_command("compare").plus(base_image="hun'ter2"), Standards())
    assert (
        results.reruns["a"].count("***") == 4
        and "ter2" not in results.reruns["a"]
        and "ter3" not in results.reruns["a"]
    )


def test_no_secret_reaches_the_store(folder, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_abcdef")
    results = run(software={"lib": "git+https://me:hunter2@example.invalid/lib"}, extra=["hf_abcdef"])
    results.cases[0].log = "sent hf_abcdef"
    results.cases[0].options = {"env": {"WANDB_API_KEY": "set-by-matrix", "MAX_TOKENS": "128"}}
    upload([results], folder)
    stored = b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
    assert not any(secret in stored for secret in (b"hf_abcdef", b"hunter2", b"set-by-matrix"))
    assert read_store(folder)[0][0].cases[0].options == {"env": {"WANDB_API_KEY": "***", "MAX_TOKENS": "128"}}


def test_a_secret_that_spells_a_word_of_the_format_does_not_break_it(folder, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "results")
    monkeypatch.setenv("OTHER_PASSWORD", "benchmark")
    results = run()
    upload([results], folder)
    assert read_store(folder) == ([results], [])

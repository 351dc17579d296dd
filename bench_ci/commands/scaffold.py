"""The files that `bench-ci init` writes: the templates, with the user's choices filled in."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from bench_ci.util.errors import InputError
from bench_ci.util.secrets import redact

TEMPLATES = Path(__file__).resolve().parent.parent / "templates"
STAND_IN = "org/bench-ci"
MATRIX = "matrices/bench.yaml"
EXAMPLE = "benchmarks/bench_example.py"
NIGHTLY = ".github/workflows/bench-nightly.yml"
FILES = {
    EXAMPLE: "bench_example.py.txt",
    MATRIX: "matrix.yaml",
    ".github/workflows/bench-pr.yml": "pr.yml",
    NIGHTLY: "nightly.yml",
    ".github/workflows/bench-comment.yml": "comment.yml",
}
_STORE = re.compile(r"git:(?!//)[\w./-]+|(s3|gs)://\w[\w.-]*\w(/[\w./=-]*)?", re.A)
_SIGN_IN = {
    "s3": ("aws-region", "aws-read-role", "aws-write-role"),
    "gs": ("google-provider", "google-read-account", "google-write-account"),
}
_KEYS = ("s3-access-key-id", "s3-secret-access-key")


@dataclass
class Scaffold:
    action: str
    store: str
    install: str = ""
    s3_endpoint: str = ""
    needs_pytest: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]+/[\w.-]+@[\w./-]+", self.action):
            raise InputError(f"--action takes OWNER/NAME@REF, like org/bench-ci@v1, not '{self.action}'")
        if not _STORE.fullmatch(self.store):
            forms = "git:BRANCH, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX"
            raise InputError(f"--store takes {forms}, not '{redact(self.store)}'; for another, edit {NIGHTLY}")
        if self.s3_endpoint and not self.store.startswith("s3://"):
            raise InputError("--s3-endpoint needs --store s3://BUCKET/PREFIX")
        if self.s3_endpoint and not re.fullmatch(r"https?://[\w.:/\[\]-]+", self.s3_endpoint):
            raise InputError(f"--s3-endpoint takes an address like https://HOST:PORT, not '{redact(self.s3_endpoint)}'")

    @property
    def _sign_in(self) -> tuple[str, ...]:
        return () if self.s3_endpoint else _SIGN_IN.get(self.store.partition(":")[0], ())

    @property
    def variables(self) -> list[str]:
        """What the repository's settings must hold for the nightly to sign in."""
        return [_setting(name) for name in self._sign_in]

    @property
    def secrets(self) -> list[str]:
        return [_setting(name) for name in _KEYS] if self.s3_endpoint else []

    def text(self, name: str) -> str:
        text = (TEMPLATES / FILES[name]).read_text(encoding="utf-8")
        repository, _, ref = self.action.partition("@")
        text = re.sub(rf"{STAND_IN}(\S*)@v1", rf"{repository}\g<1>@{ref}", text)
        if name == NIGHTLY:
            measuring, joint, alerting = text.partition("\n  alerts:\n")
            text = self._with_store(measuring) + joint + self._with_store(alerting)
        if self.needs_pytest:
            text = text.replace("pip install torch numpy", "pip install torch numpy pytest")
        if self.install:
            # A string of JSON is one of YAML too.
            text = re.sub(r"(?m)(?<=  install: ).*", lambda _: json.dumps(self.install, ensure_ascii=False), text)
        return text

    def _with_store(self, job: str) -> str:
        inputs = [f"store: {self.store}", *([f"s3-endpoint: {self.s3_endpoint}"] if self.s3_endpoint else [])]
        inputs += [f"{one}: ${{{{ vars.{_setting(one)} }}}}" for one in self._sign_in]
        job = job.replace("store: git:bench-results", "\n      ".join(inputs))
        if not self.store.startswith("git:"):
            identity = "\n      id-token: write # to sign in to the bucket" if self._sign_in else ""
            job = re.sub(r"contents: .*", f"contents: read{identity}", job)
        if self.s3_endpoint:
            job += "    secrets:\n" + "".join(f"      {one}: ${{{{ secrets.{_setting(one)} }}}}\n" for one in _KEYS)
        return job


def _setting(name: str) -> str:
    return f"BENCH_{name.upper().replace('-', '_')}"

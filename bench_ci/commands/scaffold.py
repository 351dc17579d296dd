"""The files that `bench-ci init` writes: the templates, with the user's choices filled in."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.commands.project import Project
from bench_ci.util.errors import InputError
from bench_ci.util.secrets import redact

TEMPLATES = Path(__file__).resolve().parent.parent / "templates"
STAND_IN = "org/bench-ci"
MATRIX = "matrices/bench.yaml"
EXAMPLE = "benchmarks/bench_example.py"
SCRIPT = ".github/bench-install.sh"
NIGHTLY = ".github/workflows/bench-nightly.yml"
FILES = {
    EXAMPLE: "bench_example.py.txt",
    MATRIX: "matrix.yaml",
    SCRIPT: "install.sh.txt",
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
    project: Project = field(default_factory=Project)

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

    @property
    def matrix(self) -> str:
        return "benchmarks/matrix.yaml" if self.project.discovers_packages else MATRIX

    @property
    def files(self) -> dict[str, str]:
        """Those of FILES that this repository needs, each with its place."""
        needless = {EXAMPLE: self.project.suites, SCRIPT: self.install}
        return {name: self.matrix if name == MATRIX else name for name in FILES if not needless.get(name)}

    def text(self, name: str) -> str:
        text = (TEMPLATES / FILES[name]).read_text(encoding="utf-8")
        if name == MATRIX:
            return self._with_suites(text)
        if name == SCRIPT:
            return text.replace("CPU_WHEELS", self.project.cpu_wheels).replace(
                "INSTALL", "\n".join(self.project.install)
            )
        text = text.replace(MATRIX, self.matrix).replace(f'"{Project.python}"', f'"{self.project.python}"')
        repository, _, ref = self.action.partition("@")
        text = re.sub(rf"{STAND_IN}(\S*)@v1", rf"{repository}\g<1>@{ref}", text)
        if name == NIGHTLY:
            measuring, joint, alerting = text.partition("\n  alerts:\n")
            text = self._with_store(measuring) + joint + self._with_store(alerting)
        if self.install:
            text = re.sub(r"(?m)(?<=  install: ).*", lambda _: _scalar(self.install), text)
        return text

    def _with_suites(self, matrix: str) -> str:
        head, entry = matrix.split("benchmarks:\n")
        suites = [_scalar(f"../{path}") for path in self.project.suites or [Path(EXAMPLE).parent]]
        text = f"{head}benchmarks:\n" + "".join(entry.replace("../benchmarks", suite) for suite in suites)
        if self.project.setup:
            text += f"\n# Each side of a comparison compiles its own code.\nsetup: {_scalar(self.project.setup)}\n"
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


def _scalar(text: str) -> str:
    """A string of JSON is one of YAML too."""
    return text if re.fullmatch(r"\.\./[\w./-]+", text) else json.dumps(text, ensure_ascii=False)


def _setting(name: str) -> str:
    return f"BENCH_{name.upper().replace('-', '_')}"

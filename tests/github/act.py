"""Runs a consumer's workflow with act in host mode. Only `.ci/act-tier` may, as it makes the network namespace."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from github.local_api import REPOSITORY, WRITER

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/act"
REUSABLE = (".github/workflows/bench.yml", ".github/workflows/alerts.yml")
PUBLISHED = ("action.yml", "upload-stats", "comment", ".github", "bench_ci", "images", "matrices", "pyproject.toml")


def publish(folder):
    """A copy that stands for org/bench-ci@v1. act does not know `uses: $/…`, so that is spelled out."""
    folder.mkdir(exist_ok=True)
    for name in (*PUBLISHED, "README.md", *(path.name for path in ROOT.glob("LICEN[CS]E*"))):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    for workflow in (folder / name for name in REUSABLE):
        workflow.write_text(re.sub(r"uses: \$/(\S+)", r"uses: org/bench-ci/\1@v1", workflow.read_text()))
    return folder


@dataclass
class Outcome:
    code: int
    lines: list[dict]
    stand_ins: Path

    @property
    def log(self):
        told = (line for line in self.lines if not line["msg"].startswith(("LocalRepositoryCache", "⭐", "  ✅")))
        return "\n".join(f"[{line.get('job', '').strip()}] {line['msg'].rstrip()}" for line in told)

    @property
    def jobs(self):
        """How each job that started has ended, in order."""
        return [
            (line["jobID"], line["jobResult"]) for line in self.lines if line.get("jobResult", "skipped") != "skipped"
        ]

    def artifacts(self, pattern):
        return sorted((self.stand_ins / "artifacts").glob(pattern))

    def results(self):
        return [json.loads(file.read_text()) for file in self.artifacts("*/results-*.json")]

    def noted(self, name):
        file = self.stand_ins / name
        return file.read_text().splitlines() if file.exists() else []


def run(consumer, published, home, workflow, event, payload, token=WRITER, number=100, **variables):
    scratch = consumer.folder / f"run-{number}"
    stand_ins = consumer.folder / f"stand-ins-{number}"
    for folder in (scratch, stand_ins / "artifacts"):
        folder.mkdir(parents=True, exist_ok=True)
    (scratch / "event.json").write_text(json.dumps(payload))
    mapped = {"org/bench-ci@v1": published}
    workflows = "".join((published / name).read_text() for name in REUSABLE)
    for name, commit in re.findall(r"uses: (\S+)@([0-9a-f]{40})", workflows):
        if name != "actions/checkout":  # act copies the working folder in its place
            mapped[f"{name}@{commit}"] = Path(__file__).parent / "stand_ins" / name.partition("/")[2]
    variables |= {
        "GITHUB_API_URL": consumer.github.url,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": number,
        "GITHUB_REF": "refs/pull/7/merge" if event == "pull_request" else "refs/heads/main",
        "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/{workflow}@refs/heads/main",
        "SHA_REF": consumer.sha,
        "STAND_INS": stand_ins,
        "BENCH_CI_HOME": home,
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": TOOLS / "wheels",
    }
    command = [TOOLS / "conda/bin/act", event, "--json", "-e", scratch / "event.json", "-W", workflow]
    command += ["-P", "ubuntu-24.04=-self-hosted", "--container-daemon-socket", "-", "--concurrent-jobs", "1"]
    command += ["--action-offline-mode", "--action-cache-path", scratch / "cache", "--no-cache-server"]
    command += [
        "--cache-server-addr",
        "127.0.0.1",
        "--artifact-server-addr",
        "127.0.0.1",
        "-s",
        f"GITHUB_TOKEN={token}",
    ]
    command += [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]
    command += [word for name, path in mapped.items() for word in ("--local-repository", f"{name}={path}")]
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "HOME": str(scratch),
        "ACT_DISABLE_VERSION_CHECK": "1",
        "DOCKER_HOST": f"unix://{scratch}/no-such.sock",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
    }
    done = subprocess.run(
        command,
        cwd=consumer.checkout,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    lines = [json.loads(line) if line.startswith('{"') else {"msg": line} for line in done.stdout.splitlines()]
    outcome = Outcome(done.returncode, lines, stand_ins)
    print(outcome.log)
    return outcome

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import textwrap
import time
import venv
from dataclasses import dataclass
from pathlib import Path

COMMAND = [sys.executable, "-m", "bench_ci"]


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def rows(self, **fields):
        return [row for row in self.json["rows"] if all(row[name] == value for name, value in fields.items())]

    def row(self, **fields):
        rows = self.rows(**fields)
        assert len(rows) == 1, (fields, self.json["rows"])
        return rows[0]


def bench_ci(*arguments, cwd=None, env=None, timeout=900):
    """Runs the real command."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode != 4, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


PRELUDE = "import os, sys, time\nimport torch\nfrom torch import nn\nfrom bench_ci import Workload, benchmark\n"


def write(path, text, prelude=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(prelude + textwrap.dedent(text))
    return path


def write_benchmarks(path, text):
    return write(path, text, PRELUDE)


def interpreter(folder, **files):
    """Another environment that has this one's torch."""
    venv.create(folder)
    packages = next(folder.glob("lib/*/site-packages"))
    for name, text in {"torch.pth": str(Path(importlib.util.find_spec("torch").origin).parents[1]), **files}.items():
        write(packages / name, text)
    return folder / "bin/python"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "-qb", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "change")
    return git(folder, "rev-parse", "HEAD").strip()


def processes_mentioning(text):
    """Ids of the live processes whose command line holds this."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if str(text).encode() in file.read_bytes():
                found.append(int(file.parent.name))
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)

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

import forked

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


def bench_ci(*arguments, cwd=None, env=None, timeout=900, hurried=False):
    """Runs the real command, in a fork where `env` allows. `forked.hurry` says what `hurried` leaves out."""
    words, env = list(map(str, arguments)), os.environ | (env or {})
    if forked.suits(env):
        done = Finished(*forked.run(words, cwd, env, timeout, hurried))
    else:
        command = forked.HURRIED_COMMAND if hurried else COMMAND
        ended = subprocess.run([*command, *words], cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout)
        done = Finished(ended.returncode, ended.stdout, ended.stderr)
    assert done.code != 4, done.err
    return done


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

import json
import os
import subprocess
import sys
from dataclasses import dataclass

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

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

# Other interpreters are there once the tier `install` has fetched them.
OTHERS = sorted(Path(os.environ.get("BENCH_CI_PYTHONS", "/nowhere")).glob("*/bin/python"))
PYTHONS = [sys.executable, *(pytest.param(python, marks=pytest.mark.install) for python in OTHERS)]
HASH = """
import ast, pathlib, runpy, sys
from bench_ci.worker.fingerprint import fingerprint
for file in sys.argv[1:]:
    print(*fingerprint(runpy.run_path(file)["measured"], ast.parse(pathlib.Path(file).read_bytes())))
"""
SOURCE = '''
def mark(*values):
    return lambda function: function

SIZE = 0

class Helper:
    """A class."""

    def step(self, *, scale=None, bias):
        """Does nothing."""

@mark(1)
def measured(shapes):
    """A function."""
    (a, b) = shapes
    @mark("inner")
    def inner():
        return [(x, y) for (x, y) in shapes], lambda: {**shapes, None: u"é🫨"}
    return Helper, inner, f"{shapes['a']!r:>{SIZE}} {{" "b" f"{a=}{b:}"
'''


def hashes(folder, *sources, python=sys.executable):
    files = [write(folder / f"{number}.py", source) for number, source in enumerate(sources)]
    done = subprocess.run([python, "-c", HASH, *files], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split()[0] for line in done.stdout.splitlines()]


@pytest.mark.parametrize("python", PYTHONS, ids=str)
def test_the_hash_is_the_same_on_every_python_and_in_every_release(tmp_path, python):
    assert hashes(tmp_path, SOURCE, python=python) == ["cb893bc034d5"]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("A function.", "Another text.", True),
        ('"""A class."""', "# A comment.", True),
        ('"""Does nothing."""', "pass", True),
        ("(a, b) = shapes", "a, b = (\n  shapes  # why\n)", True),
        ("@mark(1)", "@mark(1, 2)", True),
        ("SIZE = 0", "SIZE = 0\nUNUSED = 1", True),
        ("SIZE = 0", "SIZE = 1", False),
        ("SIZE = 0", "SIZE = 0.0", False),
        ("scale=None, bias", "scale, bias=None", False),
        ('"inner"', '"other"', False),
        ("!r:>", "!r:<", False),
    ],
)
def test_only_what_runs_counts(tmp_path, old, new, same):
    before, after = hashes(tmp_path, SOURCE, SOURCE.replace(old, new))
    assert old in SOURCE and (before == after) == same


def test_an_async_helper_counts_and_metrics_do_not(tmp_path):
    source = "async def serve(): return 1\ndef score(out): ...\ndef measured(): return Workload(serve{})"
    plain, with_metrics, edited = hashes(
        tmp_path, source.format(""), source.format(", metrics=score"), source.format("").replace("1", "2")
    )
    assert plain == with_metrics != edited

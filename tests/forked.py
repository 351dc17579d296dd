"""Runs the command in forks of one process that has imported it, which saves each call most of a second."""

import atexit
import functools
import gc
import importlib
import json
import math
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

HURRIED_COMMAND = [sys.executable, __file__]
_USUAL = dict(os.environ)


def suits(env):
    """A fork cannot take up what Python and the C library read as they start."""
    changed = {name for name in env.keys() | _USUAL.keys() if env.get(name) != _USUAL.get(name)}
    return not any(name.startswith(("PYTHON", "LC_", "LANG", "TZ", "LD_")) for name in changed)


@functools.cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, __file__], cwd="/", env=_USUAL, text=True, **pipes)
    atexit.register(server.communicate)
    return server


def run(words, cwd, env, timeout, hurried):
    """Gives the exit code, the output and the errors."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        call = [words, Path(cwd or ".").absolute(), env, timeout, hurried, [os.devnull, out.name, err.name]]
        print(json.dumps(call, default=str), file=_server().stdin, flush=True)
        code = int(_server().stdout.readline())
        assert code != -signal.SIGALRM, f"{words} timed out"
        return code, out.read(), err.read()


def hurry(patch):
    """Comparisons keep their rounds and rules, but spend nothing on precision, which a planted change does not need."""
    from bench_ci.execute.side import Side
    from bench_ci.measure import compare, interleave

    patch(interleave, "TOTAL_SECONDS", 0.05)
    patch(interleave, "PRECISE_ENOUGH", math.inf)
    patch(interleave, "PRECISE_TOTAL", math.inf)
    patch(compare, "ROUND_SECONDS", 0)
    patch(compare, "SCATTERED_SECONDS", 0)
    # So all rounds fork from one fork server, and torch is imported once.
    patch(Side, "next_round", lambda self: None)
    patch(Side, "run_ahead", lambda self, *_: None)


def _replace(owner, name, value):
    assert hasattr(owner, name), f"{owner} has no {name}"
    setattr(owner, name, value)


def _import_all(package):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.name not in ("bench_ci.__main__", "bench_ci.worker", "bench_ci.suites"):
            module = importlib.import_module(found.name)
            if found.ispkg:
                _import_all(module)


def _main(hurried):
    sys.path[0] = str(Path.cwd())
    if hurried:
        hurry(_replace)
    runpy.run_module("bench_ci", run_name="__main__", alter_sys=True)


def _be_the_command(words, cwd, env, timeout, hurried, streams):
    for number, path in enumerate(streams):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_APPEND), number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:], tempfile.tempdir = words, None
    signal.alarm(timeout)
    _main(hurried)


def _serve():
    _import_all(importlib.import_module("bench_ci"))
    importlib.import_module("scipy.special")
    assert "torch" not in sys.modules
    gc.freeze()
    for line in sys.stdin:
        if not (pid := os.fork()):
            _be_the_command(*json.loads(line))
            sys.exit()
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        _main(hurried=True)
    else:
        _serve()

"""Runs a set-up command so that whatever it installs belongs to one side alone."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

from bench_ci.records.errors import InputError
from bench_ci.runner.processes import log_tail
from bench_ci.runner.side import Side, inherited_environment

_SITE_FOLDERS = (
    "import json, site, sys;"
    "print(json.dumps([p for p in sys.path if p in site.getsitepackages() + [site.getusersitepackages()]]))"
)


def set_up(side: Side, commands: list[str], name: str) -> None:
    """The side gets an empty virtual environment in front of its interpreter's own packages."""
    if not commands:
        return
    layer = side.scratch / "environment"
    env = inherited_environment()
    _run([side.python, "-m", "venv", "--without-pip", str(layer)], side, env, f"making an environment for {name}")
    packages = next(layer.glob("lib/python*/site-packages"))
    asked = subprocess.run([side.python, "-c", _SITE_FOLDERS], capture_output=True, text=True, check=True)
    underneath = json.loads(asked.stdout.splitlines()[-1])
    (packages / "zz_measured.pth").write_text(
        "".join(f"import site; site.addsitedir({path!r})\n" for path in underneath)
    )
    tools = Path(side.python).parent
    side.python, side.built = str(layer / "bin/python"), [packages]
    for pip in (layer / "bin/pip", layer / "bin/pip3"):
        pip.write_text(f'#!/bin/sh\nexec {shlex.quote(side.python)} -m pip "$@"\n')
        pip.chmod(0o755)
    env |= {
        "VIRTUAL_ENV": str(layer),
        "PATH": os.pathsep.join([str(layer / "bin"), str(tools), env.get("PATH", os.defpath)]),
        "BENCH_CI_REPOSITORY": str(side.repository),
    }
    for command in commands:
        _run(["sh", "-ec", command], side, env, f"the set-up command `{command}` for {name}")


def _run(command: list[str], side: Side, env: dict[str, str], purpose: str) -> None:
    side.scratch.mkdir(parents=True, exist_ok=True)
    log = side.scratch / "setup.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=side.root,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        code = process.wait()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if code:
        raise InputError(f"{purpose} failed with exit code {code}\n{log_tail(log.read_text(errors='replace'))}".strip())

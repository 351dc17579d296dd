"""Runs a set-up command so that whatever it installs belongs to one side alone."""

import os
import shlex
import subprocess
from pathlib import Path

from bench_ci.execute import caches
from bench_ci.execute.fork_server import log_tail
from bench_ci.execute.side import Side
from bench_ci.execute.variables import IN_CONTAINERS, SETTING_UP
from bench_ci.util.errors import InputError, refusal

# Run by the side's interpreter: writes a .pth file that adds that interpreter's own packages.
_LINK_PACKAGES = """\
import os, site, sys
own = site.getsitepackages() + [site.getusersitepackages()]
with open(sys.argv[1], "w") as file:
    line = "import os, site; site.addsitedir(os.fsdecode(%r))\\n"  # as bytes, which mean the same in every locale
    file.writelines(line % os.fsencode(path) for path in sys.path if path in own)
"""
_BASH = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")  # as a workflow runs a step
# Ends a process group unless told that it is done. Its input closes when we end, however that comes about.
_GUARD = 'read -r done || kill -s KILL -- "-$0"'


def set_up(side: Side, commands: list[str], name: str) -> None:
    """The side gets an empty virtual environment in front of its interpreter's own packages."""
    if not commands:
        return
    layer = side.scratch / "environment"
    env, purpose = side.environment(), f"making an environment for {name}"
    run_command([side.python, "-m", "venv", "--without-pip", str(layer)], side, env, purpose)
    packages = next(layer.glob("lib/python*/site-packages"))
    run_command([side.python, "-c", _LINK_PACKAGES, str(packages / "zz_measured.pth")], side, env, purpose)
    tools = Path(side.python).parent
    side.python, side.built = str(layer / "bin/python"), [packages]
    for pip in (layer / "bin/pip", layer / "bin/pip3"):
        pip.write_text(f'#!/bin/sh\nexec {shlex.quote(side.python)} -m pip "$@"\n')
        pip.chmod(0o755)
    env = side.environment() | caches.of_side(side.scratch)
    env |= {
        "VIRTUAL_ENV": str(layer),
        "PATH": os.pathsep.join([str(layer / "bin"), str(tools), env.get("PATH", os.defpath)]),
        "BENCH_CI_REPOSITORY": str(side.repository),
    }
    for command in commands:
        run_command([*_BASH, command], side, env, f"the set-up command `{command}` for {name}", installs=True)


def run_command(command: list[str], side: Side, env: dict[str, str], purpose: str, installs: bool = False) -> None:
    """One that `installs` has the network in a container too."""
    side.scratch.mkdir(parents=True, exist_ok=True)
    log = side.scratch / "setup.log"
    if side.image:
        code = side.image.run(command, env, side.root, log, purpose, downloads=installs)
    else:
        try:
            code = _run_locally(command, env, side.root, log)
        except OSError as error:
            raise refusal(f"{purpose} cannot run {command[0]}", error) from error
    if code:
        said = f"{purpose} failed with exit code {code}\n{log_tail(log.read_text(errors='replace'))}".strip()
        usual, given = (IN_CONTAINERS, env) if side.image else (SETTING_UP, side.env)
        raise InputError(f"{said}\n{side.inherited.advice(usual, given, said)}".strip() if installs else said)


def _run_locally(command: list[str], env: dict[str, str], root: Path, log: Path) -> int:
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=root,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    guard = subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        return process.wait()
    finally:
        guard.communicate(b"" if process.poll() is None else b"done\n")
        process.wait()

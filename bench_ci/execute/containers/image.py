"""An image that is ready to measure in."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from docker.errors import APIError

from bench_ci.execute.containers import engine, obtaining
from bench_ci.execute.containers.access import Access
from bench_ci.execute.containers.container import Container
from bench_ci.execute.fork_server import log_tail
from bench_ci.execute.topology import Cores
from bench_ci.util.errors import InputError, ServiceError
from bench_ci.util.progress import Say

# Written for any Python, so that an old one gets the worker's message.
_SURVEY = (
    "import json, os, site, sys;"
    "print('\\n' + json.dumps([sys.executable, os.environ.get('PATH', os.defpath), site.getuserbase()]))"
)


class NoProgram(InputError):
    """The image lacks the program that a container was to start."""


class Image:
    def __init__(self, name: str, python: str | None, access: Access, say: Say) -> None:
        self.name, self.access, self._engine = name, access, engine.connect()
        found = obtaining.obtain(self._engine, name, say)
        # Containers start from the id, so moving the tag during a run changes nothing.
        self._id: str = found["Id"]
        self.software = {"image": name, "image_digest": digest_of(name, found)}
        with engine.asking("describe itself"):
            rootless = "name=rootless" in (self._engine.info().get("SecurityOptions") or [])
        # A rootless engine maps a container's root to the user who runs it.
        self._user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        self._groups = [] if rootless else [str(group) for group in os.getgroups()]
        self.python, path, user_base = self._survey([python] if python else ["python3", "python"])
        # torch may have been installed with `pip --user`, under a home that our user does not share.
        self.variables = {"PATH": path, "PYTHONUSERBASE": user_base} | access.variables

    def _survey(self, pythons: list[str]) -> list[str]:
        """Asks the first of these that exists, as the image's own user and with nothing mounted for writing."""
        log = self.access.scratch / "survey.log"
        host = self.access.host_options(self.access.scratch, "cpu", None)
        host["mounts"] = [mount for mount in host["mounts"] if mount["ReadOnly"]]
        for python in pythons:
            with contextlib.suppress(NoProgram):
                code = self._wait(self._start([python, "-c", _SURVEY], log, host), f"{python} in {self.name}")
                output = log.read_text(errors="replace")
                answers = [line for line in output.splitlines() if line.startswith('["')]
                if code or not answers:
                    raise InputError(f"{python} does not run in the image {self.name}: {log_tail(output)}")
                return list(json.loads(answers[-1]))
        raise InputError(f"the image {self.name} has no {' or '.join(pythons)}; --python names an interpreter in it")

    def start(
        self,
        command: list[str],
        env: dict[str, str],
        cwd: Path,
        root: Path,
        log: Path,
        device: str,
        cores: Cores | None,
        downloads: bool = False,
    ) -> Container:
        host = self.access.host_options(root, device, cores, downloads) | {"group_add": self._groups}
        # Gloo and c10d look the host's name up, and without a network Docker's own choice has no address.
        name = "localhost" if host.get("network_mode") == "none" else None
        return self._start(command, log, host, environment=env, working_dir=str(cwd), user=self._user, hostname=name)

    def run(self, command: list[str], env: dict[str, str], root: Path, log: Path, purpose: str, downloads: bool) -> int:
        """Runs a command in `root` to its end. It sees the GPUs, since builds ask them what to compile for."""
        device = "auto" if self.access.device in ("auto", "cuda") else "cpu"
        return self._wait(self.start(command, env, root, root, log, device, None, downloads), purpose)

    def _wait(self, container: Container, purpose: str) -> int:
        try:
            container.ended.wait()
        finally:
            container.remove()
        if container.exit_code is None:
            raise ServiceError(f"the Docker engine went away during {purpose}")
        if container.exit_code and container.out_of_memory.is_set():
            raise InputError(f"{purpose} {self.out_of_memory}")
        return container.exit_code

    @property
    def out_of_memory(self) -> str:
        if not self.access.memory:
            return "was killed in its container because the machine ran out of memory"
        return f"was killed at its container's memory limit of {self.access.memory / 1e9:.3g} GB; raise `memory`"

    def _start(self, command: list[str], log: Path, host: dict[str, Any], **options: Any) -> Container:
        with engine.asking(f"start a container of {self.name}"):
            try:
                # The image's own entry point may be anything, so it is replaced.
                return Container(self._engine, log, host, image=self._id, entrypoint=command, **options)
            except APIError as error:
                cause = engine.explain(error)
                if re.search(r'exec: ".*(not found|no such file|permission denied|is a directory)', cause):
                    raise NoProgram(f"the image {self.name} cannot run {command[0]}") from error
                if "bind source path does not exist" in cause:
                    raise InputError(
                        f"the Docker engine does not see this machine's files ({cause}); it must run on the same "
                        "machine, and inside a container job use the job's own Python instead of an image"
                    ) from error
                if "device_requests" in host and re.search("gpu|nvidia", cause, re.I):
                    raise InputError(
                        f"the device cuda needs a GPU, and Docker cannot give the container one ({cause}); "
                        "use --device cpu, or a machine with a GPU, its driver and NVIDIA's Container Toolkit"
                    ) from error
                raise


def digest_of(name: str, found: dict[str, Any]) -> str:
    """The digest by which a registry knows the image, or the id of one that was never in a registry."""
    known = [entry.partition("@") for entry in found.get("RepoDigests") or []]
    known.sort(key=lambda entry: not name.startswith(entry[0]))
    return str(known[0][2] if known else found["Id"])

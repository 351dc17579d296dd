"""What a container gets of this machine: folders, devices, cores, variables and a user."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest, Mount, Ulimit

from bench_ci.execute.topology import Cores
from bench_ci.plan.what import What
from bench_ci.util.errors import InputError

# A ceiling, not a reservation. Docker's own 64 MB is too little for DataLoader workers.
SHARED_MEMORY = "16g"
NVIDIA_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))
# Google's sign-in action leaves its key in the workspace, under this name.
_KEY_FILES = "gha-creds-*.json"


@dataclass(frozen=True)
class Access:
    """The same for every container of a command. Folders have the same paths inside as outside."""

    scratch: Path
    readable: list[Path] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    device: str = "cpu"
    pin: bool = False
    memory: int | None = None
    network: bool = False
    """With a network, a container can also ask the cloud's metadata service for the machine's role."""

    @property
    def variables(self) -> dict[str, str]:
        # torch asks for a user name and a home, and the image has neither for our user id.
        return {"HOME": "/tmp", "USER": "bench-ci"} | self.env

    def host_options(self, root: Path, device: str, cores: Cores | None, downloads: bool = False) -> dict[str, Any]:
        """Arguments of the SDK's `create_host_config`. Besides the scratch folder, only `root` can be written."""
        read_only = dict.fromkeys(self.readable, True) | {self.scratch: False}
        if not root.is_relative_to(self.scratch):
            read_only[root] = False
        mounts = [Mount(str(path), str(path), "bind", read_only=flag) for path, flag in read_only.items()]
        # A comparison copies the workspace into the scratch folder, once for each side.
        folders = {*read_only, *self.scratch.glob("*/tree")}
        keys = [file for folder in folders for file in folder.glob(_KEY_FILES)]
        mounts += [Mount(str(file), str(self._blank()), "bind", read_only=True) for file in keys]
        options: dict[str, Any] = {"mounts": mounts, "shm_size": SHARED_MEMORY}
        if not (self.network or downloads):
            options["network_mode"] = "none"  # which leaves it a loopback of its own
        if self.memory:
            # Equal limits leave no swap, in which a case would be slow instead of failing.
            options |= {"mem_limit": self.memory, "memswap_limit": self.memory}
        if self.pin and cores:
            options["cpuset_cpus"] = ",".join(map(str, cores.cpus))
            if cores.memory_node is not None:
                options["cpuset_mems"] = str(cores.memory_node)
        return options | _device_options(device)

    def _blank(self) -> Path:
        (blank := self.scratch / "blank").touch()
        return blank


def readable(folders: list[Path], what: What) -> list[Path]:
    for folder in folders:
        if Path.home().resolve().is_relative_to(folder):
            raise InputError(
                f"a container would be given {folder}, and with it the credentials in your home folder; "
                "keep the benchmarks in a folder of their own, and run from there"
            )
    for path in what.mounts:
        if not path.exists():
            raise InputError(f"the runner '{what.runner_name}' mounts {path}, which does not exist on this machine")
    return [*folders, *what.mounts]


def _device_options(device: str) -> dict[str, Any]:
    if device == "tpu":
        # libtpu asks the metadata service which chips there are.
        return {"privileged": True, "network_mode": "host", "ulimits": [Ulimit(name="memlock", soft=-1, hard=-1)]}
    if device == "cuda" or (device == "auto" and any(map(Path.exists, NVIDIA_DRIVER_FILES))):
        return {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu", "compute", "utility"]])]}
    return {}

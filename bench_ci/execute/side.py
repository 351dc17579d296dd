"""One checkout under one interpreter, and the processes that measure it."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bench_ci.execute import caches
from bench_ci.execute.allocators import allocator_variables
from bench_ci.execute.fork_server import Failure, ForkServer, LocalForkServer, WorkerProcess
from bench_ci.execute.topology import Cores, allowed_cpus
from bench_ci.execute.variables import MEASURING, SETTING_UP, Variables
from bench_ci.plan.what import SUITES
from bench_ci.protocol import Enter, Rank
from bench_ci.util.scratch import require_room

if TYPE_CHECKING:
    from bench_ci.execute.containers.image import Image

_LOCAL_CACHES_ONLY = {
    f"TORCHINDUCTOR_{cache}_REMOTE_CACHE": "0" for cache in ("FX_GRAPH", "AUTOGRAD", "AUTOTUNE", "BUNDLED_AUTOTUNE")
}
COMPILER = ("torch._dynamo", "torch._inductor.compile_fx")
DISTRIBUTED = ("torch._dynamo", "torch.distributed.fsdp")
_QUIET_PROFILER = {"KINETO_LOG_LEVEL": "6"}


@dataclass(frozen=True)
class Launch:
    """What is fixed when an interpreter starts. Cases with equal launches share a fork server."""

    device: str
    cores: Cores
    xla: bool = False
    allocator: str = "default"
    env: tuple[tuple[str, str], ...] = ()
    compiler: int = field(default=0, compare=False)
    """How many of COMPILER to import before forking. Each takes a second, which no worker then has to spend."""
    local_ranks: int = 0
    """How many ranks of a process group divide the cores among them."""

    def cpus_of(self, local_rank: int) -> list[int]:
        each = len(self.cores.cpus) // (self.local_ranks or 1)
        return self.cores.cpus[local_rank * each :][:each]

    @property
    def preload(self) -> list[str]:
        # Importing the compiler may initialise CUDA or import torch_xla, and neither survives a fork.
        safe = self.device == "cpu" and not self.xla
        distributed = DISTRIBUTED if safe and self.local_ranks else ()
        return ["torch", "bench_ci.worker.handlers", *COMPILER[: safe * self.compiler], *distributed]

    @property
    def variables(self) -> dict[str, str]:
        ours = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(len(self.cpus_of(0))))
        if self.xla or self.device == "tpu":
            ours["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # the worker imports torch_xla or torch-tpu itself
        # Paths cross the channel as text, so both ends must read their bytes alike.
        return ours | {"PYTHONUTF8": "1"} | _QUIET_PROFILER | _LOCAL_CACHES_ONLY | dict(self.env) | self.hiding_gpus

    @property
    def hiding_gpus(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ""} if self.device == "cpu" else {}


@dataclass
class Side:
    python: str
    bundle: Path
    scratch: Path
    repository: Path
    """The user's own checkout, in which paths on the command line lie."""
    root: Path
    """The checkout that is measured: the repository itself, or a copy."""
    image: "Image | None" = None
    """Where the interpreter is, if not on this machine itself."""
    paired: bool = False
    """Whether it is interleaved with another side."""
    forks_from: "Side | None" = None
    """A side with the same interpreter, whose fork servers serve both."""
    built: list[Path] = field(default_factory=list)
    """Where a set-up command installed to. It comes before the sources, which lack what was compiled."""
    commit: str | None = None
    """None for the working tree."""
    env: dict[str, str] = field(default_factory=dict)
    """The runner's variables."""
    inherited: Variables = field(default_factory=Variables)
    sources: list[Path] = field(default_factory=list)
    """Folders of the checkout to import from, besides the root and src/."""
    fallbacks: list[Path] = field(default_factory=list)
    """The same, for what is found nowhere else, such as a package that the other side has moved."""
    copies: dict[Path, Path] = field(default_factory=dict)
    """Other copies of the repository or of its packages, each with its place in this checkout."""
    landmarks: list[Path] = field(default_factory=list)
    """Some of the repository's files, by which the worker knows further copies."""
    refused: dict[Path, str] = field(default_factory=dict)
    """Files and packages that fail the case that loads them, each with its message."""
    pinned: Path | None = None
    """Where the versions that only this side pins are installed."""
    repinned: set[str] = field(default_factory=set)
    """The distributions in that folder."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of the distributions whose pins differ between the sides."""
    runs_pytest: bool = False
    own_files: bool = True
    """Whether its tree now has its own benchmark files, and not the other side's."""
    toolchain: dict[str, bool] = field(default_factory=dict)
    broken_wrappers: dict[str, Failure] = field(default_factory=dict)
    """Those of Inductor's wrappers that cannot compile here."""
    hash_seed: int = 1
    """Each round has its own. The first is always the same, since the order of a set can sway the counts of work."""
    _description: Path | None = None
    _server: tuple[Launch, ForkServer] | None = None
    _ahead: list[tuple[Launch, LocalForkServer]] = field(default_factory=list)

    def locate(self, path: Path) -> Path:
        """This side's copy of a file or folder."""
        if path.is_relative_to(SUITES):
            return self.bundle / "bench_ci/suites" / path.relative_to(SUITES)
        return self.root / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path

    def environment(self, variables: dict[str, str] | None = None) -> dict[str, str]:
        """With a launch's `variables` that of a worker, and without them that of a set-up command."""
        usual = SETTING_UP if variables is None else MEASURING
        env = dict(self.image.variables) if self.image else self.inherited.passed(usual)
        env |= self.env if variables is None else variables
        if self.pinned:
            # From the interpreter's start, since the fork server imports torch and NumPy.
            first = [*map(str, (*self.built, self.pinned)), env.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, first))
        return env

    def start(self, launch: Launch) -> ForkServer:
        if self.forks_from:
            return self.forks_from.start(launch)
        if self._server:
            current, server = self._server
            # The one that found out the device has not touched it, and can stay. A container's devices are fixed.
            current = replace(current, device=launch.device) if current.device == "auto" and not self.image else current
            if current == launch and current.compiler >= launch.compiler and server.alive:
                return server
        self.close()
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._server = (launch, self._new_server(launch, self.hash_seed))
        return self._server[1]

    def run_ahead(self, launch: Launch, cpus: set[int], rounds: int) -> None:
        """Lets the fork servers of up to so many later rounds start on these cores, one after the other."""
        if self.image or self.forks_from or not hasattr(os, "sched_setaffinity"):
            return
        if len(self._ahead) < rounds and all(server.has_greeted for _, server in self._ahead):
            server = self._new_server(launch, self.hash_seed + len(self._ahead) + 1)
            assert isinstance(server, LocalForkServer)
            self._ahead.append((launch, server))
        for _, server in self._ahead:
            server.run_on(cpus)

    @property
    def next_is_ready(self) -> bool:
        return not self._ahead or self._ahead[0][1].has_greeted

    def pause_ahead(self) -> None:
        for _, server in self._ahead:
            server.pause()

    def _new_server(self, launch: Launch, hash_seed: int) -> ForkServer:
        env = self.environment({"PYTHONHASHSEED": str(hash_seed)} | launch.variables)
        env |= allocator_variables(launch.allocator, self.paired, env)
        log = self.scratch / f"server-{hash_seed % 16}.log"
        preload = [
            *launch.preload,
            *(["bench_ci.worker.pytest.preload"] if self.runs_pytest and not launch.xla else []),
        ]
        if not self.image:
            return LocalForkServer(self.python, self.bundle, preload, env, log)
        from bench_ci.execute.containers.fork_server import ContainerForkServer

        command = [self.python, "-u", str(self.bundle)]
        return ContainerForkServer(self.image, command, preload, env, self.root, log, launch.device, launch.cores)

    def next_round(self) -> None:
        """A new process has a new memory layout and hash order, and rounds must average over those."""
        self._close_current()
        if self._ahead:
            self._server = ahead = self._ahead.pop(0)
            ahead[1].run_on(allowed_cpus())
        self.hash_seed += 1

    def fork(
        self,
        launch: Launch,
        timeout: float,
        cache: str = "shared",
        template: ForkServer | None = None,
        lasting: bool = False,
        rank: Rank | None = None,
    ) -> WorkerProcess:
        worker = (template or self.start(launch)).fork(timeout, lasting)
        folder = self.scratch / "caches" / cache
        caches.release_locks(self.scratch)
        variables = caches.of_side(self.scratch) | caches.of_case(folder, self.environment(launch.variables))
        entry = Enter(
            checkout=self._describe(),
            cache=folder,
            variables=variables | launch.hiding_gpus,
            toolchain=self.toolchain,
            device=launch.device,
            xla=launch.xla,
            allocator=launch.allocator,
            cores=launch.cpus_of(rank.local if rank else 0),
            # A container is confined to its node from outside, and may not bind memory itself.
            memory_node=None if self.image else launch.cores.memory_node,
            rank=rank,
        )
        worker.send(entry)
        return worker

    @contextlib.contextmanager
    def worker(
        self, launch: Launch, timeout: float, cache: str = "shared", template: ForkServer | None = None
    ) -> Iterator[WorkerProcess]:
        with contextlib.closing(self.fork(launch, timeout, cache, template)) as worker:
            try:
                yield worker
            except Failure as failure:
                require_room(self.scratch, failure.reason + failure.log)
                raise

    def _describe(self) -> Path:
        """For the worker and its subprocesses. Written once, when the side is ready."""
        if not self._description:
            sources = dict.fromkeys([self.root, self.root / "src", *self.sources])
            described = {
                "root": self.root,
                "scratch": self.scratch,
                "built": self.built,
                "sources": list(filter(Path.is_dir, sources)),
                "fallbacks": list(filter(Path.is_dir, self.fallbacks)),
                "copies": {str(copy): own for copy, own in self.copies.items()},
                "landmarks": self.landmarks,
                "refused": {str(path): reason for path, reason in self.refused.items()},
                "started": time.time(),
            }
            self.scratch.mkdir(parents=True, exist_ok=True)
            self._description = self.scratch / "checkout.json"
            self._description.write_text(json.dumps(described, default=str))
        return self._description

    def _close_current(self) -> None:
        if self._server:
            for template in self._server[1].templates[:]:
                template.close()
            self._server[1].close()
        self._server = None

    def close(self) -> None:
        self._close_current()
        while self._ahead:
            self._ahead.pop()[1].close()

import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest
import requests
from helpers import COMMAND, bench_ci, wait_for, write, write_benchmarks

# Nothing here may reach for a real registry.
os.environ.pop("BENCH_CI_REGISTRY", None)


@pytest.fixture(scope="session")
def engine():
    """Only an engine that was set up for these tests, never whichever one the machine has."""
    if not (os.environ.get("BENCH_CI_TEST_IMAGE") and os.environ.get("DOCKER_HOST")):
        pytest.skip("`make test-docker` starts an engine and runs these tests")
    return docker.from_env(timeout=300)


@pytest.fixture
def image(engine):
    return os.environ["BENCH_CI_TEST_IMAGE"]


@pytest.fixture
def derive(engine, image):
    """Builds an image from ours and further Dockerfile lines."""

    def build(tag, *lines):
        engine.images.build(fileobj=io.BytesIO("\n".join([f"FROM {image}", *lines]).encode()), tag=tag, rm=True)
        return tag

    return build


@dataclass
class Project:
    folder: Path
    temporary: Path
    engine: docker.DockerClient

    def benchmarks(self, text):
        return write_benchmarks(self.folder / "bench.py", text)

    def matrix(self, **runner):
        return write(self.folder / "matrix.yaml", json.dumps({"runners": {"here": runner}, "benchmarks": ["bench.py"]}))

    def env(self, more=None):
        return {"TMPDIR": str(self.temporary), "XDG_CACHE_HOME": str(self.temporary.parent / "cache")} | (more or {})

    def call(self, *arguments, env=None):
        return bench_ci(*arguments, cwd=self.folder, env=self.env(env))

    def run(self, *arguments, env=None):
        # Looking for a GPU would take a container of its own.
        flags = ("--device", "cpu", "--rounds", 1, "--threads", 1, "--out", "out", "--json")
        return self.call("run", *flags, *arguments, env=env)

    def start(self, *arguments):
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    @property
    def results(self):
        (file,) = (self.folder / "out").glob("*.json")
        return json.loads(file.read_text())

    def containers(self):
        """This project's, running or not. Other tests have theirs at the same time."""
        found = self.engine.api.containers(all=True, filters={"label": "bench-ci"})
        return [one for one in found if str(self.temporary) in json.dumps(one["Mounts"])]


@pytest.fixture
def project(engine, tmp_path):
    # Longer than a socket's path may be.
    made = Project(tmp_path / "my project", tmp_path / ("t" * 110), engine)
    made.folder.mkdir()
    made.temporary.mkdir()
    yield made
    assert not made.containers()


@pytest.fixture
def closed_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def registry(engine, tmp_path_factory):
    """The address of a real, empty registry on loopback."""
    if not shutil.which("docker-registry"):
        pytest.skip("`make test-docker` provides Debian's docker-registry")
    folder = tmp_path_factory.mktemp("registry")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    config = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder)}}, "http": {"addr": address}}
    command = ["docker-registry", "serve", write(folder / "config.yml", json.dumps(config))]

    def answers():
        try:
            return requests.get(f"http://{address}/v2/", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(answers)
            yield address
        finally:
            server.kill()


@pytest.fixture
def publish(engine, registry):
    """Puts a small image in the registry and not in the engine. Gives its name and digest."""

    def push(repository, tag):
        layer, entry = io.BytesIO(), tarfile.TarInfo("noise")
        entry.size = 2**22
        with tarfile.open(fileobj=layer, mode="w") as tar:
            tar.addfile(entry, io.BytesIO(os.urandom(entry.size)))
        engine.api.import_image_from_data(layer.getvalue(), repository=f"{registry}/{repository}", tag=tag)
        name = f"{registry}/{repository}:{tag}"
        (digest,) = [
            event["aux"]["Digest"] for event in engine.api.push(name, stream=True, decode=True) if "aux" in event
        ]
        engine.images.remove(name)
        return name, digest

    return push

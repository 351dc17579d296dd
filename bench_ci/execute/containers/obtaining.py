"""Finds an image: in the engine, in a registry, or by building one of our own."""

import hashlib
import io
import os
import re
import shlex
import tarfile
import time
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, ImageNotFound

from bench_ci import __version__
from bench_ci.execute.containers.engine import asking, explain
from bench_ci.execute.fork_server import log_tail
from bench_ci.model.places import IMAGES
from bench_ci.util.errors import BenchError, InputError, ServiceError
from bench_ci.util.progress import Say
from bench_ci.util.secrets import redact

_PLAIN: dict[str, tuple[str, dict[str, str]]] = {file.stem: (file.name, {}) for file in IMAGES.glob("*.Dockerfile")}
_PLAIN["torch-tpu"] = ("tpu.Dockerfile", {"STACK": "torch-tpu"})
OWN_IMAGES = _PLAIN | {
    f"{name}-models": (dockerfile, arguments | {"MODELS": "-r /images/models.txt"})
    for name, (dockerfile, arguments) in _PLAIN.items()
}
"""The Dockerfile and the build arguments of each."""
PROGRESS_SECONDS = 5.0

_ABSENT = re.compile(r"not found|manifest unknown|name unknown|does not exist|denied|unauthorized|no matching", re.I)


def obtain(engine: docker.APIClient, name: str, say: Say) -> dict[str, Any]:
    """The engine's description of the image. One that the engine already has is never pulled again."""
    if name not in OWN_IMAGES:
        return _look_up(engine, name) or _pull(engine, name, say)
    if registry := _registry():
        published = f"{registry}/bench-ci-{name}:{__version__}"
        try:
            return _look_up(engine, published) or _pull(engine, published, say)
        except BenchError as error:
            say(redact(f"building instead, since {error}"))
    return _build(engine, name, say)


def _registry() -> str:
    owner = os.environ.get("GITHUB_REPOSITORY_OWNER", "").lower()
    return os.environ.get("BENCH_CI_REGISTRY", owner and f"ghcr.io/{owner}").rstrip("/")


def _build_arguments() -> dict[str, str]:
    try:
        return dict(word.split("=", 1) for word in shlex.split(os.environ.get("BENCH_CI_BUILD_ARGS", "")))
    except ValueError as error:
        raise InputError("BENCH_CI_BUILD_ARGS takes words of the form NAME=VALUE, quoted as in a shell") from error


def _describe(engine: docker.APIClient, name: str) -> dict[str, Any]:
    return dict(engine.inspect_image(name))  # type: ignore[no-untyped-call]


def _look_up(engine: docker.APIClient, name: str) -> dict[str, Any] | None:
    if not re.fullmatch(r"\w[\w.:/@\[\]-]*", name, re.ASCII):
        raise InputError(f"'{name}' is not the name of an image")
    with asking(f"look for the image {name}"):
        try:
            return _describe(engine, name)
        except ImageNotFound:
            return None
        except APIError as error:
            if error.is_client_error() or "invalid reference" in explain(error):
                raise InputError(f"'{name}' is not the name of an image: {explain(error)}") from error
            raise


def _pull(engine: docker.APIClient, name: str, say: Say) -> dict[str, Any]:
    say(f"pulling {name}")
    progress, layers = _Progress(say), {}
    with asking(f"pull {name}"):
        try:
            for event in engine.pull(name, stream=True, decode=True):
                if cause := _failure(event):
                    raise _pull_error(name, cause)
                if event.get("status") == "Downloading":
                    layers[event["id"]] = (event.get("progressDetail") or {}).get("current", 0)
                    progress.show(f"downloaded {sum(layers.values()) / 1e6:.0f} MB")
                elif event.get("status") == "Extracting":
                    progress.show(f"unpacking layer {event['id']}")
        except APIError as error:
            raise _pull_error(name, explain(error)) from error
        return _describe(engine, name)


def _failure(event: dict[str, Any]) -> str:
    """Empty for an event that tells of none. `error` is deprecated, and some engines send only that."""
    if "errorDetail" not in event and "error" not in event:
        return ""
    return str((event.get("errorDetail") or {}).get("message") or event.get("error") or "the engine gave no reason")


def _pull_error(name: str, cause: str) -> BenchError:
    if _ABSENT.search(cause):
        return InputError(f"there is no image {name}, here or in its registry, or it needs `docker login`: {cause}")
    return ServiceError(f"the image {name} is not here, and pulling it failed: {cause}")


def _build(engine: docker.APIClient, name: str, say: Say) -> dict[str, Any]:
    """Leaves bench-ci itself out of the image, since the worker is handed over."""
    dockerfile, own_arguments = OWN_IMAGES[name]
    arguments = own_arguments | _build_arguments()
    context = _context()
    recipe = hashlib.sha256(context + repr(sorted(arguments.items())).encode()).hexdigest()[:12]
    tag = f"bench-ci-{name}:{recipe}"
    if found := _look_up(engine, tag):
        return found
    say(f"building {tag}, which takes minutes the first time")
    progress, output = _Progress(say), ""
    with asking(f"build {tag}"):
        for event in engine.build(
            fileobj=io.BytesIO(context),
            custom_context=True,
            dockerfile=f"images/{dockerfile}",
            target="worker",
            tag=tag,
            buildargs=arguments,
            network_mode="host",
            rm=True,
            forcerm=True,
            decode=True,
        ):
            if cause := _failure(event):
                raise ServiceError(f"building {tag} failed: {cause}\n{log_tail(output)}".strip())
            text = re.sub(r"\x1b\[\d*m", "", event.get("stream", ""))
            output += text
            if line := text.strip().partition("\n")[0] or event.get("status"):
                progress.show(line, always=line.startswith("Step "))
        return _describe(engine, tag)


def _context() -> bytes:
    """The same bytes for the same files, so that they can name the image."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for file in sorted(filter(Path.is_file, IMAGES.iterdir())):
            entry, content = tarfile.TarInfo(f"images/{file.name}"), file.read_bytes()
            entry.size, entry.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


class _Progress:
    """Whole lines, and few of them, since most readers are CI logs."""

    def __init__(self, say: Say) -> None:
        self._say, self._due = say, 0.0

    def show(self, line: str, always: bool = False) -> None:
        if always or time.monotonic() >= self._due:
            self._say(f"  {redact(line)[:110]}")
            self._due = time.monotonic() + PROGRESS_SECONDS

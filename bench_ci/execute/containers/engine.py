"""The connection to the Docker engine, and its failures as messages."""

import contextlib
import os
from collections.abc import Iterator

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException

from bench_ci.util.errors import ServiceError

# The SDK lets its transport's errors through, and on a stream urllib3's too.
ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)


def connect() -> docker.APIClient:
    try:
        return docker.from_env().api
    except ERRORS as error:
        address = os.environ.get("DOCKER_HOST") or "its default socket"
        cause = explain(error)
        advice = "add this user to the docker group" if "Permission denied" in cause else "start one or set DOCKER_HOST"
        raise ServiceError(
            f"no Docker engine answers at {address} ({cause}); {advice}, or pass --image none to measure without"
        ) from error


@contextlib.contextmanager
def asking(purpose: str) -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        raise ServiceError(f"the Docker engine failed to {purpose}: {explain(error)}") from error


def explain(error: BaseException) -> str:
    """The engine's own words, or else the cause beneath the SDK's layers of wrapping."""
    if isinstance(error, APIError):
        return str(error.explanation or error)
    while beneath := error.__cause__ or error.__context__:
        error = beneath
    return getattr(error, "strerror", None) or str(error)

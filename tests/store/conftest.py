from contextlib import ExitStack
from functools import cache

import pytest
from store.proxy import proxying
from store.samples import git
from store.servers import ENDPOINT_VARIABLES, PROGRAMS, new_bucket, serving

from bench_ci.store import objects as retrying


@pytest.fixture(scope="session")
def endpoint_of():
    with ExitStack() as servers:

        @cache
        def start(scheme):
            if not PROGRAMS[scheme].exists():
                name = {"s3": "MinIO", "gs": "fake-gcs-server"}[scheme]
                pytest.skip(f"there is no {name}; .ci/install-servers installs it")
            return servers.enter_context(serving(scheme))

        yield start


@pytest.fixture
def new_store(endpoint_of, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0.002)

    def create(kind):
        if kind == "folder":
            return str(tmp_path / "store")
        if kind == "git":
            git(tmp_path, "init", "--bare", "remote.git")
            return f"git+file://{tmp_path}/remote.git#bench/results"
        monkeypatch.setenv(ENDPOINT_VARIABLES[kind], endpoint_of(kind))
        return f"{new_bucket(kind, endpoint_of(kind))}/team a/bench"

    return create


@pytest.fixture(params=["folder", "s3", "gs", "git"])
def store(request, new_store):
    return new_store(request.param)


@pytest.fixture(params=["folder", "s3", "gs"])
def parquet_store(request, new_store):
    return new_store(request.param)


@pytest.fixture(params=["s3", "gs"])
def bucket(request, new_store):
    return new_store(request.param)


@pytest.fixture
def folder(new_store):
    return new_store("folder")


@pytest.fixture
def proxy(bucket, endpoint_of, monkeypatch):
    """Stands between us and `bucket`."""
    with proxying(endpoint_of(bucket[:2])) as running:
        monkeypatch.setenv(ENDPOINT_VARIABLES[bucket[:2]], running.endpoint)
        yield running


@pytest.fixture
def clone(tmp_path):
    git(tmp_path, "init", "--initial-branch=main", "clone")
    return tmp_path / "clone"

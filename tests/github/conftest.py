import pytest
from github import description, local_api

from bench_ci.github.api import Api


@pytest.fixture
def github():
    with local_api.serving() as served:
        yield served
    for exchange in served.traffic if description.FILE.exists() else ():
        description.check_exchange(exchange)


@pytest.fixture
def waits():
    return []


@pytest.fixture
def api(github, waits):
    """With pull request 7 open."""
    github.open_pull(7, "a" * 40)
    return Api(github.url, local_api.REPOSITORY, local_api.WRITER, sleep=waits.append)

import json
import re

import pytest
from github import description, local_api
from helpers import bench_ci, write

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


@pytest.fixture
def step(consumer, github, tmp_path):
    """Runs a step in the checkout of the test's own `consumer`."""

    def run(name, event="push", payload=None, /, **inputs):
        files = {key: write(tmp_path / key, "") for key in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        env = files | {
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": write(tmp_path / "event", json.dumps(payload or {})),
        }
        env |= {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": local_api.REPOSITORY, "RUNNER_TEMP": tmp_path}
        inputs = {"token": local_api.WRITER, "results": tmp_path / "results", "outcome": "success"} | inputs
        env |= {f"BENCH_CI_INPUT_{key.upper()}": value for key, value in inputs.items()}
        env = {key: str(value) for key, value in env.items()}
        done = bench_ci("github", name, cwd=consumer.checkout, env=env, hurried=True)
        done.outputs = {
            key: value
            for key, _, value in re.findall(r"(?s)(\S+)<<(\w+)\n(.*?)\n\2\n", files["GITHUB_OUTPUT"].read_text())
        }
        done.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        # What the runner obeys: the lines after commands are resumed.
        token = re.match(r"::stop-commands::(\w+)\n", done.out)[1]
        done.commands = done.out.partition(f"\n::{token}::\n")[2].splitlines()
        assert not done.err
        return done

    return run

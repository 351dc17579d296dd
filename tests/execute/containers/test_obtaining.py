"""Pulling and building, against a real registry on loopback."""

import os

import pytest
import requests

from bench_ci import __version__
from bench_ci.execute.containers.image import digest_of
from bench_ci.execute.containers.obtaining import obtain
from bench_ci.util.errors import BenchError

pytestmark = pytest.mark.docker


def test_an_image_is_pulled_once_with_progress_and_known_by_its_digest(engine, publish):
    name, digest = publish("team/image", "1")
    first, second = [], []
    assert digest_of(name, obtain(engine.api, name, first.append)) == digest
    assert first[0] == f"pulling {name}"
    assert "downloaded" in first[1]
    assert digest_of(name, obtain(engine.api, f"{name.removesuffix(':1')}@{digest}", second.append)) == digest
    assert second == []


def test_a_published_image_of_ours_is_preferred_to_building(project, registry, publish):
    name, _ = publish("owner/bench-ci-cuda", __version__)
    done = project.run("micro", "--image", "cuda", env={"BENCH_CI_REGISTRY": f"{registry}/owner"})
    assert f"pulling {name}" in done.err
    assert "building" not in done.err
    assert "the image cuda has no python3 or python" in done.err


def test_an_unpublished_image_of_ours_is_built_once(project, registry):
    env = {"BENCH_CI_REGISTRY": f"{registry}/nobody", "BENCH_CI_BUILD_ARGS": os.environ["BENCH_CI_TEST_BUILD_ARGS"]}
    first, second = (project.call("list", "micro", "--image", "cpu", env=env) for _ in range(2))
    assert first.code == 0, first.err
    assert "building instead, since there is no image" in first.err
    assert "Step 1/" in first.err
    assert "Step 1/" not in second.err
    assert second.out == first.out != ""
    for image in project.engine.images.list("bench-ci-cpu"):
        for tag in set(image.tags) - {"bench-ci-cpu:latest"}:
            project.engine.images.remove(tag, noprune=True)


def test_a_failed_build_shows_its_output(project, registry):
    arguments = f"{os.environ['BENCH_CI_TEST_BUILD_ARGS']} TORCH=nightly TORCH_INDEX=http://{registry}/whl/cpu"
    done = project.run("micro", "--image", "cpu", env={"BENCH_CI_BUILD_ARGS": arguments})
    assert done.code == 3
    assert f"http://{registry}/whl/nightly/cpu" in done.err
    assert "No matching distribution found for torch" in done.err


@pytest.mark.parametrize("dropped", ["error", "errorDetail"])
def test_a_failure_in_the_stream_fails_whichever_field_tells_of_it(engine, publish, registry, monkeypatch, dropped):
    """Docker has deprecated `error`. This engine still sends both, so one is taken out on the way."""
    stream, told = engine.api._stream_helper, []

    def without_field(response, decode):
        for event in stream(response, decode):
            told.append(decode and dropped in event)
            yield {name: event[name] for name in event.keys() - {dropped}} if decode else event

    # The engine learns only after its answer has begun that the image is for another system.
    name, digest = publish("foreign/image", dropped)
    manifests, kind = f"http://{registry}/v2/foreign/image/manifests", "application/vnd.docker.distribution.manifest"
    size = len(requests.get(f"{manifests}/{digest}", headers={"Accept": f"{kind}.v2+json"}).content)
    only = {"mediaType": f"{kind}.v2+json", "digest": digest, "size": size}
    listing = {"schemaVersion": 2, "mediaType": f"{kind}.list.v2+json"}
    listing["manifests"] = [only | {"platform": {"os": "plan9", "architecture": "386"}}]
    requests.put(f"{manifests}/{dropped}", json=listing, headers={"Content-Type": listing["mediaType"]})
    monkeypatch.setattr(engine.api, "_stream_helper", without_field)
    with pytest.raises(BenchError, match="no matching manifest"):
        obtain(engine.api, name, print)
    monkeypatch.setenv("BENCH_CI_BUILD_ARGS", f"BASE={registry}/absent")
    with pytest.raises(BenchError, match=r"building bench-ci-cpu:\w+ failed: .*manifest unknown"):
        obtain(engine.api, "cpu", print)
    assert told.count(True) == 2


def test_no_such_image_is_the_callers_mistake(project, registry):
    done = project.run("micro", "--image", f"{registry}/absent:1")
    assert done.code == 2
    assert f"there is no image {registry}/absent:1" in done.err


def test_a_registry_that_is_down_is_a_failed_service(project, closed_address):
    done = project.run("micro", "--image", f"{closed_address}/image:1")
    assert done.code == 3
    assert "pulling it failed" in done.err
    assert "connection refused" in done.err

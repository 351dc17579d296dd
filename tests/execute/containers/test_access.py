"""What needs no running container: refusals, and the options for hardware that the tests may not have."""

import os
import re
from pathlib import Path

import pytest
import yaml
from helpers import bench_ci, write, write_benchmarks

from bench_ci.execute.containers import access
from bench_ci.execute.containers.access import Access
from bench_ci.execute.containers.obtaining import OWN_IMAGES
from bench_ci.execute.topology import Cores
from bench_ci.model.places import IMAGES


@pytest.fixture
def no_engine(tmp_path):
    return {"DOCKER_HOST": f"unix://{tmp_path}/absent"}


def test_no_engine(tmp_path, no_engine):
    done = bench_ci("run", "micro", "--image", "cpu", cwd=tmp_path, env=no_engine)
    assert done.code == 3
    assert f"no Docker engine answers at {no_engine['DOCKER_HOST']}" in done.err


def test_the_home_folder_is_never_mounted_unasked(tmp_path, no_engine):
    write_benchmarks(tmp_path / "bench.py", "")
    done = bench_ci("run", "bench.py", "--image", "cpu", cwd=tmp_path, env=no_engine | {"HOME": str(tmp_path)})
    assert done.code == 2
    assert "credentials in your home folder" in done.err


def test_a_mount_that_is_absent_is_refused(tmp_path, no_engine):
    matrix = write(tmp_path / "matrix.yaml", "runners: {gpu: {image: cuda, mounts: data}}\nbenchmarks: [micro]")
    done = bench_ci("run", matrix, cwd=tmp_path, env=no_engine)
    assert done.code == 2
    assert f"the runner 'gpu' mounts {tmp_path}/data, which does not exist" in done.err


def options(scratch, device, cores=None, **fields):
    return Access(scratch, **fields).host_options(scratch, device, cores)


@pytest.mark.parametrize(
    ("device", "driver", "requested"),
    [("cuda", False, True), ("auto", True, True), ("auto", False, False), ("cpu", True, False)],
)
def test_gpus_are_requested_when_wanted(tmp_path, monkeypatch, device, driver, requested):
    monkeypatch.setattr(access, "NVIDIA_DRIVER_FILES", [tmp_path if driver else tmp_path / "absent"])
    chosen = options(tmp_path, device)
    assert ("device_requests" in chosen) == requested
    assert "privileged" not in chosen


def test_only_a_tpu_has_a_network_unasked(tmp_path):
    modes = [options(tmp_path, device)["network_mode"] for device in ("cpu", "cuda", "auto", "tpu")]
    assert modes == ["none", "none", "none", "host"]
    assert "network_mode" not in options(tmp_path, "cuda", network=True)


def test_only_a_pinned_runner_is_confined(tmp_path):
    cores = Cores([4, 6], memory_node=0)
    assert not {"cpuset_cpus", "cpuset_mems"} & options(tmp_path, "cpu", cores).keys()
    pinned = options(tmp_path, "cpu", cores, pin=True)
    assert (pinned["cpuset_cpus"], pinned["cpuset_mems"]) == ("4,6", "0")


@pytest.mark.docker
@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("tpu", {"Privileged": True, "NetworkMode": "host", "Ulimits": [{"Name": "memlock", "Hard": -1, "Soft": -1}]}),
        ("cuda", {"Privileged": False, "CpusetMems": "0"}),
    ],
)
def test_the_engine_accepts_each_devices_options(engine, image, tmp_path, device, expected):
    cores = Cores([min(os.sched_getaffinity(0))], memory_node=0)
    host = engine.api.create_host_config(**options(tmp_path, device, cores, pin=True))
    never_started = engine.containers.get(engine.api.create_container(image, host_config=host)["Id"])
    never_started.remove()
    kept = never_started.attrs["HostConfig"]
    assert {name: kept[name] for name in expected} == expected
    assert [request["Count"] for request in kept["DeviceRequests"] or []] == [-1] * (device == "cuda")


def test_the_workflow_publishes_each_of_our_images_as_we_would_build_it():
    workflow = (IMAGES.parent / ".github/workflows/images.yml").read_text()
    legs = yaml.safe_load(workflow)["jobs"]["build"]["strategy"]["matrix"]["include"]
    built = {leg["kind"]: (f"{leg['file']}.Dockerfile", leg.get("argument", "")) for leg in legs}
    assert OWN_IMAGES.keys() == {name + models for name in built for models in ("", "-models")}
    assert f"{{{','.join(built)}}}{{,-models}}" in workflow
    for name in built:
        dockerfile, arguments = OWN_IMAGES[name]
        assert built[name] == (dockerfile, " ".join(map("=".join, arguments.items())))


@pytest.mark.parametrize("dockerfile", sorted({dockerfile for dockerfile, _ in OWN_IMAGES.values()}))
def test_a_change_to_bench_ci_does_not_reinstall_torch(dockerfile):
    worker, _ = (IMAGES / dockerfile).read_text().split("\nFROM worker\n")
    assert ' /images/install-torch "' in worker
    copied = [word for line in re.findall(r"^COPY (.*) \S+$", worker, re.M) for word in line.split()]
    assert {Path(word).parent.name for word in copied} == {"images"}

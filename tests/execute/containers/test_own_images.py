"""The images under images/, used alone and through --image."""

import json
import os
from pathlib import Path

import pytest
from helpers import write

pytestmark = pytest.mark.docker
ROOT = Path(__file__).parents[3]
LAYER_NORM = ["micro", "-k", "mlp_layer_norm_gelu"]


def alone(engine, image, *arguments):
    """Runs bench-ci in the image, as a user that the image does not know."""
    command = ["bench-ci", "run", *arguments, "--rounds", "1", "--threads", "1", "--json"]
    environment = {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}
    container = engine.containers.run(
        image, command, user="4321:4321", network_mode="none", environment=environment, detach=True
    )
    try:
        code = container.wait()["StatusCode"]
        return code, container.logs(stderr=False).decode(), container.logs(stdout=False).decode()
    finally:
        container.remove(force=True)


def large_image(variable):
    return os.environ.get(variable) or pytest.skip(f"takes several GB: build the image, and name it in {variable}")


def test_the_cpu_image_is_under_2_gb(engine, image):
    assert engine.images.get(image).attrs["Size"] < 2e9


@pytest.mark.parametrize("folder", ["images", "matrices"])
def test_the_installed_package_carries_the_folder(engine, image, folder):
    code = f"import bench_ci, os; print(*os.listdir(bench_ci.__path__[0] + '/{folder}'))"
    carried = engine.containers.run(image, ["python", "-c", code], network_mode="none", remove=True)
    assert set(carried.decode().split()) == {path.name for path in (ROOT / folder).iterdir()}


def test_the_cpu_image_compiles_alone_as_any_user(engine, image):
    code, out, err = alone(engine, image, *LAYER_NORM, "--backend", "inductor")
    assert code == 0, err
    assert {row["verdict"] for row in json.loads(out)["rows"] if row["metric"] == "compilation_time"} == {"new"}


def test_a_sample_of_quickstart_runs_in_it_from_a_controller_without_torch(engine, image, project, tmp_path):
    broken = write(tmp_path / "broken/torch.py", "raise ImportError('the controller has no torch')")
    # From both suites, eager and compiled. `make bench` runs all of it.
    flags = ("-k", "call_overhead", "-k", "llama[new_tokens=16,threads", "--image", image)
    done = project.run(ROOT / "matrices/quickstart.yaml", *flags, env={"PYTHONPATH": str(broken.parent)})
    assert done.code == 0, done.err
    results = project.results
    assert [case["status"] for case in results["cases"]] == ["ok"] * len(results["planned"]) == ["ok"] * 3
    assert results["software"]["image"] == image
    assert results["software"]["image_digest"] == engine.images.get(image).id
    assert all(f"--image {image}" in command for command in results["reruns"].values())


def test_the_cuda_image_runs_on_the_cpu_and_refuses_a_gpu_that_is_absent(engine, project):
    image = large_image("BENCH_CI_TEST_CUDA_IMAGE")
    done = project.run(*LAYER_NORM, "--image", image, "--device", "cpu", "--backend", "eager,inductor")
    assert done.code == 0, done.err
    assert len(done.rows(metric="latency")) == 2
    code, _, err = alone(engine, image, *LAYER_NORM, "--device", "cuda")
    assert code == 2
    assert "no GPU is visible" in err


def test_the_tpu_image_runs_the_xla_backends_on_the_cpu(engine, project):
    image = large_image("BENCH_CI_TEST_TPU_IMAGE")
    done = project.run(*LAYER_NORM, "--image", image, "--device", "cpu", "--backend", "xla-lazy,openxla")
    assert done.code == 0, done.err
    assert [case["accuracy"]["status"] for case in project.results["cases"]] == ["pass", "pass"]
    assert {"torch_xla", "libtpu"} <= project.results["software"].keys()
    code, _, err = alone(engine, image, *LAYER_NORM, "--device", "cpu", "--backend", "openxla")
    assert code == 0, err

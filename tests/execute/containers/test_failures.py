"""Each failure has its own message and keeps what was finished. `project` checks that no container stays."""

import signal

import pytest
from helpers import wait_for

from bench_ci.execute.containers.access import NVIDIA_DRIVER_FILES

pytestmark = pytest.mark.docker


def around(statement):
    """A benchmark that runs the statement, between two that work."""
    return f"""
        def fine():
            return Workload(torch.relu, args=(torch.ones(4),))

        @benchmark
        def a_before():
            return fine()

        @benchmark
        def b_trouble():
            {statement}
            return fine()

        @benchmark
        def c_after():
            return fine()
    """


def statuses(project):
    return [case["status"] for case in project.results["cases"]]


def hanging(project, image):
    project.benchmarks(around("open('hanging', 'w').close(); time.sleep(600)"))
    process = project.start("run", "bench.py", "--image", image, "--rounds", 1, "--threads", 1, "--out", "out")
    wait_for(lambda: (project.folder / "hanging").exists() or process.poll() is not None)
    assert len(project.containers()) == 1
    return process


def test_running_out_of_memory_costs_one_case(project, image):
    project.benchmarks(around("torch.ones(2**30)"))
    done = project.run(project.matrix(image=image, memory="1.5GB"))
    assert done.code == 1
    assert "killed at its container's memory limit of 1.5 GB" in done.row(verdict="error")["reason"]
    assert statuses(project) == ["ok", "error", "ok"]


def test_a_limit_too_low_for_torch_is_named(project, image):
    # A container that must read torch from disk pays for that cache, and thrashes for minutes before it is killed.
    project.engine.containers.run(image, ["python", "-c", "import torch"], network_mode="none", remove=True)
    project.benchmarks(around("pass"))
    done = project.run(project.matrix(image=image, memory="70MB"))
    assert done.code == 2
    assert "memory limit of 0.07 GB" in done.err


def test_a_timeout_costs_one_case(project, image):
    project.benchmarks(around("time.sleep(600)"))
    done = project.run("bench.py", "--image", image, "--timeout", "8s")
    assert done.code == 1
    assert "timed out after 8 s" in done.row(verdict="error")["reason"]
    assert statuses(project) == ["ok", "error", "ok"]


def test_a_container_killed_from_outside_costs_one_case(project, image):
    process = hanging(project, image)
    project.engine.api.kill(project.containers()[0]["Id"])
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 1, output
    assert project.results["cases"][1]["reason"] == "lost its container, which was killed"
    assert statuses(project) == ["ok", "error", "ok"]


def test_a_cancelled_job_keeps_what_was_finished(project, image):
    process = hanging(project, image)
    process.send_signal(signal.SIGTERM)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 130, output
    assert "Interrupted" in output
    assert (statuses(project), project.results["finished"]) == (["ok"], False)


def test_a_killed_controller_leaves_no_container(project, image):
    process = hanging(project, image)
    process.kill()
    process.communicate()
    wait_for(lambda: not project.containers(), 30)
    assert statuses(project) == ["ok"]


def test_a_cancelled_set_up_leaves_no_container(project, image):
    process = project.start("run", "micro", "--image", image, "--setup", "touch started; sleep 600")
    wait_for((project.folder / "started").exists)
    process.send_signal(signal.SIGTERM)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 130, output
    assert "Interrupted" in output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--python", "/usr/bin/python3"], "/usr/bin/python3 in the image {image} has no torch"),
        (["--python", "/absent"], "the image {image} has no /absent"),
        (["--python", "/bin/ls"], "/bin/ls does not run in the image {image}"),
        (["--setup", "echo no compiler; exit 7"], "failed with exit code 7\nno compiler"),
        (["--image", "Not/A name"], "is not the name of an image"),
        (["--image", "UPPER"], "is not the name of an image"),
    ],
)
def test_a_wrong_call_is_refused(project, image, flags, message):
    done = project.run("micro", "--image", image, *flags)
    assert done.code == 2, done.err
    assert message.format(image=image) in done.err


@pytest.mark.skipif(any(file.exists() for file in NVIDIA_DRIVER_FILES), reason="this machine has a GPU")
def test_a_gpu_that_the_engine_lacks_is_refused(project, image):
    done = project.run("micro", "--image", image, "--device", "cuda")
    assert done.code == 2, done.err
    assert "Docker cannot give the container one" in done.err

"""What a benchmark finds inside a container, and comparisons between containers."""

import json
import os
import sys
from pathlib import Path

import pytest
from helpers import commit_all, wait_for, write

pytestmark = pytest.mark.docker

DOUBLE = """
    @benchmark
    def double():
        return Workload(lambda x: x * 2, args=(torch.ones(64),))
"""
USES_LIBRARY = """
    import library

    @benchmark
    def work():
        return Workload(library.work, args=(torch.rand(128, 128),))
"""


def library(units):
    return f"def work(x): return [x @ x for _ in range({units})][0]"


def installing(source):
    return f"RUN echo '{source}' > \"$(python -c 'import site; print(site.getsitepackages()[0])')/library.py\""


def test_a_slowdown_between_two_images_is_found(project, derive):
    old, new = (derive(f"planted:{units}", installing(library(units))) for units in (10, 30))
    project.benchmarks(USES_LIBRARY)
    done = project.call(
        *("compare", "bench.py", "--base-image", old, "--image", new, "--threads", 1, "--out", "out", "--json")
    )
    assert done.code == 1, done.err
    assert done.row(metric="latency")["verdict"] == "regressed"
    results = project.results
    assert (results["comparison"]["software"]["image"], results["software"]["image"]) == (old, new)
    assert results["comparison"]["software"]["image_digest"] != results["software"]["image_digest"]
    assert not results["cases"][0]["pairing"]["alternated"]
    assert f"--base-image {old}" in results["reruns"]["work[threads=1]"]


def test_each_commit_is_set_up_in_the_image_and_the_repository_is_only_read(project, image):
    project.benchmarks(USES_LIBRARY)
    write(project.folder / "library.in", library(1))
    commit_all(project.folder)
    write(project.folder / "library.in", "def work(x): return x + 1")
    write(project.folder / "gha-creds-1f.json", "hunter2")
    setup = """
        test -d /opt/venv
        if grep hunter2 "$BENCH_CI_REPOSITORY"/gha-* ../../*/tree/gha-*; then exit 1; fi
        if touch "$BENCH_CI_REPOSITORY/stray"; then exit 1; fi
        cp library.in "$(python -c 'import site, torch; print(site.getsitepackages()[0])')/library.py"
    """
    done = project.call(
        *("compare", "bench.py", "--base", "HEAD", "--image", image, "--setup", setup, "--budget", "1s", "--json")
    )
    assert done.rows(verdict="wrong"), done.err


def test_the_waiting_child_is_stopped_and_resumed(project, image):
    project.benchmarks("""
        from pathlib import Path

        @benchmark
        def look():
            states = [stat.read_text().rpartition(")")[2].split()[0] for stat in Path("/proc").glob("[0-9]*/stat")]
            with open("stopped", "a") as file:
                print(states.count("T"), file=file)
            return Workload(torch.relu, args=(torch.ones(4),))
    """)
    done = project.run("bench.py", "--image", image)
    assert done.code == 0, done.err
    # The probes' child waits during the timed build, and answers again after it.
    assert (project.folder / "stopped").read_text().split()[-1] == "1"


def test_a_container_gets_what_the_matrix_gives_it_and_no_credentials(project, image, tmp_path):
    data = write(tmp_path / "private/weights.txt", "private")
    unmounted = write(tmp_path / "other/key.txt", "key")
    write(project.folder / "gha-creds-1f.json", "hunter2")
    project.benchmarks(f"""
        import json, shutil
        from pathlib import Path

        @benchmark
        def look():
            seen = {{
                "env": dict(os.environ),
                "data": Path({str(data)!r}).read_text(),
                "data_read_only": bool(os.statvfs({str(data)!r}).f_flag & os.ST_RDONLY),
                "unmounted": Path({str(unmounted)!r}).exists(),
                "key": Path("gha-creds-1f.json").read_text(),
                "cpus": sorted(os.sched_getaffinity(1)),
                "shared_memory": shutil.disk_usage("/dev/shm").total,
            }}
            Path("seen.json").write_text(json.dumps(seen))
            return Workload(torch.relu, args=(torch.ones(4),))
    """)
    matrix = project.matrix(image=image, mounts="../private", pin=True, env={"FROM_MATRIX": "yes"})
    env = {"HF_TOKEN": "hunter2-a", "UNREMARKABLE": "hunter2-b", "TPU_API_KEY": "hunter2-c", "NAMED": "yes"}
    done = project.run(matrix, "--pass-env", "NAMED", env=env)
    assert done.code == 0, done.err
    seen = json.loads((project.folder / "seen.json").read_text())
    assert "hunter2" not in json.dumps(seen)
    assert seen["env"]["FROM_MATRIX"] == seen["env"]["NAMED"] == "yes"
    assert (seen["data"], seen["data_read_only"], seen["unmounted"]) == ("private", True, False)
    assert seen["cpus"] == project.results["cases"][0]["state"]["cpus"]
    assert seen["shared_memory"] == 16 * 2**30


@pytest.mark.parametrize("network", [False, True])
def test_only_set_up_has_the_network_unless_the_matrix_asks(project, image, network):
    """This engine has no bridge, so it is asked what each container was given."""
    project.benchmarks("""
        import socket

        @benchmark
        def waits():
            if os.path.exists("offline"):  # as ranks find each other
                with socket.create_server((socket.gethostname(), 0)) as server:
                    socket.create_connection(server.getsockname()).close()
            open("measuring", "w").close()
            while not os.path.exists("seen-measuring"):
                time.sleep(0.05)
            raise OSError("no download")
    """)
    if not network:
        write(project.folder / "offline", "")
    setup = "touch setting-up; until test -e seen-setting-up; do sleep 0.05; done"
    matrix = project.matrix(image=image, network=network)
    process, offline = project.start("run", matrix, "--rounds", 1, "--setup", setup), []
    for stage in ("setting-up", "measuring"):
        wait_for(lambda stage=stage: (project.folder / stage).exists() or process.poll() is not None)
        offline += [one["HostConfig"]["NetworkMode"] == "none" for one in project.containers()]
        write(project.folder / f"seen-{stage}", "")
    said = " ".join(process.communicate()[0].split())
    assert offline == [False, not network], said
    assert "no download" in said and ("give its runner `network: true`" in said) != network


def test_someone_elses_image_works(project, derive):
    """It has an entry point, a user, `python` but no `python3`, torch as `pip --user` leaves it, and no bench-ci."""
    image = derive(
        "foreign",
        "RUN pip uninstall --yes bench-ci && useradd app && mkdir -p /home/app /only && chmod 755 /home/app"
        " && ln -s /opt/venv /home/app/.local && ln -s /usr/bin/python3 /only/python",
        "ENV PATH=/only HOME=/home/app",
        "USER app",
        'ENTRYPOINT ["/bin/false"]',
    )
    project.benchmarks(DOUBLE)
    done = project.run("bench.py", "--image", image)
    assert done.code == 0, done.err
    assert done.row(metric="latency")["value"] > 0


def test_other_commands_take_an_image_and_none_overrides_a_matrix(project, image, closed_address):
    project.benchmarks(DOUBLE + "    assert os.path.exists('/opt/venv') == (os.environ.get('OUTSIDE') is None)\n")
    assert project.call("list", "bench.py", "--image", image).out == "double\n"
    matrix = project.matrix(image=f"{closed_address}/absent")
    assert (
        project.call("list", matrix, "--image", "none", "--pass-env", "OUTSIDE", env={"OUTSIDE": "1"}).out == "double\n"
    )
    refused = project.call("batch-size", "bench.py", "--image", image, "--python", "/absent")
    assert f"the image {image} has no /absent" in refused.err
    refused = project.call("doctor", "--image", image, "--python", sys.executable)
    assert f"the image {image} has no {sys.executable}" in refused.err


def controller_in_container(project, image, user, **options):
    """Our image has bench-ci, so it can be the controller too: with any user id, and with pids of its own."""
    socket = Path(os.environ["DOCKER_HOST"].removeprefix("unix://"))
    container = project.engine.containers.run(
        image,
        ["bench-ci", "run", "bench.py", "--image", image, "--rounds", "1", "--threads", "1", "--setup", "touch built"],
        user=user,
        group_add=[socket.stat().st_gid],
        environment={"DOCKER_HOST": "unix:///engine.sock", **options},
        volumes=[f"{socket}:/engine.sock", *(f"{path}:{path}" for path in (project.folder, project.temporary))],
        working_dir=str(project.folder),
        detach=True,
    )
    try:
        return container.wait()["StatusCode"], container.logs().decode()
    finally:
        container.remove(force=True)


def test_files_belong_to_whoever_ran_the_command(project, image):
    project.benchmarks(DOUBLE + "    open('imported', 'w').close()\n")
    for folder in (project.folder, project.temporary):
        folder.chmod(0o777)
    code, log = controller_in_container(project, image, "4321:8765", TMPDIR=str(project.temporary))
    assert code == 0, log
    owners = {file.name: (file.stat().st_uid, file.stat().st_gid) for file in project.folder.rglob("*")}
    assert {"built", "imported"} <= owners.keys()
    assert {owner for name, owner in owners.items() if name != "bench.py"} == {(4321, 8765)}
    assert not list(project.temporary.iterdir())


def test_an_engine_that_cannot_see_our_files_is_explained(project, image):
    project.benchmarks(DOUBLE)
    code, log = controller_in_container(project, image, "0:0")
    assert code == 2
    assert "does not see this machine's files" in log


def test_our_image_runs_pytest_benchmark_tests(project, image):
    write(project.folder / "test_it.py", "def test_it(benchmark, tmp_path): assert benchmark(tmp_path.is_dir)")
    done = project.run("test_it.py", "--image", image)
    assert (done.code, done.row(metric="latency")["verdict"]) == (0, "new")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_two_ranks_meet_inside_a_container(project, image):
    done = project.run("distributed", "--case", "all_reduce[kibibytes=4,ranks=2,threads=1]", "--image", image)
    assert done.row(metric="accuracy")["verdict"] == "pass", done.err

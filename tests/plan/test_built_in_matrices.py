import pytest
from helpers import bench_ci, write, write_benchmarks

from bench_ci.model.places import DEFAULT_TARGETS, MATRICES
from bench_ci.plan.jobs import make_plan
from bench_ci.plan.what import matrix_names, resolve
from bench_ci.util.errors import InputError


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_name_brings_the_matrix_and_its_targets(tmp_path):
    (tmp_path / "quickstart").mkdir()
    what = resolve(["quickstart"], None, None)
    assert [one.entry.what for one in what.selections] == ["micro", "llm"]
    assert what.targets == [MATRICES / "targets"]


def test_a_project_s_own_targets_and_benchmarks_win(tmp_path):
    DEFAULT_TARGETS.mkdir(parents=True)
    assert resolve(["quickstart"], None, None).targets == [DEFAULT_TARGETS]
    write_benchmarks(tmp_path / "quickstart/mine.py", "")
    assert [one.path for one in resolve(["quickstart"], None, None).selections] == [tmp_path / "quickstart"]


@pytest.mark.parametrize("name", matrix_names())
def test_a_plan_holds_no_path_of_the_installation(name):
    plan = make_plan(name, None, [])
    assert plan.jobs and str(MATRICES) not in plan.model_dump_json()


@pytest.mark.parametrize("typed", ["quickstrat", "matrices/quickstart.yaml"])
def test_a_near_miss_is_told_the_name(typed):
    with pytest.raises(InputError, match="'quickstart'"):
        resolve([typed], None, None)


def test_new_targets_are_never_sent_into_the_package(tmp_path):
    write(tmp_path / "plan.json", bench_ci("plan", "quickstart", "--json").out)
    flags = ["--plan", "plan.json", "-k", "call_overhead", "--backend", "eager", "--rounds", 1]
    ran = bench_ci("run", "quickstart", *flags)
    assert ran.code == 0 and "targets update" in ran.out and "--targets" not in ran.out
    assert bench_ci("gate", ".bench-ci/results", "--plan", "plan.json").code == 0

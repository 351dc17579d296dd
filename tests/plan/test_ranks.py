from pathlib import Path

import pytest

from bench_ci import benchmark
from bench_ci.execute.topology import Topology, choose_cores_for_ranks
from bench_ci.model.case import Case
from bench_ci.plan.cases import Choices, expand
from bench_ci.plan.matrix import Entry
from bench_ci.plan.what import Selection
from bench_ci.protocol import Benchmark
from bench_ci.util.errors import InputError


def declared(name, ranks):
    return Benchmark(Path("b.py"), name, {}, {}, ["cpu"], ["float32"], ["inference"], True, "", ranks=ranks)


def ids(entry, flags=None, benchmarks=(("job", [1, 2]), ("plain", []))):
    selection = Selection(Entry.model_validate({"what": "b.py"} | entry), Path("b.py"), lambda *_: "m.yaml")
    found = [declared(*one) for one in benchmarks]
    return [one.case.id for one in expand([(selection, found)], Choices(axes=flags or {}))]


@pytest.mark.parametrize(
    ("entry", "flags", "counts"),
    [
        ({}, {}, [1, 2]),
        ({"axes": {"ranks": [4, 8]}}, {}, [4, 8]),
        ({"axes": {"ranks": [4, 8]}}, {"ranks": [3]}, [3]),
        ({"include": [{"ranks": 8}]}, {}, [1, 2, 8]),
        ({"exclude": [{"ranks": 2}]}, {}, [1]),
    ],
)
def test_ranks_are_a_setting_of_the_benchmarks_that_declare_them(entry, flags, counts):
    assert ids(entry, flags) == [*(f"job[ranks={count}]" for count in counts), "plain"]


@pytest.mark.parametrize(("entry", "flags"), [({}, {"ranks": [2]}), ({"axes": {"ranks": 2}}, {})])
def test_ranks_that_no_benchmark_can_follow_are_refused(entry, flags):
    with pytest.raises(InputError, match="no benchmark here is written for several ranks"):
        ids(entry, flags, [("plain", [])])


def test_a_parameter_called_ranks_keeps_its_id():
    assert Case(benchmark="lora", settings={"width": 8, "ranks": 1}).id == "lora[ranks=1,width=8]"


@pytest.mark.parametrize(
    "options", [{"ranks": 0}, {"ranks": "2"}, {"ranks": [2.0]}, {"ranks": 2, "params": {"ranks": [1]}}]
)
def test_a_bad_declaration_is_refused(options):
    with pytest.raises(ValueError, match="ranks"):
        benchmark(**options)(print)


@pytest.mark.parametrize(
    ("threads", "ranks", "count"), [(None, 2, 4), (None, 3, 3), (None, 8, 8), (3, 2, 6), (None, 9, 0), (5, 2, 0)]
)
def test_ranks_divide_the_cores(threads, ranks, count):
    cores = choose_cores_for_ranks(Topology({0: [0, 1, 2, 3]}, [4, 5, 6, 7], None), threads, ranks, pin=False)
    assert len(set(cores.cpus) if cores else ()) == count

from dataclasses import replace

import pytest

from bench_ci.cli.options import parse_request
from bench_ci.model.command import Command


def test_a_rerun_asks_for_the_same_cases_in_the_same_way():
    flags = ["--backend=eager,inductor", "--threads=1", "--freezing", "--param=n=1.0", "--param=name=a b", "--pin"]
    flags += ["--pytest-args=-m 'not slow'", "--timeout=1h30m", "--no-accuracy", "--setup=make && make install"]
    request = parse_request(["my benchmarks", "-k", "gemv", "--shard=1/2", *flags])
    stored = Command.parse(str(request.as_command("run")))
    assert parse_request(list(stored.arguments)) == replace(request, keywords=[], shard=(1, 1))


def test_a_bisection_takes_all_but_the_targets():
    rerun = Command("run", ("b.py",)).plus(targets="my targets", pin=True, image=None, case="a[n=1]")
    assert str(rerun.as_bisection("1", "2")) == "bench-ci bisect b.py --pin --case 'a[n=1]' --good 1 --bad 2"


@pytest.mark.parametrize("text", ["", "bench-ci", "make install", "bench-ci run 'open"])
def test_other_text_is_no_command(text):
    assert Command.parse(text) is None


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ("-k 'a or b' -m gpu --width 7", ["-k=", "-m", "gpu", "--width", "7"]),
        ("-ka --deselect b.py::c --deselect=d --ignore e.py", ["-k=", "--ignore", "e.py"]),
        ("--deselect b.py::c", []),
    ],
)
def test_named_cases_need_no_filter_of_pytest_s(given, left):
    command = parse_request(["b.py", "--pytest-args", given]).as_command("run").only(["a"])
    assert parse_request(list(command.arguments)).pytest_args == left and "" not in command.arguments


@pytest.mark.parametrize("wanted", [["a[n=1]", "b"], [f"test_{n}[{'x' * 90}]" for n in range(29)], ["two\nlines"]])
def test_a_short_command_chooses_exactly_its_cases(wanted):
    text = str(Command("run", ("b.py",)).only(wanted))
    request = parse_request(list(Command.parse(text).arguments))
    assert list(filter(request.chooses, [*wanted, *(f"test_{n}" for n in range(5000))])) == wanted
    assert len(text) < 240 and text.isprintable()

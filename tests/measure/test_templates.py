"""A file is imported once a round where a fork of the result is safe, and else by every worker."""

import os

import pytest
from helpers import bench_ci, write, write_benchmarks

LOG = "def log(word):\n    with open({!r}, 'a') as file: print(word, file=file)\n"
CASES = "@benchmark(params={'n': [1, 2]})\ndef {name}(n): return Workload(lambda: torch.ones(2**17) * n)\n"
SAFE = {"plain": "", "pool": "table = torch.ones(2**20).exp()"}
UNSAFE = {
    "thread": "import threading; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
    "open_file": "held = open(__file__)",
    "folder": "import tempfile; made = tempfile.TemporaryDirectory()",
    "file": "import tempfile; tempfile.NamedTemporaryFile(delete=False, dir=os.path.dirname(__file__)).close()",
    "subprocess": "import subprocess; child = subprocess.Popen(['sleep', '99'])",
    "shared_memory": "import mmap; shared = mmap.mmap(-1, 4096)",
}
TESTS = """
import pytest, random, torch
log("import")

@pytest.fixture(scope="session")
def weights():
    log("weights")
    return torch.randn(256, 256)

@pytest.fixture(scope="module")
def server():
    log("started")
    yield
    log("stopped")

@pytest.mark.parametrize("n", [1, 2])
def test_shared(benchmark, weights, n):
    assert weights.std() < 2, "an earlier test has changed it"
    log(f"drew {weights[0, 0]} {torch.rand(1).item()} {random.random()}".replace(" ", "_"))
    benchmark(torch.neg, weights.mul_(3))

def test_own(benchmark, server): benchmark(torch.neg, torch.ones(3))
"""


def run(folder, what):
    threads = min(len(os.sched_getaffinity(0)), 2)
    done = bench_ci("run", what, "--rounds", "1", "--threads", threads, "--json", "--out", folder / "out", cwd=folder)
    assert done.code == 0, done.out
    return done, (folder / "log").read_text().split()


def test_only_a_safe_import_is_shared_and_its_tensors_still_count(tmp_path):
    for name, line in (SAFE | UNSAFE).items():
        text = LOG.format(str(tmp_path / "log")) + f"log({name!r})\n{line}\n" + CASES.replace("{name}", name)
        write_benchmarks(tmp_path / f"benchmarks/{name}.py", text)
    done, words = run(tmp_path, "benchmarks")
    assert {name for name in SAFE | UNSAFE if words.count(name) == 2} == set(SAFE)  # to list it, and for the round
    memory = {name: done.rows(benchmark=name, metric="peak_memory")[0]["value"] for name in SAFE}
    assert memory["pool"] - memory["plain"] == 4 * 2**20


def test_a_fixture_is_set_up_once_unless_it_has_something_to_clear_up(tmp_path):
    shared, alone = tmp_path / "shared", tmp_path / "alone"
    for folder, line in ((shared, ""), (alone, UNSAFE["open_file"])):
        write(folder / "test_it.py", LOG.format(str(folder / "log")) + TESTS + line)
    words, unshared = run(shared, "test_it.py")[1], run(alone, "test_it.py")[1]
    assert (words.count("weights"), words.count("import")) == (1, 3)
    assert words.count("started") == words.count("stopped") > 1
    assert unshared.count("weights") > 4
    assert len({word for word in words + unshared if word.startswith("drew")}) == 1


AS_PYTEST_WOULD = {
    "hooked/conftest.py": "def pytest_runtest_setup(item): torch.set_default_dtype(torch.float64)",
    "hooked/test_hook.py": """
@pytest.fixture(scope="module")
def weights(): return torch.ones(3)
def test_it(benchmark, weights): assert benchmark(torch.neg, weights).dtype == torch.float64
""",
    "test_asked_for.py": """
@pytest.fixture(scope="module")
def file():
    (path := pathlib.Path(__file__).with_suffix(".txt")).write_text("words")
    yield path
    path.unlink()
@pytest.fixture(scope="module")
def source(request): return request.getfixturevalue("file")
def test_it(benchmark, source): benchmark(source.read_text)
""",
    "test_filters.py": """
@pytest.fixture(scope="module", autouse=True)
def quiet(): warnings.simplefilter("ignore")
@pytest.mark.filterwarnings("error")
def test_it(benchmark): benchmark(warnings.warn, "old")
""",
}


@pytest.mark.slow
def test_fixtures_are_not_shared_where_a_test_could_tell(tmp_path):
    for name, text in AS_PYTEST_WOULD.items():
        write(tmp_path / "tests" / name, text, "import pathlib, pytest, torch, warnings\n")
    (tmp_path / "log").touch()
    assert len(run(tmp_path, "tests")[0].rows(metric="latency", verdict="new")) == 3


@pytest.mark.parametrize(("extra", "sessions"), [("", 1), ("raise OSError('broken')", 4)])
def test_the_files_of_a_folder_are_collected_together_unless_one_fails(tmp_path, extra, sessions):
    write(tmp_path / "tests/conftest.py", LOG.format(str(tmp_path / "log")) + "log('session')")
    for name in "abc":
        write(
            tmp_path / f"tests/test_{name}.py", f"def test_{name}(benchmark): benchmark(int)\n" + extra * (name == "b")
        )
    done = bench_ci("list", "tests", "--pytest-args=-k 'not test_c'", cwd=tmp_path)
    assert (tmp_path / "log").read_text().count("session") == sessions
    if extra:
        assert "cannot import tests/test_b.py: OSError: broken" in done.err
    else:
        assert done.out.split()[-2:] == ["tests/test_a.py::test_a", "tests/test_b.py::test_b"]

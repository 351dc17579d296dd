"""Which changes the work profile sees, and how it words them, in one real comparison."""

import gzip
import json
import math

import comparisons
import pytest
from forked import hurry
from helpers import write

from bench_ci.cli.options import build_request
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.stopping import Stopping
from bench_ci.measure.versions import Versions, check_out
from bench_ci.measure.work_changes import work_changes
from bench_ci.protocol import WorkProfile

PLAIN = "def f(x):\n    y = x + 1\n    return y"
HELPER = "def check(x): return x\ndef f(x):\n    for _ in range(len(x) // {}): check(x)\n    return x + 1"
RARE = "def wait(): time.sleep({})\ndef flush(): wait()\ndef f(x):\n    if x is None: flush()\n    return x + 1"
METHODS = (
    "class F:\n    def wait(self): time.sleep({})\n    def flush(self): self.wait()\n"
    "    def __call__(self, x): return self.flush() if x is None else -x\nf = F()"
)
OBJECTS = (
    "class Writer:\n    def write(self): time.sleep({})\nclass Saver:\n    def save(self): self.writer.write()\n"
    "SAVER = Saver()\nSAVER.writer = Writer()\ndef f(x): return SAVER.save() if x is None else -x"
)
KEYWORD = "def wait(*, pause={}): time.sleep(pause)\ndef f(x): return wait() if x is None else -x"
VARIABLE = "os.environ['PAUSE'] = '{}'\ndef f(x): return time.sleep(int(os.environ['PAUSE'])) if x is None else -x"
UNRELATED = "class Other:\n    size = {}\ndef f(x): return x + x.size(0)"
CLOCK = (
    "class F:\n    def __call__(self, x):\n        self.last = time.perf_counter()\n        return -x\n"
    "f = F()\nf.born = time.time()"
)
HELD = "class F:\n    def __call__(self, x): return time.sleep(self.pause) or x\nf = F()\nf.pause = {}"
THREAD = "import threading\ndef f(x):\n    t = threading.Thread(target=int)\n    t.start(), t.join()\n    return x + 1"
SAME = {
    "untouched": (PLAIN, PLAIN),
    "other_class": (UNRELATED.format(1), UNRELATED.format(2)),
    "clock": (CLOCK, CLOCK),
    "reworded": (PLAIN, '# a comment\ndef f(x):\n    """A docstring."""\n    total = x + 1\n    return total'),
    "other_function": (PLAIN + "\ndef g(): return 1", PLAIN + "\ndef g(): return 2"),
}
CHANGED = {
    "operator": (PLAIN, "def f(x):\n    y = x + 1\n    y = y.clone()\n    return y"),
    "calls": (HELPER.format(16), HELPER.format(2)),
    "strides": (
        "def g(x): return x\ndef f(x): return g(x).sum()",
        "def g(x): return x.t()\ndef f(x): return g(x).sum()",
    ),
    "constant": tuple(f"N = {n}\ndef f(x):\n    for _ in range(N): pass\n    return x + 1" for n in (1, 2)),
    "secret": tuple(f"KEY = 'hunter{n}'\ndef f(x): return x + 0 * len(KEY)" for n in (1, 2)),
    "rare_branch": (RARE.format(0), RARE.format(1)),
    "rare_method": (METHODS.format(0), METHODS.format(1)),
    "rare_object": (OBJECTS.format(0), OBJECTS.format(1)),
    "rare_keyword": (KEYWORD.format(0), KEYWORD.format(1)),
    "rare_variable": (VARIABLE.format(0), VARIABLE.format(1)),
    "attribute": (HELD.format(0), HELD.format(1e-6)),
    "threads": (PLAIN, PLAIN + "\ntorch.set_num_threads(2)"),
    "thread": (THREAD, THREAD),
    "data": (PLAIN, PLAIN, "open('table.bin').close()\n" + comparisons.USUAL),
}


def compare(file, first_round=False, traces=None):
    with pytest.MonkeyPatch.context() as patches:
        hurry(patches.setattr)
        if first_round:
            patches.setattr(Stopping, "after_round", lambda self, pair: setattr(pair, "closed", True))
        with RunContext(build_request([str(file)], device="cpu", threads=["1"]), print) as context:
            comparing = Comparing(context, check_out(context, Versions(base="HEAD")), 1.0, 1.0)
            comparing.run(math.inf, save=lambda: None, traces=traces)
    return comparing.results


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    write(folder / "table.bin", "1")
    file = comparisons.lay_out(folder, SAME | CHANGED)
    write(folder / "table.bin", "2")
    write(folder / "README.md", "read by nobody")
    return {one.case.benchmark: one for one in compare(file, first_round=True).cases}


@pytest.mark.xdist_group("work")
class TestProfiles:
    def test_only_cases_that_use_nothing_changed_have_the_same_work(self, records):
        assert {name for name, one in records.items() if one.pairing.same_work} == set(SAME)

    @pytest.mark.parametrize(
        ("name", "line"),
        [
            ("operator", "`f` has other code, at lib_operator.py:3"),
            ("operator", "`aten::clone` 0 → 1 calls"),
            ("calls", "`check` 1 → 8 calls, at lib_calls.py:3"),
            ("strides", "`aten::sum` takes float[16, 16] strides [1, 16] in place of float[16, 16]"),
            ("constant", "`N` 1 → 2, in lib_constant.py"),
            ("secret", "`KEY` has changed, in lib_secret.py"),
            ("rare_branch", "`wait` has changed, in lib_rare_branch.py"),
            ("rare_object", "`Writer.write` has changed, in lib_rare_object.py"),
            ("rare_variable", "`$PAUSE` has changed"),
            ("attribute", "`fn.pause` 0 → 1e-06"),
            ("threads", "`torch.get_num_threads()` 1 → 2"),
            ("data", "it opens table.bin, which differs"),
        ],
    )
    def test_what_changed_is_named(self, records, name, line):
        assert line in records[name].pairing.work_changes

    def test_the_counts_are_metrics_unless_another_thread_blurs_them(self, records):
        def counts(outcome):
            return [one.value for name in ("python_calls", "allocated_bytes") if (one := outcome.measurement(name))]

        calls, thread = records["calls"], records["thread"]
        assert [counts(calls.pairing.base)[0], counts(calls)[0], counts(thread)] == [3, 10, []]
        assert counts(records["operator"])[1] - counts(records["operator"].pairing.base)[1] == 16 * 16 * 4

    def test_the_false_alarm_rate_is_moved_and_not_raised(self, records):
        weights = {name: one.pairing.weight for name, one in records.items()}
        assert sum(weights.values()) == pytest.approx(len(weights))
        assert weights["untouched"] < 1 < weights["calls"]


def test_a_secret_that_serves_as_a_key_is_not_shown(monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hf_notarealtoken")
    (line,) = work_changes(*(WorkProfile(values={":fn.quota['hf_notarealtoken']": count}) for count in "12"))
    assert "hf_" not in line and line.endswith("1 → 2")


def test_a_regression_says_why_and_a_slowdown_that_the_profile_misses_is_caught(tmp_path):
    copies = "def f(x):\n    y = x + 1\n    for _ in range(300):\n        y.copy_(x + 1)\n    return y"
    hidden = "time.pause = {}\ndef f(x): return time.sleep(time.pause) or x + 1"
    changes = {"same": (PLAIN, PLAIN), "copies": (PLAIN, copies), "hidden": (hidden.format(0), hidden.format(0.002))}
    results = compare(comparisons.lay_out(tmp_path / "r", changes), traces=tmp_path)
    rows = {name: found["latency"] for name, found in comparisons.rows_by_case(results).items()}
    pairings = {one.case.benchmark: one.pairing for one in results.cases}
    assert (rows["same"].verdict, rows["same"].same_work) == ("pass", True)
    assert (rows["hidden"].verdict, rows["hidden"].same_work, pairings["hidden"].same_work) == (
        "regressed",
        False,
        True,
    )
    assert "`aten::copy_` 1 → 601 calls, from lib_copies.py:6" in rows["copies"].details
    base, head = (json.loads(gzip.decompress((tmp_path / name).read_bytes())) for name in rows["copies"].traces)
    names = [[event.get("name", "") for event in trace["traceEvents"]] for trace in (base, head)]
    assert [some.count("aten::add") for some in names] == [1, 301]
    assert any("lib_copies.py" in name for name in names[1])


@pytest.mark.slow
def test_compiled_code_is_the_same_work_until_its_graph_changes(tmp_path):
    compiled = "def g(x): return (x.sin() * x).sum(0){}\nf = torch.compile(g)"
    changes = {
        "same": (compiled.format(""), "# moved\n" + compiled.format("")),
        "other": (compiled.format(""), compiled.format(".clone().neg().neg() + 0 * x[0]")),
    }
    same, other = (one.pairing for one in compare(comparisons.lay_out(tmp_path, changes), first_round=True).cases)
    assert (same.work_changes, same.same_work, same.same_kernels) == ([], True, True)
    assert "the compiler generates other code" in other.work_changes
    assert not other.same_kernels

"""Cost that is not in the typical call. What is planted is many times what noise could be."""

import pytest
from comparisons import compare, lay_out, rows_by_case

pytestmark = pytest.mark.slow
CALL = "n, kept = itertools.count(1), []\ndef f(x):\n call = next(n)\n {}\n time.sleep(0.0005)\n return -x"
COSTS = {
    "rare": ("if call % 400 == 0: time.sleep(0.75)", "latency", "look for periodic or background work"),
    "first": ("if call == 1: time.sleep(1)", "first_call", "the first call of a process grew"),
    "held": ("if call == 1: kept.append(numpy.ones(25_000_000))", "resident_memory", "holds between calls grew"),
    "leak": ("kept.append(b'x' * 500 * len(x))", "leaked_memory", "each call leaves behind grew"),
}
BOUNDED = "if call < 50: kept.append(b'x' * 500 * len(x))"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    heads = {name: cost[0] for name, cost in COSTS.items()} | {"bounded": BOUNDED}
    changes = {name: (CALL.format("pass"), CALL.format(line)) for name, line in heads.items()}
    return rows_by_case(compare(lay_out(tmp_path_factory.mktemp("uneven"), changes), threshold=0.5))


@pytest.mark.xdist_group("uneven")
class TestUnevenCost:
    @pytest.mark.parametrize("name", COSTS)
    def test_it_is_regressed(self, rows, name):
        _, metric, said = COSTS[name]
        assert (rows[name][metric].verdict, said in rows[name][metric].reason) == ("regressed", True), rows[name]

    def test_a_leak_is_given_for_each_call(self, rows):
        assert rows["leak"]["leaked_memory"].value == pytest.approx(8000, rel=0.1)

    def test_a_cache_that_fills_up_is_no_leak(self, rows):
        assert rows["bounded"].keys() == {"latency", "peak_memory", "accuracy"}

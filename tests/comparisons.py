"""Many small changes in one real comparison, each with a library and a benchmark of its own."""

import math
import textwrap
from collections import defaultdict

import pytest
from forked import hurry
from helpers import PRELUDE, commit_all, write

from bench_ci.cli.options import build_request
from bench_ci.gate.judge import Standards, judge
from bench_ci.measure import interleave
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.versions import Versions, check_out

LIBRARY_PRELUDE = "import collections, dataclasses, itertools, os, time, types, numpy, torch\nfrom torch import nn\n"
USUAL = "return Workload(lib.f, (torch.randn(16, 16),))"


def _function(name, body, as_test):
    heading = f"def test_{name}(benchmark):" if as_test else f"@benchmark\ndef {name}():"
    return f"{heading}\n    import lib_{name} as lib\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"


def lay_out(folder, changes, as_tests=False):
    """`changes` has each case's library on base and on head, and maybe the body of its benchmark. Gives the file."""
    bodies = [_function(name, change[2] if len(change) > 2 else USUAL, as_tests) for name, change in changes.items()]
    prelude = LIBRARY_PRELUDE + "import functools\n" + ("" if as_tests else PRELUDE)
    file = write(folder / ("test_it.py" if as_tests else "bench.py"), "".join(bodies), prelude)
    for side in (0, 1):
        if side:
            commit_all(folder)
        for name, change in changes.items():
            write(folder / f"lib_{name}.py", change[side] + "\n", LIBRARY_PRELUDE)
    return file


def rows_by_case(results):
    rows = defaultdict(dict)
    for row in judge([results], Standards()).rows:
        rows[row.benchmark.rpartition("::test_")[2]][row.metric] = row
    return rows


def compare(file, rounds=None, threshold=1.0, threads="1", total_seconds=interleave.TOTAL_SECONDS):
    with pytest.MonkeyPatch.context() as patches:
        hurry(patches.setattr)
        patches.setattr(interleave, "TOTAL_SECONDS", total_seconds)
        with RunContext(build_request([str(file)], device="cpu", threads=[threads]), print) as context:
            comparing = Comparing(context, check_out(context, Versions(base="HEAD")), threshold, 1.0)
            comparing.run(math.inf, save=lambda: None, exact_rounds=rounds)
    return comparing.results


def outputs_compared(folder, changes, as_tests=False):
    """Each case's accuracy row, after one short round."""
    rows = rows_by_case(compare(lay_out(folder, changes, as_tests), rounds=1, total_seconds=0.05))
    return {name: found.get("accuracy") or found["latency"] for name, found in rows.items()}

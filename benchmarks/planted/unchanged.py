"""The noise of a comparison that has identical code on both sides."""

import math
import tempfile
from pathlib import Path
from typing import Any

from bench_ci.cli.options import build_request
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.versions import Versions, check_out
from bench_ci.model.metrics import THRESHOLD
from bench_ci.stats.sequential import Ratios, ratios
from planted.load import competing_load
from planted.repository import Repository


def rounds_of_each_kernel(rounds: int, totals: bool, load: int = 0, **flags: Any) -> dict[str, list[Ratios]]:
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(Path(scratch), "")
        request = build_request([str(repository.folder / "eager.py")], device="cpu", **flags)
        with RunContext(request, print) as context, competing_load(load, seed=0):
            comparing = Comparing(context, check_out(context, Versions(base="HEAD")), THRESHOLD, THRESHOLD)
            comparing.run(math.inf, save=lambda: None, exact_rounds=rounds, totals=totals)
    return {case.case.settings["kernel"]: list(map(ratios, case.pairing.rounds)) for case in comparing.results.cases}

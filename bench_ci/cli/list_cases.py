"""`bench-ci list`: the cases that would run."""

import json
from typing import TYPE_CHECKING

from bench_ci.cli import verdicts
from bench_ci.cli.options import takes_what

if TYPE_CHECKING:
    from bench_ci.measure.request import Request


@takes_what
def list_cases(request: "Request", as_json: verdicts.Json = False) -> None:
    """List the cases that would run, and those that would be skipped.

    \b
    Example:
      bench-ci list quickstart --shard 1/2
    """
    from bench_ci.execute.prepare.setup import set_up
    from bench_ci.measure.context import RunContext

    with RunContext(request, verdicts.say) as bench:
        side = bench.side("head", request.python)
        set_up(side, bench.setups, "the working tree")
        bench.plan(side)
        bench.require_readable(list(bench.unreadable))
    if not as_json:
        print("\n".join(one.case.id + (f"  (skipped: {one.skip})" if one.skip else "") for one in bench.cases))
        return
    rows = [
        {
            "benchmark": one.case.benchmark,
            "case": one.case.id,
            "device": bench.device,
            "settings": one.case.settings,
            "verdict": "skipped" if one.skip else "new",
            "reason": one.skip,
        }
        for one in bench.cases
    ]
    print(json.dumps({"version": 1, "verdict": "pass", "rows": rows}))

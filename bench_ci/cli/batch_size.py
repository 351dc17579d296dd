"""`bench-ci batch-size`: the largest batch that fits."""

import functools
import re
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.options import takes_what
from bench_ci.util.errors import InputError

if TYPE_CHECKING:
    from bench_ci.measure.request import Request

# The rest is for the allocator's slack, and on the CPU for everything else that runs.
SHARE_OF_FREE_MEMORY = 0.8


@takes_what
def batch_size(
    request: "Request",
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most to use, like 16GB; by default 80% of what is free.")
    ] = None,
    as_json: verdicts.Json = False,
) -> None:
    """Find the largest batch size at which each case fits in the device's memory.

    Put the answer in the matrix: a size that moved from run to run would make timings incomparable.

    \b
    Example:
      bench-ci batch-size timm -k repvgg --size full --mode training
    """
    from bench_ci.execute.fork_server import Failure
    from bench_ci.execute.prepare.setup import set_up
    from bench_ci.gate.rows import RowMaker
    from bench_ci.measure.batch_search import largest_batch, measured_peak
    from bench_ci.measure.context import RunContext
    from bench_ci.model.device import Device
    from bench_ci.model.units import show
    from bench_ci.model.verdict import Report

    if "batch_size" in request.axes:
        raise InputError("--batch-size has no place here, since this command looks for one")
    asked = None if memory is None else _bytes(memory)
    report = Report()
    with RunContext(request, verdicts.say) as bench:
        side = bench.side("head", request.python)
        set_up(side, bench.setups, "the working tree")
        bench.plan(side)
        bench.require_readable(list(bench.unreadable))
        described = bench.describe(side)
        limit = asked or SHARE_OF_FREE_MEMORY * described["free_memory"]
        if not limit:
            raise InputError("this device does not say how much memory is free; pass --memory")
        bench.prepare_compiler(side)
        for planned in bench.cases:
            make = RowMaker(planned.case, Device(**described["device"]).id)
            try:
                if planned.skip:
                    raise Failure(planned.skip, skipped=True)
                verdicts.say(f"searching: {planned.case.id}")
                batch, peak = largest_batch(functools.partial(measured_peak, bench, side, planned), limit)
            except Failure as failure:
                row = make("batch_size", "skipped" if failure.skipped else "error", reason=failure.reason)
                row.details = [] if failure.skipped else failure.log.splitlines()
                report.rows.append(row)
            else:
                report.rows.append(make("batch_size", "new", value=batch, unit="count"))
                report.rows.append(make("peak_memory", "new", value=peak, unit="B"))
    report.notes.append(f"The limit was {show(limit, 'B')}. The accuracy check needs more, so leave it room.")
    verdicts.conclude(report, as_json, strict=False)


def _bytes(text: str) -> float:
    from bench_ci.model.units import convert

    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MG]i?B)", text)
    if not found or not float(found[1]):
        raise InputError(f"--memory: '{text}' is not an amount of memory; write it like 500MB or 16GB")
    return convert(float(found[1]), found[2], "B")

"""The largest batch that fits."""

import functools

from bench_ci.execute.fork_server import Failure
from bench_ci.gate.rows import RowMaker
from bench_ci.measure.batch_search import largest_batch, measured_peak
from bench_ci.measure.context import RunContext
from bench_ci.measure.following import follow
from bench_ci.measure.request import Request
from bench_ci.measure.selecting import require_readable, select_in_working_tree
from bench_ci.measure.withheld import withheld_notes
from bench_ci.model.device import Device
from bench_ci.model.units import show
from bench_ci.model.verdict import Report
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say

# The rest is for the allocator's slack, and on the CPU for everything else that runs.
SHARE_OF_FREE_MEMORY = 0.8


def batch_size(request: Request, memory: float | None, say: Say) -> Report:
    if "batch_size" in request.axes:
        raise InputError("--batch-size has no place here, since this command looks for one")
    report = Report()
    with RunContext(request, say) as context:
        launcher, (side, chosen) = context.launcher, select_in_working_tree(context)
        require_readable(context, chosen.found)
        follow(context, lambda _: side, chosen.runnable)
        described = launcher.describe(side, chosen.runnable)
        limit = memory or SHARE_OF_FREE_MEMORY * described.free_memory
        if not limit:
            raise InputError("this device does not say how much memory is free; pass --memory")
        launcher.prepare_compiler(side, chosen.runnable, say)
        for planned in chosen.cases:
            make = RowMaker(planned.case, Device(**described.device).id)
            try:
                if planned.skip:
                    raise Failure(planned.skip, skipped=True)
                say(f"searching: {planned.case.id}")
                batch, peak = largest_batch(functools.partial(measured_peak, launcher, side, planned), limit)
            except Failure as failure:
                row = make("batch_size", "skipped" if failure.skipped else "error", reason=failure.reason)
                row.details = [] if failure.skipped else failure.log.splitlines()
                report.rows.append(row)
            else:
                report.rows.append(make("batch_size", "new", value=batch, unit="count"))
                report.rows.append(make("peak_memory", "new", value=peak, unit="B"))
    report.notes += withheld_notes(context.workspace, [row.reason for row in report.rows if row.verdict == "error"])
    report.notes.append(f"The limit was {show(limit, 'B')}. The accuracy check needs more, so leave it room.")
    return report

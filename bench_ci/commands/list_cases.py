"""The cases that would run."""

from bench_ci.measure.context import RunContext
from bench_ci.measure.request import Request
from bench_ci.measure.selecting import require_readable, select_in_working_tree
from bench_ci.plan.cases import Planned
from bench_ci.util.progress import Say


def list_cases(request: Request, say: Say) -> tuple[list[Planned], str]:
    """With the kind of device that they would run on."""
    with RunContext(request, say) as context:
        _, chosen = select_in_working_tree(context)
        require_readable(context, chosen.found)
    return chosen.cases, context.workspace.what.device

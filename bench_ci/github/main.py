"""The entry point of the actions and the reusable workflows."""

from collections.abc import Callable

from bench_ci.github import steps
from bench_ci.github.alerts import steps as alerts
from bench_ci.github.environment import sign_in_to_s3, trust_workspace
from bench_ci.github.event import Event
from bench_ci.github.inputs import Inputs
from bench_ci.github.job import JobContext
from bench_ci.github.step import running
from bench_ci.measure.request import Request

STEPS: list[Callable[[JobContext], int | None]] = [
    *(steps.plan, steps.prepare, steps.measure, steps.gate, steps.repeat, steps.upload, steps.comment),
    *(alerts.candidates, alerts.confirm, alerts.report, alerts.site),
]


def run_step(name: str, parse_request: Callable[[list[str]], Request]) -> int:
    """Gives the exit code."""
    with running() as step:
        trust_workspace()
        inputs = Inputs()
        sign_in_to_s3(
            *(inputs[one] for one in ("s3-endpoint", "aws-region", "s3-access-key-id", "s3-secret-access-key"))
        )
        return {one.__name__: one for one in STEPS}[name](JobContext(step, Event.current(), inputs, parse_request)) or 0

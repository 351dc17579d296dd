"""How small a change this machine can show."""

from bench_ci.execute import noise_advice
from bench_ci.gate.sensitivity import judge_machine
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.request import Request
from bench_ci.measure.selecting import select
from bench_ci.measure.versions import Sides, pair_up
from bench_ci.model.metrics import COMPILE_THRESHOLD, THRESHOLD
from bench_ci.model.results import Revision
from bench_ci.model.verdict import Report
from bench_ci.plan.what import SUITES
from bench_ci.util.progress import Say

SUITE = str(SUITES / "_doctor.py")
ROUNDS = 8


def doctor(request: Request, budget: float, say: Say) -> Report:
    """`request` names the SUITE."""
    other_load = noise_advice.idle_load_advice()
    with RunContext(request, say) as context:
        workspace = context.workspace
        base, head = (workspace.side(name, request.python, workspace.scratch) for name in ("base", "head"))
        pair_up(base, head)
        sides = Sides(base, head, Revision(), Revision(), True, select(context, head))
        comparing = Comparing(context, sides, THRESHOLD, COMPILE_THRESHOLD)
        comparing.run(budget, save=lambda: None, exact_rounds=ROUNDS)
    report, gpu = judge_machine(comparing.results), comparing.described.machine.get("gpu", {})
    report.notes += [*other_load, *noise_advice.advice(context.launcher.topology), *noise_advice.gpu_advice(gpu)]
    return report

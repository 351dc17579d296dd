"""`bench-ci doctor`: how small a change this machine can show."""

from typing import Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.options import build_request

ROUNDS = 8


def doctor(
    device: Annotated[str | None, typer.Option(metavar="KIND", help="cpu, cuda or tpu.")] = None,
    threads: Annotated[str | None, typer.Option(metavar="N", help="A number, or all.")] = None,
    python: Annotated[str | None, typer.Option(metavar="PATH", help="The interpreter to measure with.")] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The Docker image to measure in.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Keep to one NUMA node.")] = False,
    budget: Annotated[str, typer.Option(metavar="TIME", help="When to stop measuring.")] = "2m",
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Compare this machine with itself, and say what would make it quieter. Changes nothing.

    \b
    Example:
      bench-ci doctor --threads 1
    """
    from bench_ci.execute import noise_advice
    from bench_ci.gate import paired
    from bench_ci.gate.sensitivity import judge_machine
    from bench_ci.measure.compare import Comparing
    from bench_ci.measure.context import RunContext
    from bench_ci.measure.versions import Sides
    from bench_ci.model.results import Revision
    from bench_ci.model.units import parse_duration
    from bench_ci.plan.what import SUITES

    seconds = parse_duration(budget)
    suite = str(SUITES / "_doctor.py")
    request = build_request(
        [suite], device=device, threads=[threads] if threads else None, python=python, image=image, pin=pin
    )
    other_load = noise_advice.idle_load_advice()
    with RunContext(request, verdicts.say) as bench:
        base, head = (bench.side(name, python, bench.scratch) for name in ("base", "head"))
        sides = Sides(base, head, Revision(), Revision(), same_source=True)
        bench.plan(head)
        comparing = Comparing(bench, sides, paired.THRESHOLD, paired.COMPILE_THRESHOLD)
        comparing.run(seconds, save=lambda: None, exact_rounds=ROUNDS)
    report = judge_machine(comparing.results)
    gpu = comparing.described["machine"].get("gpu", {})
    report.notes += [*other_load, *noise_advice.advice(bench.topology), *noise_advice.gpu_advice(gpu)]
    verdicts.conclude(report, as_json, strict)

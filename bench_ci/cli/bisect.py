"""`bench-ci bisect`: the commit, interpreter or image at which a change began."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import compare, verdicts
from bench_ci.cli.options import as_flags, takes_what
from bench_ci.cli.saving import require_writable
from bench_ci.model.places import default_comparisons
from bench_ci.util.errors import InputError

if TYPE_CHECKING:
    from bench_ci.measure.request import Request


@takes_what
def bisect(
    request: "Request",
    good: Annotated[str | None, typer.Option(metavar="REF", help="A commit without the change.")] = None,
    bad: Annotated[str | None, typer.Option(metavar="REF", help="A later one with it; HEAD by default.")] = None,
    pythons: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Search these interpreters instead, good end first.")
    ] = None,
    images: Annotated[str | None, typer.Option(metavar="A,B,...", help="Search these images instead.")] = None,
    threshold: compare.Threshold = None,
    compile_threshold: compare.CompileThreshold = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="For each comparison.")] = "10m",
    out: compare.Out = None,
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Find where a slowdown, a wrong output or a crash began. Run it again to resume after an interruption.

    \b
    Example:
      bench-ci bisect benchmarks/ -k attention --good v1.2 --bad main
    """
    from bench_ci.measure.bisect import Bisecting
    from bench_ci.measure.bisect_steps import Step, Steps, commits_between
    from bench_ci.measure.context import RunContext
    from bench_ci.model.units import parse_duration

    if [bool(good), bool(pythons), bool(images)].count(True) != 1 or (bad and not good):
        raise InputError("say what to search: --good REF with --bad REF, or --pythons, or --images")
    if (pythons and request.python) or (images and request.image):
        raise InputError("the list takes the place of --python or --image; leave that out")
    seconds = parse_duration(budget)
    limit, compile_limit = compare.limits(threshold, compile_threshold)
    folder = require_writable(out or default_comparisons())
    request.command += as_flags({"threshold": threshold, "compile_threshold": compile_threshold})
    with RunContext(request, verdicts.say) as bench:
        if good and not bench.git_root:
            raise InputError(
                f"{bench.repository} is not a git repository, so only --pythons or --images can be searched"
            )
        names = [name.strip() for name in (pythons or images or "").split(",") if name.strip()]
        if not good and len(names) < 2:
            raise InputError("list at least two, between commas, from the good end to the bad one")
        listed = [Step(python=name) if pythons else Step(image=name) for name in names]
        ordered = commits_between(bench.repository, good, bad or "HEAD") if good else listed
        flags = ("base", "head") if good else ("base_python", "python") if pythons else ("base_image", "image")

        def rerun(base: int, head: int, case: str) -> str:
            sides = dict(zip(flags, (ordered[base].name, ordered[head].name), strict=True))
            return shlex.join(["bench-ci", "compare", *request.command, *as_flags(sides | {"case": case})])

        steps = Steps(bench, ordered, folder, seconds, compile_limit)
        report = Bisecting(steps, limit, rerun).run()
    report.notes.append(f"Results: {steps.finish()}")
    verdicts.conclude(report, as_json, strict)

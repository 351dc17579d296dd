"""`bench-ci compare`: is head slower than base, or wrong?"""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.options import as_flags, takes_what
from bench_ci.cli.saving import ResultsFile
from bench_ci.model.places import default_comparisons

if TYPE_CHECKING:
    from bench_ci.measure.request import Request

Threshold = Annotated[str | None, typer.Option(metavar="N%", help="The slowdown that matters; 3% by default.")]
CompileThreshold = Annotated[str | None, typer.Option(metavar="N%", help="The same for compile time; 30% by default.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to write the results; by default the user's cache folder.")
]


def limits(threshold: str | None, compile_threshold: str | None) -> tuple[float, float]:
    from bench_ci.gate import paired
    from bench_ci.model.units import parse_percent

    return (
        parse_percent(threshold) if threshold else paired.THRESHOLD,
        parse_percent(compile_threshold) if compile_threshold else paired.COMPILE_THRESHOLD,
    )


@takes_what
def compare(
    request: "Request",
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="By default, where head left the main branch.")
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="REF", help="By default, the working tree.")] = None,
    base_python: Annotated[str | None, typer.Option(metavar="PATH", help="Another interpreter for base.")] = None,
    base_image: Annotated[str | None, typer.Option(metavar="NAME", help="Another image for base, or none.")] = None,
    threshold: Threshold = None,
    compile_threshold: CompileThreshold = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="When to stop measuring.")] = "10m",
    out: Out = None,
    targets: verdicts.Targets = None,
    accept: verdicts.Accept = None,
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Compare two commits, interpreters or images by having them take turns on the same cores.

    \b
    Example:
      bench-ci compare benchmarks/ --base main --threads 1
    """
    from bench_ci.formats.target_files import load_targets, target_paths
    from bench_ci.gate import accepting
    from bench_ci.gate.judge import Standards, judge
    from bench_ci.measure.compare import Comparing
    from bench_ci.measure.context import RunContext
    from bench_ci.measure.versions import Versions, check_out
    from bench_ci.model.units import parse_duration
    from bench_ci.targets.matching import DeviceTargets

    seconds = parse_duration(budget)
    limit, compile_limit = limits(threshold, compile_threshold)
    with RunContext(request, verdicts.say) as bench:
        standards = Standards(load_targets(target_paths(targets, bench.what.targets)))
        sides = check_out(bench, Versions(base, head, base_python, base_image))
        file = ResultsFile(out or default_comparisons())
        # Commits, not names, so that the command still reruns this comparison after a branch has moved.
        repeated = {
            "base": "" if sides.same_source else sides.base_revision.commit[:12],
            "head": head and sides.head_revision.commit[:12],
            "base_python": base_python,
            "base_image": base_image,
            "threshold": threshold,
            "compile_threshold": compile_threshold,
            "targets": targets,
        }
        request.command = ["bench-ci", "compare", *request.command, *as_flags(repeated)]
        comparing = Comparing(bench, sides, limit, compile_limit)
        results = comparing.results
        DeviceTargets(standards.targets, results.device, results.planned)
        exit_code = verdicts.INTERRUPTED
        with contextlib.suppress(KeyboardInterrupt):
            comparing.run(seconds, lambda: file.save_progress(results))
            exit_code = 0
    file.save(results)
    report = judge([results], standards)
    accepting.accept(report, accept or [])
    exit_code = file.tell(report, results) or exit_code
    verdicts.conclude(report, as_json, strict, exit_code)

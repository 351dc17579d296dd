"""The flags of the commands that start workers."""

import argparse
import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from bench_ci.cli.options import STORE_HELP, Accept, AllCases, Json, Junit, Strict, Targets, build_request, takes_what
from bench_ci.cli.output import conclude, print_json
from bench_ci.commands.started import mark_start
from bench_ci.model.places import DEFAULT_RESULTS, default_comparisons
from bench_ci.model.units import parse_duration, parse_memory
from bench_ci.util.errors import BenchError
from bench_ci.util.progress import say

if TYPE_CHECKING:
    from bench_ci.measure.request import Request

Threshold = Annotated[str | None, typer.Option(metavar="N%", help="The slowdown that matters; 3% by default.")]
CompileThreshold = Annotated[str | None, typer.Option(metavar="N%", help="The same for compile time; 30% by default.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to write the results; by default the user's cache folder.")
]


class MarksItsStart(TyperCommand):
    """Before its flags are read, since one of those may be what it dies of."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for flag in ("--out", "--store"):
            parser.add_argument(flag, nargs="?")
        given, rest = parser.parse_known_args(args)
        # A folder that cannot be written is reported by the command itself.
        with contextlib.suppress(OSError, BenchError):
            folder = Path(given.out or (DEFAULT_RESULTS if self.name == "run" else default_comparisons()))
            if not ctx.resilient_parsing and "--help" not in rest:
                mark_start(folder, given.store or "")
        return super().parse_args(ctx, args)


@takes_what
def run(
    request: "Request",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")] = DEFAULT_RESULTS,
    targets: Targets = None,
    store: Annotated[str | None, typer.Option(metavar="URL", help=STORE_HELP)] = None,
    rounds: Annotated[
        int, typer.Option(min=1, metavar="N", help="Rounds of each case; twice as many if it misses a target.")
    ] = 5,
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Measure benchmarks, check their outputs, and gate them against this device's targets.

    A setting's flag may be repeated, or hold several values between commas, to run each of them.

    \b
    Example:
      bench-ci run micro -k gemv --backend eager,inductor --store .bench-ci/store
    """
    from bench_ci.commands.run import RunOptions, run

    measured = run(RunOptions(request, out, targets, store, rounds), say)
    conclude(measured.report, as_json, strict, junit, measured.exit_code)


@takes_what
def compare(
    request: "Request",
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The commit to compare with; by default where head left the main branch."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="REF", help="The commit to judge; by default the working tree.")
    ] = None,
    base_python: Annotated[str | None, typer.Option(metavar="PATH", help="Another interpreter for base.")] = None,
    base_image: Annotated[str | None, typer.Option(metavar="NAME", help="Another image for base, or none.")] = None,
    threshold: Threshold = None,
    compile_threshold: CompileThreshold = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="When to stop measuring.")] = "10m",
    out: Out = None,
    targets: Targets = None,
    accept: Accept = None,
    all_cases: AllCases = False,
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Compare two commits, interpreters or images in alternating batches on the same cores.

    \b
    Example:
      bench-ci compare benchmarks/ --base main
    """
    from bench_ci.commands.compare import CompareOptions, compare
    from bench_ci.measure.request import Limits
    from bench_ci.measure.versions import Versions

    versions, limits = Versions(base, head, base_python, base_image), Limits.parse(threshold, compile_threshold, budget)
    measured = compare(CompareOptions(request, versions, limits, out, targets, accept or ()), say)
    conclude(measured.report, as_json, strict, junit, measured.exit_code, all_cases, [out or default_comparisons()])


@takes_what
def bisect(
    request: "Request",
    good: Annotated[str | None, typer.Option(metavar="REF", help="A commit without the change.")] = None,
    bad: Annotated[str | None, typer.Option(metavar="REF", help="A later one with it; HEAD by default.")] = None,
    pythons: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Search these interpreters instead, good end first.")
    ] = None,
    images: Annotated[str | None, typer.Option(metavar="A,B,...", help="Search these images instead.")] = None,
    threshold: Threshold = None,
    compile_threshold: CompileThreshold = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="The time allowed for each comparison.")] = "10m",
    out: Out = None,
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Find where a slowdown, a wrong output or a crash began. Run it again to resume after an interruption.

    \b
    Example:
      bench-ci bisect benchmarks/ -k attention --good v1.2 --bad main
    """
    from bench_ci.commands.bisect import BisectOptions, bisect
    from bench_ci.measure.request import Limits

    limits = Limits.parse(threshold, compile_threshold, budget)
    one, other = ([name.strip() for name in (text or "").split(",") if name.strip()] for text in (pythons, images))
    conclude(bisect(BisectOptions(request, limits, good, bad, one, other, out), say), as_json, strict, junit)


@takes_what
def list_cases(request: "Request", as_json: Json = False) -> None:
    """List the cases that would run, and those that would be skipped.

    \b
    Example:
      bench-ci list quickstart --shard 1/2
    """
    from bench_ci.commands.list_cases import list_cases

    cases, device = list_cases(request, say)
    if not as_json:
        print("\n".join(one.case.id + (f"  (skipped: {one.skip})" if one.skip else "") for one in cases))
        return
    rows = [
        {
            "benchmark": one.case.benchmark,
            "case": one.case.id,
            "device": device,
            "settings": one.case.settings,
            "verdict": "skipped" if one.skip else "new",
            "reason": one.skip,
        }
        for one in cases
    ]
    print_json(rows=rows)


def doctor(
    device: Annotated[str | None, typer.Option(metavar="KIND", help="cpu, cuda, rocm, xpu or tpu.")] = None,
    threads: Annotated[str | None, typer.Option(metavar="N", help="A number, or all.")] = None,
    python: Annotated[str | None, typer.Option(metavar="PATH", help="The interpreter to measure with.")] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The Docker image to measure in.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Keep to one NUMA node.")] = False,
    budget: Annotated[str, typer.Option(metavar="TIME", help="When to stop measuring.")] = "2m",
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Compare this machine with itself, and say what would make it quieter. Changes nothing.

    \b
    Example:
      bench-ci doctor --threads 1
    """
    from bench_ci.commands.doctor import SUITE, doctor

    request = build_request(
        [SUITE], device=device, threads=[threads] if threads else None, python=python, image=image, pin=pin
    )
    conclude(doctor(request, parse_duration(budget), say), as_json, strict, junit)


@takes_what
def batch_size(
    request: "Request",
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most to use, like 16GB; by default 80% of what is free.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the largest batch size at which each case fits in the device's memory.

    Put the answer in the matrix: a size that moved from run to run would make timings incomparable.

    \b
    Example:
      bench-ci batch-size timm -k repvgg --size full --mode training
    """
    from bench_ci.commands.batch_size import batch_size

    conclude(
        batch_size(request, None if memory is None else parse_memory(memory), say), as_json, strict=False, junit=None
    )

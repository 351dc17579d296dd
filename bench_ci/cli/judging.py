"""The flags of the commands that plan a run and judge its results."""

from pathlib import Path
from typing import Annotated

import typer

from bench_ci.cli.options import Accept, AllCases, Json, Junit, Strict, Targets
from bench_ci.cli.output import conclude, print_json
from bench_ci.model.places import DEFAULT_TARGETS
from bench_ci.model.units import parse_percent
from bench_ci.util.progress import say

Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Results files, folders or stores.")]


def plan(
    matrix: Annotated[Path, typer.Argument(metavar="MATRIX", help="A matrix file, or a built-in one's name.")],
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Plan for a pull request that has this label.")
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Earlier results, whose durations balance the shards.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List a matrix's jobs: one for each runner and shard. This needs no torch.

    What --json prints is the FILE that `run`, `compare` and `gate` take as --plan.

    \b
    Example:
      bench-ci plan pr --label bench/cpu --json > plan.json
    """
    from bench_ci.commands.plan import plan
    from bench_ci.report.plain_text import describe_plan
    from bench_ci.store.sources import load_recent

    made = plan(matrix, label or None, load_recent(history))
    if as_json:
        print_json(**made.as_json())
    (say if as_json else print)(describe_plan(made))


def gate(
    sources: Sources,
    targets: Targets = None,
    baseline: Annotated[str | None, typer.Option(metavar="SOURCE", help="Earlier results to compare with.")] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="N%", help="How much worse than the baseline still passes; 10% by default.")
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What `plan --json` printed; each of its jobs must have results."),
    ] = None,
    runner: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Expect results of this runner, and not of the whole matrix."),
    ] = None,
    accept: Accept = None,
    all_cases: AllCases = False,
    as_json: Json = False,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Judge results against targets or a baseline. Of a store, the newest commit is judged.

    \b
    Example:
      bench-ci gate .bench-ci/results --targets matrices/targets
    """
    from bench_ci.commands.gate import GateOptions, gate
    from bench_ci.model.plan import read_plan

    limit, planned = parse_percent(threshold) if threshold else None, read_plan(plan) if plan else None
    report, _ = gate(GateOptions(sources, targets, baseline, limit, planned, runner, accept or ()))
    conclude(report, as_json, strict, junit, all_cases=all_cases, places=list(map(Path, sources)))


def targets_group() -> None:
    """Keep each device's targets.

    \b
    Example:
      bench-ci targets update .bench-ci/results
    """


def update(
    sources: Sources,
    targets: Annotated[Path, typer.Option(metavar="PATH", help="A targets file or folder.")] = DEFAULT_TARGETS,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these metrics.")] = None,
    loosen: Annotated[bool, typer.Option("--loosen", help="Also accept results that miss their targets.")] = False,
    as_json: Json = False,
) -> None:
    """Write targets from results, and tighten those that are stale.

    Tolerances come from the noise in the results, so several runs give better ones than one.

    \b
    Example:
      bench-ci targets update .bench-ci/results
    """
    from bench_ci.commands.targets import update_targets

    lines, remarks = update_targets(sources, targets, metric or [], loosen)
    (say if as_json else print)("\n".join([*lines, *remarks] if lines else [*remarks, "The targets are up to date."]))
    if as_json:
        print_json(changes=lines, notes=remarks)

"""`bench-ci gate`: judge results."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.baseline import add_baseline
from bench_ci.cli.options import as_flags
from bench_ci.cli.sources import load_sources
from bench_ci.records.places import built_in_targets

if TYPE_CHECKING:
    from bench_ci.records.results import Results

Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Results files, folders or stores.")]


def gate(
    sources: Sources,
    targets: verdicts.Targets = None,
    baseline: Annotated[str | None, typer.Option(metavar="SOURCE", help="Earlier results to compare with.")] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="N%", help="How much worse than the baseline still passes; 10% by default.")
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What `plan --json` printed; each of its jobs must have results."),
    ] = None,
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Judge results against targets or a baseline. Of a store, the newest commit is judged.

    \b
    Example:
      bench-ci gate .bench-ci/results --targets matrices/targets
    """
    from bench_ci.formats.target_files import load_targets, target_paths
    from bench_ci.gate.judge import Standards, judge
    from bench_ci.gate.plan_check import check_against_plan
    from bench_ci.gate.selection import lost_shards, newest_attempts
    from bench_ci.plan.what import is_built_in_matrix
    from bench_ci.records.plan import read_plan
    from bench_ci.records.units import parse_percent

    planned = read_plan(plan) if plan else None
    if planned:
        everything, absent = check_against_plan(
            planned, load_current([name for name in sources if not _is_empty(name)])
        )
    else:
        everything = newest_attempts(load_current(sources))
        absent = lost_shards(everything)
    of_matrix = list(map(Path, planned.targets)) if planned else []
    if planned and is_built_in_matrix(planned.matrix):
        of_matrix = [built_in_targets()]
    # A foreign file is not judged by targets that merely lie in the default place.
    foreign = all(results.imported_from for results in everything)
    paths = [] if foreign and not targets else target_paths(targets, of_matrix)
    standards = Standards(load_targets(paths), own_targets=targets is None)
    standards.update_command = shlex.join(["bench-ci", "targets", "update", *sources, *as_flags({"targets": targets})])
    if threshold:
        standards.threshold = parse_percent(threshold)
        for rule in filter(None, (results.comparison for results in everything)):
            rule.threshold = standards.threshold
    if baseline is not None:
        add_baseline(standards, baseline, everything)
    report = judge(everything, standards)
    report.rows += absent
    if baseline is not None and not standards.baseline:
        report.notes.append("The baseline has no results of an earlier commit on the same device.")
    verdicts.conclude(report, as_json, strict)


def _is_empty(source: str) -> bool:
    """With a plan, a folder that no shard reached means lost shards, and not a wrong call."""
    return bool(source) and Path(source).is_dir() and not any(path.is_file() for path in Path(source).rglob("*"))


def load_current(sources: list[str]) -> "list[Results]":
    from bench_ci.gate.selection import newest_commit
    from bench_ci.records.errors import InputError
    from bench_ci.store import is_store

    found: dict[str, Results] = {}
    for source in sources:
        loaded = load_sources([source])
        if not loaded and len(sources) > 1:
            raise InputError(f"{source} holds no results")
        found |= {results.id: results for results in (newest_commit(loaded) if is_store(source) else loaded)}
    return list(found.values())

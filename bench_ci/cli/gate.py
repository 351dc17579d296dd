"""`bench-ci gate`: judge results."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.baseline import add_baseline
from bench_ci.cli.options import as_flags
from bench_ci.cli.sources import load_sources
from bench_ci.cli.started import last_start_without_results
from bench_ci.model.places import built_in_targets
from bench_ci.util.errors import InputError

if TYPE_CHECKING:
    from bench_ci.model.results import Results
    from bench_ci.model.verdict import Row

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
    runner: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Expect results of this runner, and not of the whole matrix."),
    ] = None,
    accept: verdicts.Accept = None,
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Judge results against targets or a baseline. Of a store, the newest commit is judged.

    \b
    Example:
      bench-ci gate .bench-ci/results --targets matrices/targets
    """
    from bench_ci.formats.target_files import load_targets, target_paths
    from bench_ci.gate import accepting
    from bench_ci.gate.judge import Standards, judge
    from bench_ci.gate.plan_check import check_against_plan
    from bench_ci.gate.selection import lost_runners, lost_shards, newest_attempts
    from bench_ci.model.plan import read_plan
    from bench_ci.model.units import parse_percent
    from bench_ci.plan.what import is_built_in_matrix

    planned = read_plan(plan) if plan else None
    if planned and runner:
        raise InputError("a plan names its own runners; leave out --runner or --plan")
    everything, died, notes = _of_this_run([name for name in sources if not (planned and _is_empty(name))])
    if planned:
        everything, absent = check_against_plan(planned, everything)
    else:
        everything = newest_attempts(everything)
        absent = lost_shards(everything) + lost_runners(everything, runner)
    of_matrix = list(map(Path, planned.targets)) if planned else []
    if planned and is_built_in_matrix(planned.matrix):
        of_matrix = [built_in_targets()]
    # An imported file is not judged by targets that merely lie in the default place.
    imported = all(results.imported_from for results in everything)
    paths = [] if imported and not targets else target_paths(targets, of_matrix)
    standards = Standards(load_targets(paths), own_targets=targets is None)
    standards.update_command = shlex.join(["bench-ci", "targets", "update", *sources, *as_flags({"targets": targets})])
    if threshold:
        standards.threshold = parse_percent(threshold)
        for rule in filter(None, (results.comparison for results in everything)):
            rule.threshold = standards.threshold
    if baseline is not None:
        add_baseline(standards, baseline, everything)
    report = judge(everything, standards)
    report.rows += absent + died
    report.notes += notes
    accepting.accept(report, accept or [])
    if baseline is not None and not standards.baseline:
        report.notes.append("The baseline has no results of an earlier commit on the same device.")
    verdicts.conclude(report, as_json, strict)


def _is_empty(source: str) -> bool:
    """With a plan, a folder that no shard reached means lost shards, and not a wrong call."""
    return bool(source) and Path(source).is_dir() and not any(path.is_file() for path in Path(source).rglob("*"))


def _of_this_run(sources: list[str]) -> "tuple[list[Results], list[Row], list[str]]":
    """Leaves out results from before a run that died early. Gives a row where that leaves none, and else a note."""
    from bench_ci.gate.rows import run_error
    from bench_ci.model.results import measured_at
    from bench_ci.store import is_store

    found: dict[str, Results] = {}
    rows, notes = [], []
    for source, loaded in _load_each(sources):
        if began := last_start_without_results(source, is_store(source)):
            said = f"the run that began at {began:%Y-%m-%d %H:%M:%S} UTC left no results in {source}"
            later = [results for results in loaded if measured_at(results) > began]
            if not later:
                rows.append(run_error("(run)", f"{said}, and those there are older; see its log, and run it again"))
            elif len(later) < len(loaded):
                notes.append(f"Older results are left out, since {said}.")
            loaded = later
        found |= {results.id: results for results in loaded}
    return list(found.values()), rows, notes


def load_current(sources: list[str]) -> "list[Results]":
    return list({results.id: results for _, loaded in _load_each(sources) for results in loaded}.values())


def _load_each(sources: list[str]) -> "Iterator[tuple[str, list[Results]]]":
    from bench_ci.gate.selection import newest_commit
    from bench_ci.store import is_store

    for source in sources:
        loaded = load_sources([source])
        if not loaded and len(sources) > 1:
            raise InputError(f"{source} holds no results")
        yield source, newest_commit(loaded) if is_store(source) else loaded

"""Judge results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.commands.baseline import add_baseline
from bench_ci.commands.started import last_start_without_results
from bench_ci.formats.target_files import load_targets
from bench_ci.gate.accept_flag import accept
from bench_ci.gate.judge import Standards, judge
from bench_ci.gate.plan_check import check_against_plan
from bench_ci.gate.rows import run_error
from bench_ci.gate.selection import lost_runners, lost_shards, newest_attempts
from bench_ci.model.command import Command
from bench_ci.model.places import built_in_targets
from bench_ci.model.plan import Plan
from bench_ci.model.results import Results, measured_at
from bench_ci.model.verdict import Report, Row
from bench_ci.plan.what import is_built_in_matrix
from bench_ci.store.location import is_store
from bench_ci.store.sources import load_newest
from bench_ci.targets.reading import target_paths
from bench_ci.util.errors import InputError


@dataclass
class Gathered:
    """The results to judge, and what was found amiss on the way."""

    results: list[Results] = field(default_factory=list)
    report: Report = field(default_factory=Report)
    causes: dict[str, str] = field(default_factory=dict)
    """Why shards stopped, by name."""


@dataclass
class GateOptions:
    sources: list[str]
    targets: Path | None = None
    baseline: str | None = None
    threshold: float | None = None
    plan: Plan | None = None
    runners: list[str] | None = None
    accept: Sequence[str] | None = ()
    """None where a label does the accepting."""
    matrix_targets: list[Path] | None = None
    """In place of those that the plan names."""
    gathered: Gathered | None = None
    """From a caller that knows which jobs there were, and has read the sources itself."""


def gate(options: GateOptions) -> tuple[Report, list[Results]]:
    """With the results that counted."""
    plan, targets = options.plan, options.targets
    if plan and options.runners:
        raise InputError("a plan names its own runners; leave out --runner or --plan")
    found = options.gathered or _of_this_run([name for name in options.sources if not (plan and _is_empty(name))])
    counted, absent = found.results, list[Row]()
    if plan:
        counted, absent = check_against_plan(plan, counted, found.causes)
    elif not options.gathered:
        # A store has chosen among all attempts. Choosing again among those that are left could hide a leg.
        counted = counted if all(map(is_store, options.sources)) else newest_attempts(counted)
        absent = lost_shards(counted) + lost_runners(counted, options.runners)
    of_plan = [] if not plan else [built_in_targets()] if is_built_in_matrix(plan.matrix) else map(Path, plan.targets)
    # Another tool's file is not judged by targets that merely lie in the default place.
    imported = all(results.imported_from for results in counted)
    paths = [] if imported and not targets else target_paths(targets, options.matrix_targets or list(of_plan))
    standards = Standards(load_targets(paths), own_targets=targets is None, threshold=options.threshold)
    standards.update_command = Command("targets", ("update", *options.sources)).plus(targets=targets)
    for rule in filter(None, (results.comparison for results in counted)):
        rule.threshold = rule.threshold if options.threshold is None else options.threshold
    if options.baseline is not None:
        add_baseline(standards, options.baseline, counted)
    report = judge(counted, standards)
    report.rows += absent + found.report.rows
    report.notes += found.report.notes
    # A store has nothing yet for a new device or suite, but a file was chosen to match.
    if options.baseline and not is_store(options.baseline) and not _cases(standards.baseline) & _cases(counted):
        cause = f"no case was measured on the same device in {options.baseline}, so nothing was compared"
        report.rows.append(run_error("(baseline)", cause))
    if options.accept is not None:
        accept(report, options.accept)
    if options.baseline is not None and not standards.baseline:
        report.notes.append("The baseline has no results of an earlier commit on the same device.")
    return report, counted


def _cases(everything: list[Results]) -> set[tuple[str, str]]:
    return {(one.device.id, case.case.id) for one in everything for case in one.cases if case.status == "ok"}


def _is_empty(source: str) -> bool:
    """With a plan, a folder that no shard reached means lost shards, and not a wrong call."""
    return bool(source) and Path(source).is_dir() and not any(path.is_file() for path in Path(source).rglob("*"))


def _of_this_run(sources: list[str]) -> Gathered:
    """Leaves out results from before a run that died early. Gives a row where that leaves none, and else a note."""
    found: dict[str, Results] = {}
    report = Report()
    for source, loaded in _load_each(sources):
        if began := last_start_without_results(source, is_store(source)):
            said = f"the run that began at {began:%Y-%m-%d %H:%M:%S} UTC left no results in {source}"
            later = [results for results in loaded if measured_at(results) > began]
            if not later:
                report.rows.append(
                    run_error("(run)", f"{said}, and those there are older; see its log, and run it again")
                )
            elif len(later) < len(loaded):
                report.notes.append(f"Older results are left out, since {said}.")
            loaded = later
        found |= {results.id: results for results in loaded}
    return Gathered(list(found.values()), report)


def load_current(sources: list[str]) -> list[Results]:
    return list({results.id: results for _, loaded in _load_each(sources) for results in loaded}.values())


def _load_each(sources: list[str]) -> Iterator[tuple[str, list[Results]]]:
    for source in sources:
        loaded = load_newest(source)
        if not loaded and len(sources) > 1:
            raise InputError(f"{source} holds no results")
        yield source, loaded

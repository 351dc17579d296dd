"""Holds head's cases against those that base's own matrix and benchmark files would have run."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.execute.side import Side
from bench_ci.gate.policy.cases import changes_to_cases
from bench_ci.measure.context import RunContext
from bench_ci.measure.discovery import discover_all, files_of
from bench_ci.model.results import PolicyChange
from bench_ci.plan.cases import Choices, Planned, expand
from bench_ci.plan.what import built_in_names, resolve
from bench_ci.util.errors import InputError


@dataclass
class Review:
    policy_changes: list[PolicyChange] = field(default_factory=list)
    redefined: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    base_cases: list[Planned] = field(default_factory=list)


def review(context: RunContext, base: Side, head_cases: list[Planned], broken: list[Path], choices: Choices) -> Review:
    """Must come before base is given head's benchmark files. What those in `broken` lack is an error, not a removal."""

    def unlisted(cause: str) -> str:
        return f"Base's own benchmarks fail, so not every change to them is listed: {cause}".replace(
            f"{base.root}/", ""
        )

    request, labels = context.request, context.plan.labels if context.plan else None
    copies = [(argument, base.locate(Path(argument).resolve())) for argument in request.what]
    arguments = [
        str(copy) if copy.exists() else name for name, copy in copies if copy.exists() or name in built_in_names()
    ]
    try:
        what = resolve(arguments, choices.runner or None, request.device, labels) if arguments else None
        found = discover_all(context, base, what.selections if what else [])
        cases = expand([pair for pair in found.selected if pair[1]], choices) if found.benchmarks else []
    except InputError as error:
        return Review(notes=[unlisted(str(error))])
    unknown = set(map(base.locate, broken))
    cases = [one for one in cases if request.chooses(one.case.id) and one.benchmark.file not in unknown]
    before = {benchmark.name: benchmark.definition for benchmark in found.benchmarks}
    now = {one.benchmark.name: one.benchmark.definition for one in head_cases}
    return Review(
        changes_to_cases(cases, head_cases),
        [name for name, definition in now.items() if before.get(name, definition) != definition],
        [unlisted(failure.reason) for failure in found.unreadable.values()],
        cases,
    )


def thresholds_may_differ(context: RunContext, base: Side, head: Side, head_cases: list[Planned]) -> bool:
    """Most comparisons need not import base's benchmarks to know that they have none."""
    files = [Path(argument).resolve() for argument in context.request.what]
    files += [file for selection in context.workspace.what.selections for file in files_of(base, selection)]
    texts = ([one.read_bytes() if one.is_file() else b"" for one in (base.locate(f), head.locate(f))] for f in files)
    return any(one.thresholds or one.percentiles for one in head_cases) or any(
        old != new and re.search(rb"threshold|percentiles", old) for old, new in texts
    )


def attach_base_cases(head_cases: list[Planned], base_cases: list[Planned]) -> None:
    """A case with a new parameter or setting is held to what its benchmark was."""
    by_id = {one.case.id: one for one in base_cases}
    by_benchmark = {one.case.benchmark: one for one in reversed(base_cases)}
    for one in head_cases:
        one.on_base = by_id.get(one.case.id) or by_benchmark.get(one.case.benchmark)

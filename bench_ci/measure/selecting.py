"""Chooses the cases that this shard measures, from the benchmarks that a side has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.execute.prepare.setup import set_up
from bench_ci.execute.side import Side
from bench_ci.measure.context import RunContext
from bench_ci.measure.discovery import Discovered, asked_backends, discover_all, files_of
from bench_ci.measure.policy_review import Review, attach_base_cases, review, thresholds_may_differ
from bench_ci.measure.withheld import withheld_notes
from bench_ci.model.case_hash import case_hash, hashes_in
from bench_ci.model.results import Shard
from bench_ci.plan.cases import Choices, Planned, expand
from bench_ci.plan.durations import recorded_durations
from bench_ci.plan.shards import take_shard
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.grouping import grouped


@dataclass
class CaseSet:
    cases: list[Planned]
    shard: Shard
    found: Discovered
    review: Review = field(default_factory=Review)
    notes: list[str] = field(default_factory=list)

    @property
    def runnable(self) -> list[Planned]:
        return [one for one in self.cases if not one.skip]


def select_in_working_tree(context: RunContext) -> tuple[Side, CaseSet]:
    side = context.workspace.side("head", context.request.python)
    set_up(side, context.workspace.what.setups, "the working tree")
    return side, select(context, side)


def select(context: RunContext, side: Side, base: Side | None = None) -> CaseSet:
    request, what = context.request, context.workspace.what
    if what.device == "auto":
        what.device = context.launcher.describe(side, []).device["kind"]
    choices = Choices(what.device, what.runner_name, what.runner.env, request.axes, request.params)
    found = discover_all(context, side, what.selections)
    _require_usable(context, side, found)
    cases = _chosen(context, found, expand(found.selected, choices))
    # Every shard would find the same, so the first speaks for all.
    reviews = request.review and request.shard[0] == 1
    reviewed = Review()
    if base and (reviews or thresholds_may_differ(context, base, side, cases)):
        of_base = review(context, base, cases, list(found.unreadable), choices)
        attach_base_cases(cases, of_base.base_cases)
        reviewed = of_base if reviews else reviewed
    durations = recorded_durations(context.history, what.runner_name, what.device, what.runner.arch or "")
    share = take_shard(cases, *request.shard, what.runner_name, durations, context.plan)
    share.shard.runners = what.all_runners
    narrowed = request.keywords or request.case_ids or request.axes or request.params or request.pytest_args
    share.shard.matrix = "" if narrowed or found.unreadable else what.matrix_hash
    notes = list(filter(None, (share.note, _unapplied_note(cases))))
    for note in notes:
        context.say(note)
    for one in share.cases:
        # Each side reads the skip marks for itself, since head must not skip unseen what base runs.
        if base and one.benchmark.test and one.benchmark.test.conditional:
            one.skip = ""
        # After the split, which must not depend on the machine that a shard was given.
        if not (one.skip or one.benchmark.ranks or context.launcher.cores(one.settings.threads)):
            one.skip = f"asks for {one.settings.threads} threads, and this machine allows fewer"
    return CaseSet(share.cases, share.shard, found, reviewed, [*reviewed.notes, *notes])


def require_readable(context: RunContext, found: Discovered, files: Iterable[Path] | None = None) -> None:
    """A file that cannot be imported is the likeliest cause of whatever is lacking."""
    for file in found.unreadable if files is None else filter(found.unreadable.__contains__, files):
        said = f"cannot import {context.workspace.relative(file)}: {found.unreadable[file].reason}"
        raise InputError(". ".join([said, *withheld_notes(context.workspace, [said] * ("SyntaxError" not in said))]))


def _require_usable(context: RunContext, side: Side, found: Discovered) -> None:
    for selection in (selection for selection, benchmarks in found.selected if not benchmarks):
        require_readable(context, found, files_of(side, selection))
        remedy = "mark a function with @bench_ci.benchmark"
        if any(selection.is_for_pytest(side.locate(file)) for file in files_of(side, selection)):
            remedy = "none of the tests that pytest selects there takes the `benchmark` fixture"
        raise InputError(f"{selection.entry.what} has no benchmarks; {remedy}")
    for name in asked_backends(context) - found.backends if found.backends else ():
        if ":" not in name:
            raise InputError(f"unknown backend '{name}'; {suggestion(name, found.backends)}")


def _chosen(context: RunContext, found: Discovered, cases: list[Planned]) -> list[Planned]:
    request, ids = context.request, [one.case.id for one in cases]
    for fault in _faults(set(request.case_ids).difference(ids), ids):
        require_readable(context, found)
        raise InputError(fault)
    if chosen := [one for one, name in zip(cases, ids, strict=True) if request.chooses(name)]:
        return chosen
    cause = f"no case's id contains '{' or '.join(request.keywords)}'" if cases else "the matrix leaves out every case"
    raise InputError(f"no cases selected: {cause}; `bench-ci list` shows what there is")


def _faults(arguments: set[str], ids: list[str]) -> Iterator[str]:
    """Of the values of --case that are no id, and so must be hashes of one case each."""
    by_hash = grouped(ids, case_hash) if arguments else {}
    for argument in sorted(arguments):
        if not hashes_in(argument):
            yield f"there is no case {argument}; {suggestion(argument, ids)}"
        for wanted in sorted(hashes_in(argument)):
            if wanted not in by_hash:
                yield f"no case's id has the hash @{wanted}; check out the commit that the command was printed for"
            elif len(by_hash[wanted]) > 1:
                yield f"@{wanted} stands for both {' and '.join(by_hash[wanted])}; give --case the id instead"


def _unapplied_note(cases: list[Planned]) -> str:
    names = ", ".join(sorted({name for one in cases for name in one.unapplied}))
    return names and f"Nothing is cast or compiled for pytest tests. They run as written, whatever is set for: {names}."

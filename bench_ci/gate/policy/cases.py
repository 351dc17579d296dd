"""Where head's matrix and benchmarks ask less than base's did."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from bench_ci.model.results import PolicyChange
from bench_ci.plan.cases import Planned
from bench_ci.plan.labels import Labels, chosen_runners, runs_on
from bench_ci.plan.matrix import Entry, Matrix, Options
from bench_ci.util.secrets import redact

GONE = "is removed"
OTHER_SETTINGS = "no longer runs with the settings that it had"


def changes_to_cases(base: list[Planned], head: list[Planned]) -> list[PolicyChange]:
    """What holds for every case of a benchmark is said once, of the benchmark."""
    now = {one.case.id: one for one in head}
    names = {one.case.benchmark for one in head}
    measured: dict[str, int] = defaultdict(int)
    changed: dict[tuple[str, str], list[str]] = defaultdict(list)
    for old in (one for one in base if not one.skip):
        name = old.case.benchmark
        measured[name] += 1
        for change in _changes(old, now.get(old.case.id)) if name in names else [GONE]:
            changed[name, change].append(old.case.id)
    return [
        PolicyChange(subject=subject, change=change)
        for (name, change), ids in changed.items()
        for subject in ([name] if len(ids) == measured[name] else ids)
    ]


def _changes(old: Planned, new: Planned | None) -> Iterator[str]:
    if new is None:
        yield OTHER_SETTINGS
        return
    if new.skip:
        yield f"is now skipped: {new.skip}"
        return
    if old.checks_accuracy and not new.checks_accuracy:
        yield "switches its accuracy check off"
    if new.tolerance > old.tolerance:
        yield f"raises its accuracy tolerance from {old.tolerance:g} to {new.tolerance:g}"
    if old.benchmark.compare_outputs and not new.benchmark.compare_outputs:
        yield "opts out of comparing its outputs with base's"
    if new.options.known_failure and not old.options.known_failure:
        yield f"is now a known failure: {new.options.known_failure}"


def changes_to_matrix(base: Matrix, head: Matrix, labels: Labels, measured: set[str]) -> list[PolicyChange]:
    """What the jobs cannot see: changes to runners, and to entries that none of the `measured` runners has."""
    found = [
        PolicyChange(subject=f"runner {name}".rstrip(), change=change)
        for name, change in _changed_runners(base, head, labels)
    ]
    for old in base.benchmarks:
        if any(runs_on(old, name, labels) for name in measured) or old in head.benchmarks:
            continue
        had = {phrase for entry in base.benchmarks if entry.what == old.what for phrase in _opt_outs(entry)}
        heirs = [entry for entry in head.benchmarks if entry.what == old.what]
        changes = sorted({phrase for entry in heirs for phrase in _opt_outs(entry)} - had) if heirs else ["is removed"]
        if heirs and all(entry.select for entry in heirs):
            dropped = set(old.select or ["*"]).difference(*(entry.select for entry in heirs))
            changes += [f"no longer selects {pattern}" for pattern in sorted(dropped)]
        found += [PolicyChange(subject=f"entry {old.what}", change=change) for change in changes]
    return found


def _changed_runners(base: Matrix, head: Matrix, labels: Labels) -> Iterator[tuple[str, str]]:
    before, now = chosen_runners(base, labels), chosen_runners(head, labels)
    for name, old in base.runners.items():
        if name not in head.runners:
            yield name, "is removed"
        elif name in before and name not in now:
            yield name, "no longer runs for these labels"
        elif (device := head.runners[name].device) != old.device:
            yield name, f"changes its device from {old.device} to {device}"
    if not base.runners and before and not now:
        yield "", "no longer runs for these labels"


def _opt_outs(entry: Entry) -> Iterator[str]:
    yield from (f"now excludes {rule}" for rule in entry.exclude)
    if entry.pytest_args:
        yield f"has new pytest arguments, which may leave tests out: {redact(shlex.join(entry.pytest_args))}"
    scopes: list[tuple[Options, str]] = [(entry, ""), *((one, f" for {one.match}") for one in entry.overrides)]
    for options, scope in scopes:
        if options.accuracy is False:
            yield f"switches the accuracy check off{scope}"
        if options.tolerance:
            yield f"has a new accuracy tolerance of {options.tolerance:g}{scope}"
        for name, threshold in options.threshold.items():
            yield f"has a new {name} threshold of {100 * threshold:g}%{scope}"
        if options.known_failure:
            yield f"has a new known failure{scope}"

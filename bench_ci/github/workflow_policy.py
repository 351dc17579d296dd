"""Where a pull request has relaxed the inputs with which its workflow calls us."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bench_ci.github.inputs import Arguments
from bench_ci.model.metrics import COMPILE_THRESHOLD, THRESHOLD
from bench_ci.model.results import PolicyChange
from bench_ci.model.units import parse_percent
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import YamlFile

_THRESHOLDS = {"threshold": THRESHOLD, "compile-threshold": COMPILE_THRESHOLD}


def changes_to_workflow(base: Path, head: Path, workflow: str) -> list[PolicyChange]:
    """Each call of ours in base's copy of the workflow must have a call in head's that asks as much."""
    if not (base / workflow).is_file() or not (head / workflow).is_file():
        return []
    try:
        before = list(_calls(YamlFile(base / workflow).data))
    except InputError:
        return []  # It ran nothing, then.
    now = list(_calls(YamlFile(head / workflow).data))
    found = []
    for old in before:
        changes = min((list(_changes(old, new)) for new in now), key=len, default=["no longer calls bench-ci"])
        found += [PolicyChange(subject=workflow, change=change) for change in changes]
    return found


def _calls(workflow: Any) -> Iterator[dict[str, str]]:
    jobs = workflow.get("jobs") if isinstance(workflow, dict) else None
    for job in jobs.values() if isinstance(jobs, dict) else ():
        steps = job.get("steps") if isinstance(job, dict) else None
        # The repository may go by any name, so our calls are known by their one required input.
        for call, required in [(job, "matrix"), *((step, "benchmarks") for step in steps or ())]:
            given = call.get("with") if isinstance(call, dict) else None
            if isinstance(given, dict) and required in given:
                yield {name: str(value) for name, value in given.items()}


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for name in ("matrix", "device", "targets"):
        if old.get(name) != new.get(name):
            yield f"changes `{name}` from {old.get(name) or 'its default'} to {new.get(name) or 'its default'}"
    kept = new.get("benchmarks", "").split()
    yield from (f"no longer runs {name}" for name in old.get("benchmarks", "").split() if name not in kept)
    ignored = old.get("paths-ignore", "").split()
    yield from (f"now ignores changes to {glob}" for glob in new.get("paths-ignore", "").split() if glob not in ignored)
    if old.get("args") != new.get("args"):
        try:
            yield from list(_changed_arguments(*(Arguments.parse(one.get("args", "")) for one in (old, new))))
        except InputError:
            yield f"changes `args` from '{old.get('args', '')}' to '{new.get('args', '')}'"


def _changed_arguments(old: Arguments, new: Arguments) -> Iterator[str]:
    for name, default in _THRESHOLDS.items():
        before, now = (parse_percent(one.valued[name]) if name in one.valued else default for one in (old, new))
        if now > before:
            yield f"raises --{name} from {100 * before:g}% to {100 * now:g}%"
    if old.strict and not new.strict:
        yield "drops --strict"
    # Any other flag may choose other cases, another base or too little time to be sure.
    harmless = (*_THRESHOLDS, "rounds")
    was, others = (
        shlex.join([*(f"--{name}={value}" for name, value in one.valued.items() if name not in harmless), *one.rest])
        for one in (old, new)
    )
    if was != others:
        yield f"changes flags in `args` from '{was}' to '{others}'"

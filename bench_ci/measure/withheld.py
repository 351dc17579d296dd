"""Notes on what benchmarks were not given, where that may have mattered."""

import re

from bench_ci.execute.variables import HOW_TO_PASS, IN_CONTAINERS, MEASURING, some
from bench_ci.execute.workspace import Workspace
from bench_ci.model.results import Results
from bench_ci.plan.pytest_files import conftests_of
from bench_ci.plan.what import benchmark_files

_READ = re.compile(
    rb"""(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)["']|["'](\w+)["'] (?:not )?in (?:os\.)?environ"""
)
_NO_NETWORK = "A container has no network while it measures. If a benchmark needs one, give its runner `network: true`."


def withheld_notes(workspace: Workspace, failures: list[str]) -> list[str]:
    """`failures` are what the cases that broke have said."""
    what, usual = workspace.what, IN_CONTAINERS if workspace.uses_image else MEASURING
    entries = [one.entry for one in what.selections]
    given = {*what.runner.env, *(name for entry in entries for name in entry.env)}
    given |= {name for entry in entries for override in entry.overrides for name in override.env}
    if workspace.uses_image:
        given |= {"PATH", "HOME", "USER"}  # the container has its own
    notes = []
    # Without such a variable, a benchmark may run well and measure something else.
    if read := sorted(_read_by_benchmarks(workspace).intersection(workspace.inherited.withheld(usual, given))):
        notes.append(f"The benchmarks read environment variables that were withheld: {some(read)}. {HOW_TO_PASS}")
    elif failures:
        notes.append(workspace.inherited.advice(usual, given, "\n".join(failures)))
    if failures and workspace.uses_image and not what.runner.network and what.device != "tpu":
        notes.append(_NO_NETWORK)
    return list(filter(None, notes))


def note_withheld(workspace: Workspace, results: Results) -> None:
    outcomes = [one for case in results.cases for one in (case, case.pairing and case.pairing.base) if one]
    results.notes += withheld_notes(
        workspace, [f"{one.reason}\n{one.log}" for one in outcomes if one.status == "error"]
    )


def _read_by_benchmarks(workspace: Workspace) -> set[str]:
    files = {file for one in workspace.what.selections if not one.built_in for file in benchmark_files(one.path)}
    files |= {conftest for file in files for conftest in conftests_of(file)}
    return {b"".join(found).decode() for file in files for found in _READ.findall(file.read_bytes())}

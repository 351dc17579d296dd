"""From the files that the measuring steps left to a gate result. Whatever goes wrong on the way is part of it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from bench_ci.commands.gate import GateOptions, Gathered, gate
from bench_ci.execute.provenance import current_job
from bench_ci.formats.reading import read_path, without_repeats
from bench_ci.formats.target_files import load_targets
from bench_ci.gate.paired import REMOVED
from bench_ci.gate.plan_check import check_against_plan
from bench_ci.gate.policy.targets import newly_skipped
from bench_ci.gate.rows import run_error
from bench_ci.github.base_commit import fetch_base
from bench_ci.github.event import Event
from bench_ci.github.ignored_paths import ONLY_IGNORED
from bench_ci.github.inputs import Inputs
from bench_ci.github.policy_review import changes_to_files
from bench_ci.model.gate_result import GateResult
from bench_ci.model.places import DEFAULT_TARGETS, built_in_targets
from bench_ci.model.plan import Plan, read_plan
from bench_ci.model.results import Results
from bench_ci.model.target import TargetFile
from bench_ci.model.verdict import NOTHING_MEASURED, Report
from bench_ci.plan.jobs import read_matrix
from bench_ci.plan.what import is_built_in_matrix, is_matrix
from bench_ci.util.errors import BenchError, InputError
from bench_ci.util.files import read_bytes, write_atomically
from bench_ci.util.secrets import redact

_LONGEST_CAUSE = 2000


def leave_cause(inputs: Inputs, cause: str) -> None:
    """Beside the results that it stands in for, so that the gate can tell why they are lacking."""
    file = Path(inputs.required("results"), f"stopped-{current_job().attempt:04}.txt")
    write_atomically(file, f"{inputs['name']}\n{redact(cause)[:_LONGEST_CAUSE]}".encode(errors="replace"))


class Gating:
    def __init__(self, event: Event, inputs: Inputs) -> None:
        self.event, self.inputs = event, inputs
        self.result = GateResult(report=Report(), proposed=event.proposes)
        self.results: list[Results] = []
        self.plan: Plan | None = None
        self.exit_code = 0

    @contextlib.contextmanager
    def reporting_failure(self, subject: str) -> Iterator[None]:
        """Without this, the comment of an earlier run would stay, and might say `pass`."""
        try:
            yield
        except BenchError as error:
            self._fail(subject, str(error))
            self.exit_code = self.exit_code or error.exit_code

    def _fail(self, subject: str, cause: str) -> None:
        self.result.report.rows.append(run_error(subject, cause))

    def judge(self) -> GateResult:
        with self.reporting_failure("(gate)"):
            self.result.strict = self.inputs.arguments.strict
            self._judge()
            if self.event.proposes:
                self._review()
        outcome = self.inputs["outcome"]
        failing = any(row.verdict in ("error", "missing") for row in self.result.report.rows)
        if self.result.asked and outcome != "success" and not failing:
            # The results may be those of an attempt before the one that broke.
            self._fail("(run)", f"measuring did not succeed, but ended as '{outcome}'; see its log")
        return self.result

    def _judge(self) -> None:
        if self.inputs["ignored"]:
            self.result.asked, self.result.report.notes = False, [ONLY_IGNORED]
            return
        if self.inputs["matrix"]:
            if not Path(self.inputs["plan"]).is_file():
                raise InputError("there is no plan, so nothing was measured; the plan job's log tells why")
            self.plan = read_plan(Path(self.inputs["plan"]))
            self.result.asked = bool(self.plan.runners)
        found, artifacts = _gather(Path(self.inputs.required("results")))
        # Even if judging fails, what counts is uploaded, and what was found so far is told.
        self.results = check_against_plan(self.plan, found.results)[0] if self.plan else found.results
        self.result.report = found.report
        for results in found.results:
            _name_artifact(results, artifacts[results.id] or self.inputs["kept-as"])
        found.report.notes += self.plan.notes if self.plan else []
        if not self.plan and (found.causes or not found.results):
            found.report.rows.append(run_error("(run)", next(iter(found.causes.values()), "there are no results")))
        options = GateOptions(["ARTIFACT"], self.inputs.targets, plan=self.plan, accept=None, gathered=found)
        options.matrix_targets = self._matrix_targets(Path())
        self.result.report, _ = gate(options)
        if not self.results:
            self.result.report.notes.remove(NOTHING_MEASURED)  # the rows, or the plan's notes, tell why

    def _review(self) -> None:
        found = [*(one for results in self.results for one in results.loosened), *newly_skipped(self.results)]
        base = fetch_base(self.event, Path.cwd())
        labels, measured = self.plan.labels if self.plan else None, {one.shard.runner for one in self.results}
        in_files, notes = changes_to_files(base, self._matrices, labels, measured, self._targets_in)
        self.result.loosened = list({(one.subject, one.change): one for one in (*found, *in_files)}.values())
        report, listed = self.result.report, {one.subject for one in self.result.loosened}
        report.rows = [row for row in report.rows if not (row.reason == REMOVED and row.case in listed)]
        report.notes += notes

    @property
    def _matrices(self) -> list[str]:
        return list(filter(is_matrix, self.inputs.what))

    def _matrix_targets(self, root: Path) -> list[Path]:
        matrices = [(root / name, read_matrix(root / name)) for name in self._matrices if (root / name).is_file()]
        named = [Path(os.path.normpath(path.parent / matrix.targets)) for path, matrix in matrices if matrix.targets]
        return named + [built_in_targets(root) for name in self.inputs.what if is_built_in_matrix(name)]

    def _targets_in(self, root: Path) -> list[TargetFile]:
        """As the gate chooses them. Base may lack any of the files."""
        paths = [root / self.inputs.targets] if self.inputs.targets else self._matrix_targets(root)
        return load_targets([path for path in dict.fromkeys(paths or [root / DEFAULT_TARGETS]) if path.exists()])


def _name_artifact(results: Results, artifact: str) -> None:
    """Each shard has an artifact of its own, and a reader must know which one holds a trace."""
    for pairing in (record.pairing for record in results.cases if record.pairing and artifact):
        pairing.traces = [f"{artifact}/{path}" for path in pairing.traces]


def _gather(folder: Path) -> tuple[Gathered, dict[str, str]]:
    """With the artifact that each came in, by its id. A single one is unpacked without its name."""
    found, artifacts = Gathered(), {}
    # How deep they lie depends on how many artifacts there were.
    for file in sorted(folder.rglob("results-*.json")):
        try:
            for results in read_path(file):
                found.results.append(results)
                artifacts[results.id] = "/".join(file.relative_to(folder).parts[:-1])
        except InputError as error:
            found.report.notes.append(str(error))
    found.results = without_repeats(found.results)
    for file in sorted(folder.rglob("stopped-*.txt"), key=lambda file: file.name):
        name, _, found.causes[name] = read_bytes(file, 2**20).decode(errors="replace").partition("\n")
    return found, artifacts

"""The file that a run keeps its results in while it measures, and the report that it ends with."""

import contextlib
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from bench_ci.commands.started import has_results
from bench_ci.gate.judge import Standards
from bench_ci.model.command import Command
from bench_ci.model.results import Results
from bench_ci.model.results_file import write_results
from bench_ci.model.verdict import Report, Row
from bench_ci.targets.matching import DeviceTargets
from bench_ci.util.errors import INTERRUPTED, BenchError, refusal
from bench_ci.util.secrets import redact

QUICK_SAVE, SAVING_SHARE = 0.02, 0.02


@dataclass
class Measured:
    report: Report
    results: Results
    exit_code: int = 0
    """That of an interrupt, or of a failure after measuring. The verdict has no part in it."""

    def fail(self, step: str, error: BenchError) -> None:
        self.report.rows.append(Row(f"({step})", f"({step})", self.results.device.id, step, "error", reason=str(error)))
        self.exit_code = error.exit_code


def require_writable(folder: Path) -> Path:
    """Tried now, not after minutes of measuring."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(b"\n")
    except OSError as error:
        raise refusal(f"cannot write results to {folder}", error) from error
    return folder


class ResultsFile:
    def __init__(self, folder: Path, results: Results, rerun: Command, standards: Standards) -> None:
        # An ambiguous target is refused now, not after minutes of measuring.
        DeviceTargets(standards.targets, results.device, results.planned)
        rerun = rerun.redacted(redact)
        results.reruns = {case.id: str(rerun.plus(case=case.id)) for case in results.planned} | results.reruns
        self.path = require_writable(folder) / f"results-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.json"
        self.results = results
        self._next_save = 0.0

    def save_progress(self) -> None:
        """A disk that fills up must not end the measuring. The last save reports it."""
        if (started := time.monotonic()) < self._next_save:
            return
        with contextlib.suppress(BenchError):
            write_results(self.results, self.path)
            has_results()
        # Writing a large file after every case would take time that grows with the square of their number.
        if (seconds := time.monotonic() - started) > QUICK_SAVE:
            self._next_save = started + seconds / SAVING_SHARE

    def save(self) -> BenchError | None:
        """Where that fails, it tries to keep the results among the temporary files."""
        try:
            write_results(self.results, self.path)
        except BenchError as error:
            with contextlib.suppress(BenchError, OSError):
                write_results(self.results, spare := Path(tempfile.gettempdir(), f"bench-ci-{self.path.name}"))
                self.path = spare
                return type(error)(f"{error}; they are in {spare} instead")
            return error
        has_results()
        return None

    def conclude(self, report: Report, failure: BenchError | None) -> Measured:
        """`failure` is what `save` gave."""
        measured = Measured(report, self.results, 0 if self.results.finished else INTERRUPTED)
        if failure:
            measured.fail("results", failure)
        else:
            report.notes.append(f"Results: {self.path}")
        return measured

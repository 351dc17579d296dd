"""The file that a run keeps its results in while it measures."""

import contextlib
import tempfile
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from bench_ci.cli.started import has_results
from bench_ci.util.errors import BenchError, refusal

if TYPE_CHECKING:
    from bench_ci.model.results import Results
    from bench_ci.model.verdict import Report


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
    def __init__(self, folder: Path) -> None:
        self.path = require_writable(folder) / f"results-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.json"
        self._failure: BenchError | None = None

    def save_progress(self, results: "Results") -> None:
        """A disk that fills up must not end the measuring. The last save reports it."""
        from bench_ci.model.results_file import write_results

        with contextlib.suppress(BenchError):
            write_results(results, self.path)
            has_results()

    def save(self, results: "Results") -> None:
        """Where that fails, it tries to keep the results among the temporary files."""
        from bench_ci.model.results_file import write_results

        try:
            write_results(results, self.path)
            has_results()
        except BenchError as error:
            self._failure = error
            with contextlib.suppress(BenchError, OSError):
                spare = Path(tempfile.gettempdir(), f"bench-ci-{self.path.name}")
                write_results(results, spare)
                self.path = spare
                self._failure = type(error)(f"{error}; they are in {spare} instead")

    def tell(self, report: "Report", results: "Results") -> int:
        """Adds to the report where the results are, or what went wrong. Gives the exit code for that."""
        if self._failure:
            return report_failure(report, "results", results, self._failure)
        report.notes.append(f"Results: {self.path}")
        return 0


def report_failure(report: "Report", step: str, results: "Results", error: BenchError) -> int:
    """Fails the report for a step that comes after measuring. Gives the exit code."""
    from bench_ci.model.verdict import Row

    report.rows.append(Row(f"({step})", f"({step})", results.device.id, step, "error", reason=str(error)))
    return error.exit_code

"""`bench-ci run`: measure, check, gate and keep."""

import contextlib
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.options import as_flags, takes_what
from bench_ci.cli.saving import ResultsFile, report_failure
from bench_ci.cli.upload import STORE_HELP, upload_and_print
from bench_ci.model.places import DEFAULT_RESULTS, MATRICES
from bench_ci.util.errors import BenchError

if TYPE_CHECKING:
    from bench_ci.measure.request import Request

OWN_FOLDER = DEFAULT_RESULTS.parent


@takes_what
def run(
    request: "Request",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")] = DEFAULT_RESULTS,
    targets: verdicts.Targets = None,
    store: Annotated[str | None, typer.Option(metavar="URL", help=STORE_HELP)] = None,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="Twice as many for a case that misses a target.")] = 5,
    as_json: verdicts.Json = False,
    strict: verdicts.Strict = False,
) -> None:
    """Measure benchmarks, check their outputs, and gate them against this device's targets.

    A setting's flag may be repeated, or hold several values between commas, to run each of them.

    \b
    Example:
      bench-ci run micro -k gemv --backend eager,inductor --store .bench-ci/store
    """
    from bench_ci.formats.target_files import load_targets, target_paths
    from bench_ci.gate.judge import Standards, doubts, judge
    from bench_ci.measure.context import RunContext
    from bench_ci.measure.run import Measuring
    from bench_ci.targets.matching import DeviceTargets

    request.command = ["bench-ci", "run", *request.command, *as_flags({"targets": targets})]
    exit_code = 0
    with RunContext(request, verdicts.say) as bench:
        paths = target_paths(targets, bench.what.targets)
        standards = Standards(load_targets(paths))
        measuring = Measuring(bench)
        results = measuring.results
        # An ambiguous target is refused now, not after minutes of measuring.
        DeviceTargets(standards.targets, results.device, results.planned)
        file = ResultsFile(out)
        if out.is_relative_to(OWN_FOLDER):
            with contextlib.suppress(OSError):
                (OWN_FOLDER / ".gitignore").write_bytes(b"*\n")
        verdicts.say(f"measuring {len(bench.runnable)} of {len(bench.cases)} cases on {results.device.id}")
        exit_code = verdicts.INTERRUPTED
        with contextlib.suppress(KeyboardInterrupt):
            measuring.run(rounds, lambda: doubts(results, standards), lambda: file.save_progress(results))
            exit_code = 0
    file.save(results)
    path = str(file.path)
    own = [one for one in paths if one.parent != MATRICES]
    standards.update_command = shlex.join(["bench-ci", "targets", "update", path, *as_flags({"targets": own[:1]})])
    report = judge([results], standards)
    exit_code = file.tell(report, results) or exit_code
    if store is not None and results.finished:
        try:
            upload_and_print([results], store, [path])
        except BenchError as error:
            exit_code = report_failure(report, "upload", results, error)
    verdicts.conclude(report, as_json, strict, exit_code)

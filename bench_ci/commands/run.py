"""Measure, check, gate and keep."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from bench_ci.commands.saving import Measured, ResultsFile
from bench_ci.commands.upload import upload
from bench_ci.formats.target_files import load_targets
from bench_ci.gate.judge import Standards, doubts, judge
from bench_ci.measure.context import RunContext
from bench_ci.measure.following import follow
from bench_ci.measure.request import Request
from bench_ci.measure.run import Measuring
from bench_ci.measure.withheld import note_withheld
from bench_ci.model.command import Command
from bench_ci.model.places import DEFAULT_RESULTS, MATRICES
from bench_ci.model.units import counted
from bench_ci.report.plain_text import describe_upload
from bench_ci.targets.reading import target_paths
from bench_ci.util.errors import BenchError
from bench_ci.util.progress import Say

OWN_FOLDER = DEFAULT_RESULTS.parent


@dataclass
class RunOptions:
    request: Request
    out: Path = DEFAULT_RESULTS
    targets: Path | None = None
    store: str | None = None
    rounds: int = 5


def run(options: RunOptions, say: Say) -> Measured:
    with RunContext(options.request, say) as context:
        paths = target_paths(options.targets, context.workspace.what.targets)
        standards, measuring = Standards(load_targets(paths)), Measuring(context)
        follow(context, lambda _: measuring.side, measuring.runnable)
        results = measuring.results
        file = ResultsFile(
            options.out, results, options.request.as_command("run").plus(targets=options.targets), standards
        )
        if options.out.is_relative_to(OWN_FOLDER):
            with contextlib.suppress(OSError):
                (OWN_FOLDER / ".gitignore").write_bytes(b"*\n")
        count = len(results.planned) - sum(one.status == "error" for one in results.cases)
        say(f"measuring {len(measuring.runnable)} of {counted(count, 'case')} on {results.device.id}")
        with contextlib.suppress(KeyboardInterrupt):
            measuring.run(options.rounds, lambda: doubts(results, standards), file.save_progress)
        note_withheld(context.workspace, results)
    failure, own = file.save(), [one for one in paths if one.parent != MATRICES]
    standards.update_command = Command("targets", ("update", str(file.path))).plus(targets=own[:1])
    measured = file.conclude(judge([results], standards), failure)
    if options.store is not None and results.finished:
        try:
            say(describe_upload(upload([str(file.path)], options.store, [results])))
        except BenchError as error:
            measured.fail("upload", error)
    return measured

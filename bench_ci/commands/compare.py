"""Is head slower than base, or wrong?"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench_ci.commands.saving import Measured, ResultsFile
from bench_ci.formats.target_files import load_targets
from bench_ci.gate.accept_flag import accept
from bench_ci.gate.judge import Standards, judge
from bench_ci.measure.compare import Comparing
from bench_ci.measure.context import RunContext
from bench_ci.measure.following import follow
from bench_ci.measure.request import Limits, Request
from bench_ci.measure.versions import Versions, check_out
from bench_ci.measure.withheld import note_withheld
from bench_ci.model.places import default_comparisons
from bench_ci.targets.reading import target_paths
from bench_ci.util.progress import Say


@dataclass
class CompareOptions:
    request: Request
    versions: Versions
    limits: Limits
    out: Path | None = None
    targets: Path | None = None
    accept: Sequence[str] = ()


def compare(options: CompareOptions, say: Say) -> Measured:
    versions, limits = options.versions, options.limits
    with RunContext(options.request, say) as context:
        standards = Standards(load_targets(target_paths(options.targets, context.workspace.what.targets)))
        sides = check_out(context, versions)
        follow(
            context, lambda name: sides.base if name == "base" else sides.head, sides.chosen.runnable, sides.definitions
        )
        # Commits, not names, so that the command still reruns this comparison after a branch has moved.
        rerun = options.request.as_command("compare").plus(
            base=not sides.same_source and sides.base_revision.commit[:12],
            head=versions.head and sides.head_revision.commit[:12],
            base_python=versions.base_python,
            base_image=versions.base_image,
            **limits.flags,
            targets=options.targets,
        )
        comparing = Comparing(context, sides, limits.threshold, limits.compile_threshold)
        file = ResultsFile(options.out or default_comparisons(), comparing.results, rerun, standards)
        with contextlib.suppress(KeyboardInterrupt):
            comparing.run(limits.budget, file.save_progress, traces=file.path.parent)
        note_withheld(context.workspace, comparing.results)
    failure, report = file.save(), judge([comparing.results], standards)
    accept(report, options.accept)
    return file.conclude(report, failure)

"""The commit, interpreter or image at which a change began."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench_ci.commands.saving import require_writable
from bench_ci.measure.bisect import Bisecting
from bench_ci.measure.bisect_steps import Step, Steps, commits_between
from bench_ci.measure.context import RunContext
from bench_ci.measure.request import Limits, Request
from bench_ci.measure.withheld import withheld_notes
from bench_ci.model.command import Command
from bench_ci.model.places import default_comparisons
from bench_ci.model.verdict import Report
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say
from bench_ci.util.secrets import redact


@dataclass
class BisectOptions:
    request: Request
    limits: Limits
    good: str | None = None
    bad: str | None = None
    pythons: Sequence[str] = ()
    images: Sequence[str] = ()
    out: Path | None = None


def bisect(options: BisectOptions, say: Say) -> Report:
    request, good, pythons, images = options.request, options.good, options.pythons, options.images
    if [bool(good), bool(pythons), bool(images)].count(True) != 1 or (options.bad and not good):
        raise InputError("say what to search: --good REF with --bad REF, or --pythons, or --images")
    if (pythons and request.python) or (images and request.image):
        raise InputError("the list takes the place of --python or --image; leave that out")
    ordered = [*(Step(python=name) for name in pythons), *(Step(image=name) for name in images)]
    if len(ordered) == 1:
        raise InputError("list at least two, between commas, from the good end to the bad one")
    folder = require_writable(options.out or default_comparisons())
    with RunContext(request, say) as context:
        repository = context.workspace.repository
        if good and not context.workspace.git_root:
            raise InputError(f"{repository} is not a git repository, so only --pythons or --images can be searched")
        ordered = commits_between(repository, good, options.bad or "HEAD") if good else ordered
        flags = ("base", "head") if good else ("base_python", "python") if pythons else ("base_image", "image")
        comparison = request.as_command("compare").plus(**options.limits.flags)

        def rerun(base: int, head: int, case: str) -> Command:
            return comparison.plus(**{flags[0]: ordered[base].name, flags[1]: ordered[head].name}, case=case).redacted(
                redact
            )

        steps = Steps(context, ordered, folder, options.limits)
        report = Bisecting(steps, rerun).run()
    report.compared = False  # a search has few cases, and keeps its table
    report.notes += withheld_notes(context.workspace, [row.reason for row in report.rows if row.verdict == "error"])
    report.notes.append(f"Results: {steps.finish()}")
    return report

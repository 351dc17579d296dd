"""Tells a judgement to everyone who waits for it: the log, the summary, annotations, outputs and the pull request."""

import sys
import uuid
from pathlib import Path

from bench_ci.github import fork_comment
from bench_ci.github.api import Api, ApiError
from bench_ci.github.event import Event
from bench_ci.github.pull_request import PullRequest, WorkflowRun
from bench_ci.github.step import SUMMARY_BYTES, Level, Step
from bench_ci.records.files import write_atomically
from bench_ci.records.judgement import Judgement
from bench_ci.records.secrets import redactor
from bench_ci.records.verdict import FAILING, NOTHING_MEASURED, UNSURE
from bench_ci.report.markdown import render
from bench_ci.report.row_text import describe, worst_first
from bench_ci.report.terminal import print_report
from bench_ci.runner.provenance import current_job


def publish(
    step: Step, event: Event, api: Api, judgement: Judgement, key: str, folder: Path, labels: list[str]
) -> Judgement:
    """Gives the judgement as the accepting label leaves it. Trouble with the comment changes no verdict."""
    _hide_secrets(judgement)
    job = current_job()
    run = WorkflowRun(int(job.run) if job.run.isdigit() else 0, job.attempt, event.head)
    if event.number is not None:
        pending = fork_comment.PendingComment(judgement=judgement, pull_request=event.number, labels=labels)
        try:
            pull = PullRequest(api, event.number, key)
            judgement = pull.accept(judgement)
            if not event.in_queue:
                print(pull.tell(judgement, run, labels=labels))
        except ApiError as error:
            cure = "The job needs `pull-requests: write`. A fork never has it; for forks, use the `comment` action."
            step.annotate(
                "warning", "bench-ci left no comment", f"{error}\n{cure}" if error.status == 403 else str(error)
            )
            write_atomically(folder / fork_comment.PENDING_FILE, pending.model_dump_json().encode())
            step.output("comment-file", folder / fork_comment.PENDING_FILE)
            step.output("comment-artifact", fork_comment.artifact_name(key, run.attempt, uuid.uuid4().hex[:8]))
    _log(judgement)
    _annotate(step, judgement)
    step.summarise(render(judgement, SUMMARY_BYTES, run.footer))
    step.output("verdict", judgement.verdict)
    return judgement


def _hide_secrets(judgement: Judgement) -> None:
    """The runner masks its log, but not a comment."""
    hide, report = redactor(), judgement.report
    report.notes = list(map(hide, report.notes))
    for row in report.rows:
        row.case, row.reason, row.rerun = hide(row.case), hide(row.reason), hide(row.rerun)
        row.details = list(map(hide, row.details))
    for one in judgement.loosened:
        one.change = hide(one.change)


def _log(judgement: Judgement) -> None:
    if judgement.asked or judgement.report.rows:
        print_report(judgement.report, sys.stdout)
    else:
        print(*judgement.report.notes, sep="\n")
    for one in judgement.loosened:
        print(f"loosened: {one.subject} {one.change}")
    if accepted := len(judgement.accepted_rows) + len(judgement.accepted_loosenings):
        print(f"accepted by {judgement.accepted_by}: {accepted}")
    print(f"The verdict is {judgement.verdict}.")


def _annotate(step: Step, judgement: Judgement) -> None:
    for row in worst_first([row for row in judgement.report.rows if row.verdict in (*FAILING, *UNSURE)]):
        level: Level = "error" if row.verdict in FAILING or judgement.strict else "warning"
        lines = [f"{describe(row)} ({row.device})", row.rerun]
        step.annotate(level, f"{row.case}: {row.verdict}", "\n".join(filter(None, lines)))
    for one in judgement.loosened:
        step.annotate("error", "This change loosens the gate", f"{one.subject} {one.change}")
    if judgement.asked and not judgement.report.measured:
        step.annotate("error", "bench-ci", NOTHING_MEASURED)

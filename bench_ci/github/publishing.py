"""Tells a gate result to everyone who waits for it: the log, the summary, annotations, outputs and the pull request."""

import sys
import uuid
from pathlib import Path

from bench_ci.execute.provenance import current_job
from bench_ci.github import fork_comment
from bench_ci.github.api import Api, ApiError
from bench_ci.github.event import Event
from bench_ci.github.pull_request import PullRequest, WorkflowRun
from bench_ci.github.step import SUMMARY_BYTES, Level, Step
from bench_ci.model.gate_result import GateResult
from bench_ci.model.verdict import FAILING, NOTHING_MEASURED, UNSURE
from bench_ci.report.markdown import render
from bench_ci.report.row_text import describe, worst_first
from bench_ci.report.terminal import print_report
from bench_ci.util.files import write_atomically
from bench_ci.util.secrets import redactor


def publish(
    step: Step, event: Event, api: Api, result: GateResult, key: str, folder: Path, labels: list[str], always: bool
) -> GateResult:
    """Gives the gate result as the accepting label leaves it. Trouble with the comment changes no verdict.

    Unless `always`, only a failure starts a comment.
    """
    _hide_secrets(result)
    job = current_job()
    run = WorkflowRun(int(job.run) if job.run.isdigit() else 0, job.attempt, event.head)
    if event.number is not None:
        pending = fork_comment.PendingComment(result=result, pull_request=event.number, labels=labels)
        try:
            pull = PullRequest(api, event.number, key)
            result = pull.accept(result)
            if not event.in_queue:
                print(pull.tell(result, run, labels=labels, always=always))
        except ApiError as error:
            cure = "The job needs `pull-requests: write`. A fork never has it; for forks, use the `comment` action."
            step.annotate(
                "warning", "bench-ci left no comment", f"{error}\n{cure}" if error.status == 403 else str(error)
            )
            write_atomically(folder / fork_comment.PENDING_FILE, pending.model_dump_json().encode())
            step.output("comment-file", folder / fork_comment.PENDING_FILE)
            step.output("comment-artifact", fork_comment.artifact_name(key, run.attempt, uuid.uuid4().hex[:8]))
    _log(result)
    _annotate(step, result)
    step.summarise(render(result, SUMMARY_BYTES, run.footer, run.artifacts))
    step.output("verdict", result.verdict)
    return result


def _hide_secrets(result: GateResult) -> None:
    """The runner masks its log, but not a comment."""
    hide, report = redactor(), result.report
    report.notes = list(map(hide, report.notes))
    for row in report.rows:
        row.case, row.reason, row.rerun = hide(row.case), hide(row.reason), row.rerun and row.rerun.redacted(hide)
        row.details, row.traces = list(map(hide, row.details)), list(map(hide, row.traces))
    for one in result.loosened:
        one.change = hide(one.change)


def _log(result: GateResult) -> None:
    if result.asked or result.report.rows:
        print_report(result.report, sys.stdout)
    else:
        print(*result.report.notes, sep="\n")
    for one in result.loosened:
        print(f"loosened: {one.subject} {one.change}")
    if accepted := len(result.accepted_rows) + len(result.accepted_policy_changes):
        print(f"accepted by {result.accepted_by}: {accepted}")
    print(f"The verdict is {result.verdict}.")


def _annotate(step: Step, result: GateResult) -> None:
    for row in worst_first([row for row in result.report.rows if row.verdict in (*FAILING, *UNSURE)]):
        level: Level = "error" if row.verdict in FAILING or result.strict else "warning"
        lines = [f"{describe(row)} ({row.device})", str(row.rerun.shortened()) if row.rerun else ""]
        step.annotate(level, f"{row.case}: {row.verdict}", "\n".join(filter(None, lines)))
    for one in result.loosened:
        step.annotate("error", "This change loosens the gate", f"{one.subject} {one.change}")
    if result.asked and not result.report.measured:
        step.annotate("error", "bench-ci", NOTHING_MEASURED)

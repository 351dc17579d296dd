"""The steps that action.yml and the reusable workflow run."""

import json
import sys
import uuid
from pathlib import Path

from bench_ci.commands.compare import compare
from bench_ci.commands.plan import plan as make_plan
from bench_ci.commands.run import run
from bench_ci.commands.upload import upload as upload_results
from bench_ci.execute.provenance import current_job
from bench_ci.github import planning
from bench_ci.github.base_commit import fetch_base
from bench_ci.github.environment import sign_git_in
from bench_ci.github.event import run_url
from bench_ci.github.fork_comment import post_for
from bench_ci.github.gating import Gating, leave_cause
from bench_ci.github.ignored_paths import ONLY_IGNORED, changes_only_ignored
from bench_ci.github.inputs import WORKFLOW_KEY
from bench_ci.github.job import JobContext, new_folder, ready_to_measure
from bench_ci.github.lost_store import why_store_is_lost
from bench_ci.github.publishing import publish
from bench_ci.github.pull_request import current_labels, earlier_labels
from bench_ci.github.repeating import conclusion_to_repeat
from bench_ci.github.step import Step
from bench_ci.plan.jobs import read_matrix
from bench_ci.plan.labels import known_labels
from bench_ci.report.plain_text import describe_plan, describe_upload
from bench_ci.report.terminal import print_report
from bench_ci.store.sources import load_recent
from bench_ci.util.errors import BenchError, InputError
from bench_ci.util.files import write_atomically
from bench_ci.util.progress import say


def plan(job: JobContext) -> None:
    """Fixes the jobs of the reusable workflow."""
    step, event, inputs = job.step, job.event, job.inputs
    path = Path(inputs.required("matrix"))
    matrix, api = read_matrix(path), job.api
    if planning.is_unrelated_label(event, matrix):
        print("This label has nothing to do with the matrix, so the last verdict stands.")
        step.output("unrelated", "true")
        return
    _ = inputs.arguments, inputs.comments_on_a_pass  # a fault in them is found before any machine starts
    if fault := why_store_is_lost(inputs["store"]):
        raise InputError(fault)
    labels, warnings = current_labels(api, event) if event.proposes else (None, [])
    earlier, unread = earlier_labels(api, event, inputs.comment_key, known_labels(matrix))
    warnings += unread
    if taken_off := [label for label in earlier if label not in map(str.casefold, labels or ())]:
        labels = [*(labels or ()), *taken_off]
    history = []
    sign_git_in(inputs["token"])
    try:
        history = load_recent(inputs["store"] or None)
    except BenchError as error:
        warnings.append(f"No durations could be read, so shards are balanced by count: {error}")
    for warning in warnings:
        step.annotate("warning", "bench-ci", warning)
    made = make_plan(path, labels, history)
    made.notes += [f"The label {label} was taken off, but counts until the next push." for label in taken_off]
    if changes_only_ignored(event, inputs):
        made.runners, made.notes = [], [ONLY_IGNORED]
    jobs = planning.matrix_jobs(made)
    print(describe_plan(made))
    file = new_folder() / "plan.json"
    write_atomically(file, json.dumps(made.as_json()).encode())
    step.output("file", file)
    step.output("jobs", planning.as_output(jobs))
    step.output("count", len(jobs))
    step.output("key", inputs.key(*WORKFLOW_KEY))


def prepare(job: JobContext) -> None:
    """All that needs the token before measuring, so that the next step can do without."""
    step, event, inputs = job.step, job.event, job.inputs
    results = new_folder() / "results"
    results.mkdir()
    step.output("results", results)
    step.output("artifact", f"bench-ci-results-{uuid.uuid4().hex[:8]}")
    _ = inputs.comments_on_a_pass  # a fault in it is found before measuring
    if event.proposes:
        sign_git_in(inputs["token"])
        step.output("base", fetch_base(event, Path.cwd()))
    if changes_only_ignored(event, inputs):
        step.output("ignored", "true")


def measure(job: JobContext) -> int:
    """Compares or runs. It fails for what measuring again could cure; a regression is the gate's to judge."""
    inputs = job.inputs
    try:
        ready_to_measure(inputs["install"])
        request = job.parse_request(inputs.request_words)
        measured = (
            compare(inputs.compare_options(request), say)
            if job.event.proposes
            else run(inputs.run_options(request), say)
        )
    except BenchError as error:
        leave_cause(inputs, str(error))
        raise
    print_report(measured.report, sys.stdout, all_cases=inputs.arguments.all_cases)
    return measured.exit_code or int(any(row.verdict in ("error", "missing") for row in measured.report.rows))


def gate(job: JobContext) -> int:
    """Judges what was measured, uploads it if given a store, and tells the verdict."""
    step, event, inputs = job.step, job.event, job.inputs
    sign_git_in(inputs["token"])
    gating = Gating(event, inputs)
    result = gating.judge()
    if inputs["store"] and not event.proposes:
        _warn_if_lost(step, inputs["store"])
        with gating.reporting_failure("(upload)"):
            print(describe_upload(upload_results([inputs["results"]], inputs["store"], gating.results)))
    labels = (gating.plan.labels if gating.plan else None) or []
    result = publish(step, event, job.api, result, inputs.comment_key, new_folder(), labels, inputs.comments_on_a_pass)
    return gating.exit_code or int(result.fails)


def repeat(job: JobContext) -> int:
    """Stands in for the gate after an unrelated label."""
    step, event = job.step, job.event
    print("This label has nothing to do with the matrix. Waiting for the run that judges this commit.", flush=True)
    conclusion, run = conclusion_to_repeat(job.api, event, int(current_job().run or 0))
    said = f"Nothing was measured again. This commit's gate ended as '{conclusion}' in {run_url(run)}"
    step.annotate("notice" if conclusion == "success" else "error", "bench-ci", said)
    step.summarise(f"{said}\n")
    return int(conclusion != "success")


def _warn_if_lost(step: Step, store: str) -> None:
    """No error, since a later step of the user's may keep the folder."""
    if fault := why_store_is_lost(store):
        step.annotate("warning", "These results may be lost", fault)


def upload(job: JobContext) -> None:
    """The upload-stats action."""
    step, inputs = job.step, job.inputs
    _warn_if_lost(step, inputs["store"])
    sign_git_in(inputs["token"])
    print(describe_upload(upload_results(inputs.paths("results"), inputs.required("store"))))


def comment(job: JobContext) -> None:
    """The comment action."""
    for line in post_for(job.api, job.event):
        print(line)

"""The steps that action.yml and the reusable workflow run. They are no public interface."""

import json
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bench_ci.cli import alerts
from bench_ci.cli.job_steps import call, job_step, new_folder, ready_to_measure
from bench_ci.util.errors import BenchError, InputError

if TYPE_CHECKING:
    from bench_ci.github.step import Step

app = typer.Typer()
app.command()(alerts.candidates)
app.command()(alerts.confirm)
app.command()(alerts.report)
app.command()(alerts.site)


@app.command()
def plan() -> None:
    """Fixes the jobs of the reusable workflow."""
    from bench_ci.cli.plan import checked_out, describe, load_history
    from bench_ci.github import planning
    from bench_ci.github.api import Api
    from bench_ci.github.environment import sign_git_in
    from bench_ci.github.inputs import WORKFLOW_KEY
    from bench_ci.github.lost_store import why_store_is_lost
    from bench_ci.github.pull_request import current_labels, earlier_labels
    from bench_ci.plan.jobs import make_plan, read_matrix
    from bench_ci.plan.labels import known_labels
    from bench_ci.util.files import write_atomically

    with job_step() as (step, event, inputs):
        path = Path(inputs.required("matrix"))
        matrix, api = read_matrix(path), Api.of_job(inputs["token"])
        if planning.is_unrelated_label(event, matrix):
            print("This label has nothing to do with the matrix, so the last verdict stands.")
            step.output("unrelated", "true")
            return
        inputs.arguments  # noqa: B018 - a fault in them is found before any machine starts
        if fault := why_store_is_lost(inputs["store"]):
            raise InputError(fault)
        labels, warnings = current_labels(api, event) if event.proposes else (None, [])
        earlier, unread = earlier_labels(api, event, inputs.comment_key, known_labels(matrix))
        warnings += unread
        if taken_off := [label for label in earlier if label not in map(str.casefold, labels or ())]:
            labels = [*(labels or ()), *taken_off]
        history = []
        try:
            sign_git_in(inputs["token"])
            history = load_history(inputs["store"] or None)
        except BenchError as error:
            warnings.append(f"No durations could be read, so shards are balanced by count: {error}")
        for warning in warnings:
            step.annotate("warning", "bench-ci", warning)
        made = make_plan(path, labels, history, checked_out())
        made.notes += [f"The label {label} was taken off, but counts until the next push." for label in taken_off]
        jobs = planning.matrix_jobs(made)
        print(describe(made))
        file = new_folder() / "plan.json"
        write_atomically(file, json.dumps(made.as_json()).encode())
        step.output("file", file)
        step.output("jobs", json.dumps(jobs))
        step.output("count", len(jobs))
        step.output("artifacts", f"bench-ci-{inputs.key(*WORKFLOW_KEY)}")
        step.output("upload", str(bool(inputs["store"]) and not event.proposes).lower())


@app.command()
def prepare() -> None:
    """All that needs the token before measuring, so that the next step can do without."""
    from bench_ci.github.base_commit import fetch_base
    from bench_ci.github.environment import sign_git_in

    with job_step() as (step, event, inputs):
        results = new_folder() / "results"
        results.mkdir()
        step.output("results", results)
        step.output("artifact", f"bench-ci-results-{uuid.uuid4().hex[:8]}")
        if event.proposes:
            sign_git_in(inputs["token"])
            step.output("base", fetch_base(event, Path.cwd()))


@app.command()
def measure(context: typer.Context) -> None:
    """Compares or runs. It fails for what measuring again could cure; a regression is the gate's to judge."""
    from bench_ci.github.environment import withhold_credentials
    from bench_ci.github.gating import leave_cause

    with job_step() as (_, event, inputs):
        withhold_credentials()
        try:
            ready_to_measure(inputs["install"])
            rows = call(context, inputs.command(event.proposes))
        except BenchError as error:
            leave_cause(inputs, str(error))
            raise
    raise typer.Exit(int(any(row["verdict"] in ("error", "missing") for row in rows)))


@app.command()
def gate() -> None:
    """Judges what was measured, uploads it if given a store, and tells the verdict."""
    from bench_ci.cli.upload import upload_and_print
    from bench_ci.github.api import Api
    from bench_ci.github.environment import sign_git_in
    from bench_ci.github.gating import Gating
    from bench_ci.github.publishing import publish

    with job_step() as (step, event, inputs):
        sign_git_in(inputs["token"])
        gating = Gating(event, inputs)
        result = gating.judge()
        if inputs["store"] and not event.proposes:
            _warn_if_lost(step, inputs["store"])
            with gating.reporting_failure("(upload)"):
                upload_and_print(gating.results, inputs["store"], [inputs["results"]])
        api, labels = Api.of_job(inputs["token"]), (gating.plan.labels if gating.plan else None) or []
        result = publish(step, event, api, result, inputs.comment_key, new_folder(), labels)
    raise typer.Exit(gating.exit_code or int(result.fails))


@app.command()
def repeat() -> None:
    """Stands in for the gate after an unrelated label."""
    from bench_ci.execute.provenance import current_job
    from bench_ci.github.api import Api
    from bench_ci.github.event import run_url
    from bench_ci.github.repeating import conclusion_to_repeat

    with job_step() as (step, event, inputs):
        print("This label has nothing to do with the matrix. Waiting for the run that judges this commit.", flush=True)
        conclusion, run = conclusion_to_repeat(Api.of_job(inputs["token"]), event, int(current_job().run or 0))
        said = f"Nothing was measured again. This commit's gate ended as '{conclusion}' in {run_url(run)}"
        step.annotate("notice" if conclusion == "success" else "error", "bench-ci", said)
        step.summarise(f"{said}\n")
    raise typer.Exit(int(conclusion != "success"))


def _warn_if_lost(step: "Step", store: str) -> None:
    """No error, since a later step of the user's may keep the folder."""
    from bench_ci.github.lost_store import why_store_is_lost

    if fault := why_store_is_lost(store):
        step.annotate("warning", "These results may be lost", fault)


@app.command()
def upload() -> None:
    """The upload-stats action."""
    from bench_ci.cli import upload as uploading
    from bench_ci.github.environment import sign_git_in

    with job_step() as (step, _, inputs):
        _warn_if_lost(step, inputs["store"])
        sign_git_in(inputs["token"])
        uploading.upload(inputs.paths("results"), inputs.required("store"))


@app.command()
def comment() -> None:
    """The comment action."""
    from bench_ci.github.api import Api
    from bench_ci.github.fork_comment import post_for

    with job_step() as (_, event, inputs):
        for line in post_for(Api.of_job(inputs["token"]), event):
            print(line)

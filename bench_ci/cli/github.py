"""The steps that action.yml and the reusable workflow run. They are no public interface."""

import json
import uuid
from pathlib import Path

import typer

from bench_ci.cli import alerts
from bench_ci.cli.job_steps import call, job_step, new_folder, ready_to_measure
from bench_ci.records.errors import BenchError

app = typer.Typer()
app.command()(alerts.suspects)
app.command()(alerts.confirm)
app.command()(alerts.report)
app.command()(alerts.site)


@app.command()
def plan() -> None:
    """Fixes the jobs of the reusable workflow."""
    from bench_ci.cli.plan import describe, load_history
    from bench_ci.github import planning
    from bench_ci.github.api import Api
    from bench_ci.github.environment import sign_git_in
    from bench_ci.github.pull_request import current_labels
    from bench_ci.plan.jobs import make_plan, read_matrix
    from bench_ci.records.files import write_atomically

    with job_step() as (step, event, inputs):
        path = Path(inputs.required("matrix"))
        if planning.is_unrelated_label(event, read_matrix(path)):
            print("This label has nothing to do with the matrix, so the last verdict stands.")
            step.output("unrelated", "true")
            return
        inputs.arguments  # noqa: B018 - a fault in them is found before any machine starts
        labels, warnings = current_labels(Api.of_job(inputs["token"]), event) if event.proposes else (None, [])
        history = []
        try:
            sign_git_in(inputs["token"])
            history = load_history(inputs["store"] or None)
        except BenchError as error:
            warnings.append(f"No durations could be read, so shards are balanced by count: {error}")
        for warning in warnings:
            step.annotate("warning", "bench-ci", warning)
        made = make_plan(path, labels, history)
        jobs = planning.matrix_jobs(made)
        print(describe(made))
        file = new_folder() / "plan.json"
        write_atomically(file, json.dumps(made.as_json()).encode())
        step.output("file", file)
        step.output("jobs", json.dumps(jobs))
        step.output("count", len(jobs))
        step.output("artifacts", f"bench-ci-{inputs.key('matrix', 'python-version', 'artifact', 'args', 'install')}")
        step.output("upload", str(bool(inputs["store"]) and not event.proposes).lower())


@app.command()
def prepare() -> None:
    """All that needs the token before measuring, so that the next step can do without."""
    from bench_ci.github.base import fetch_base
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
    from bench_ci.cli.verdicts import DEFAULT_TARGETS, load_targets
    from bench_ci.github.api import Api
    from bench_ci.github.environment import sign_git_in
    from bench_ci.github.gating import Gating
    from bench_ci.github.publishing import publish

    with job_step() as (step, event, inputs):
        sign_git_in(inputs["token"])
        gating = Gating(event, inputs, load_targets, DEFAULT_TARGETS)
        judgement = gating.judge()
        if inputs["store"] and not event.proposes:
            with gating.reporting_failure("(upload)"):
                upload_and_print(gating.results, inputs["store"], [inputs["results"]])
        key = inputs.key("matrix", "python-version", "artifact", "benchmarks", "device", "image", "job")
        judgement = publish(step, event, Api.of_job(inputs["token"]), judgement, key, new_folder())
    raise typer.Exit(gating.exit_code or int(judgement.fails))


@app.command()
def upload() -> None:
    """The upload-stats action."""
    from bench_ci.cli import upload as uploading
    from bench_ci.github.environment import sign_git_in

    with job_step() as (_, _, inputs):
        sign_git_in(inputs["token"])
        uploading.upload(inputs.paths("results"), inputs.required("store"))


@app.command()
def comment() -> None:
    """The comment action."""
    from bench_ci.github.api import Api
    from bench_ci.github.companion import post_for

    with job_step() as (_, event, inputs):
        for line in post_for(Api.of_job(inputs["token"]), event):
            print(line)

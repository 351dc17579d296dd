"""The steps of the alerts workflow. They are no public interface."""

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bench_ci.cli.job_steps import call, job_step, new_folder, ready_to_measure
from bench_ci.cli.options import as_flags
from bench_ci.util.errors import InputError, suggestion

if TYPE_CHECKING:
    from bench_ci.github.alerts.issues import Tracker
    from bench_ci.github.inputs import Inputs

DASHBOARDS = ("artifact", "pages")


def _key(inputs: "Inputs") -> str:
    """Not of the workflow's name, so that a renamed or second workflow finds the same issues."""
    from bench_ci.github.alerts.worklist import tag

    return tag(os.path.normpath(inputs.required("matrix")), inputs.required("store").rstrip("/"))


def _tracker(inputs: "Inputs") -> "Tracker":
    from bench_ci.github.alerts.issues import Tracker
    from bench_ci.github.api import Api

    return Tracker(Api.of_job(inputs["token"]), _key(inputs))


def candidates() -> None:
    """Reads the history, and fixes what is compared tonight and where."""
    from bench_ci.cli.compare import limits
    from bench_ci.execute.provenance import current_job
    from bench_ci.github.alerts.candidates import StoreHistory
    from bench_ci.github.alerts.choosing import choose_confirmations
    from bench_ci.github.environment import sign_git_in
    from bench_ci.github.planning import matrix_jobs
    from bench_ci.plan.jobs import make_plan
    from bench_ci.util.files import write_atomically

    with job_step() as (step, event, inputs):
        branch = os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")
        if event.proposes or branch != (event.get("repository", "default_branch") or branch):
            step.annotate("notice", "bench-ci", "Alerts are for the default branch, so this run has none.")
            return
        plan, tracker = make_plan(Path(inputs.required("matrix")), None, []), _tracker(inputs)
        threshold, _ = limits(inputs.arguments.valued.get("threshold"), None)
        sign_git_in(inputs["token"])
        runners = [runner.name for runner in plan.runners]
        worklist = StoreHistory(inputs["store"], branch, runners).worklist(
            threshold, current_job().run, int(time.time())
        )
        worklist.confirmations = choose_confirmations(worklist.candidates, tracker, inputs["bisect"] == "true")
        needed = {confirmation.runner for confirmation in worklist.confirmations}
        jobs = [job for job in matrix_jobs(plan) if job["runner"] in needed and job["shard"].startswith("1/")]
        standing = sum(one.stands for one in worklist.candidates)
        print(
            *worklist.notes,
            f"Candidates: {standing:,}. Commit ranges to compare: {len(worklist.confirmations)}.",
            sep="\n",
        )
        file = new_folder() / "worklist.json"
        write_atomically(file, worklist.model_dump_json().encode())
        step.output("file", file)
        step.output("jobs", json.dumps(jobs))
        step.output("count", len(jobs))
        step.output("artifacts", f"bench-ci-alerts-{_key(inputs)}")


def confirm(context: typer.Context) -> None:
    """Compares, and bisects, one runner's candidates. Its results go to an artifact and never to the store."""
    from bench_ci.execute.provenance import current_job
    from bench_ci.github.alerts.confirming import Confirming
    from bench_ci.github.alerts.worklist import Answers, Worklist, read
    from bench_ci.github.environment import withhold_credentials
    from bench_ci.util.files import write_atomically

    with job_step() as (step, _, inputs):
        withhold_credentials()
        worklist = read(Worklist, Path(inputs.required("worklist")))
        confirming = Confirming(worklist, inputs, lambda words: call(context, words))
        ready_to_measure(inputs["install"])
        attempt = current_job().attempt
        for answers in confirming.run(inputs["bisect"] == "true"):
            document = Answers(worklist_time=worklist.time, attempt=attempt, by_candidate=answers).model_dump_json()
            write_atomically(Path(inputs.required("results"), f"answers-{attempt}.json"), document.encode())
        for warning in confirming.warnings:
            step.annotate("warning", "bench-ci", warning)


def report() -> None:
    """Opens, updates and closes the issues. It fails only when that fails."""
    from bench_ci.execute.provenance import current_job
    from bench_ci.github.alerts import wording
    from bench_ci.github.alerts.reporting import Reporting, gather_answers
    from bench_ci.github.alerts.worklist import Worklist, read
    from bench_ci.github.event import run_url
    from bench_ci.github.step import SUMMARY_BYTES

    with job_step() as (step, _, inputs):
        worklist, tracker, run = read(Worklist, Path(inputs.required("worklist"))), _tracker(inputs), current_job().run
        url = run_url(int(run) if run.isdigit() else 0)
        reporting = Reporting(tracker, worklist, wording.Links(url.rpartition("/actions/")[0], url))
        answers, damaged = gather_answers(Path(inputs.required("results")), worklist.time)
        reporting.run(answers)
        warnings = [*damaged, *tracker.warnings, *reporting.warnings]
        for warning in warnings:
            step.annotate("warning", "bench-ci", warning)
        for action, issue in reporting.done:
            print(f"{action} issue {issue.number}: {issue.title}")
        print(f"Candidates without an issue: {len(reporting.waiting):,}.")
        notes = [*map(str, reporting.errors), *warnings, *worklist.notes]
        step.summarise(wording.summary(reporting.done, reporting.waiting, notes, reporting.links, SUMMARY_BYTES))
        if reporting.errors:
            raise reporting.errors[0]


def site(context: typer.Context) -> None:
    """Writes the dashboard for the steps that publish it."""
    from bench_ci.github.environment import sign_git_in
    from bench_ci.plan.jobs import make_plan

    with job_step() as (step, _, inputs):
        if (place := inputs["dashboard"]) not in DASHBOARDS:
            raise InputError(f"`dashboard`: unknown value '{place}'; {suggestion(place, DASHBOARDS)}")
        sign_git_in(inputs["token"])
        folder = new_folder() / "dashboard"
        given, of_matrix = inputs.arguments.valued, make_plan(Path(inputs.required("matrix")), None, []).targets
        flags = as_flags({"threshold": given.get("threshold"), "targets": given.get("targets") or of_matrix})
        words = ["dashboard", "--out", str(folder), *flags, "--", inputs.required("store")]
        if code := context.find_root().command.main(words, "bench-ci", standalone_mode=False):
            raise SystemExit(code)
        step.output("folder", folder)

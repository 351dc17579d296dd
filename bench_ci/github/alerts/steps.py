"""The steps of the alerts workflow."""

import json
import os
import time
from pathlib import Path

from bench_ci.commands.dashboard import dashboard
from bench_ci.commands.history import HistoryOptions
from bench_ci.execute.provenance import current_job
from bench_ci.github.alerts import wording
from bench_ci.github.alerts.candidates import StoreHistory
from bench_ci.github.alerts.choosing import choose_confirmations
from bench_ci.github.alerts.confirming import Confirming
from bench_ci.github.alerts.issues import Tracker
from bench_ci.github.alerts.reporting import Reporting, gather_answers
from bench_ci.github.alerts.worklist import Answers, Worklist, read, tag
from bench_ci.github.environment import sign_git_in
from bench_ci.github.event import run_url
from bench_ci.github.inputs import Inputs
from bench_ci.github.job import JobContext, new_folder, ready_to_measure
from bench_ci.github.planning import matrix_jobs
from bench_ci.github.step import SUMMARY_BYTES
from bench_ci.measure.request import Limits
from bench_ci.plan.jobs import make_plan
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.files import write_atomically
from bench_ci.util.progress import say

DASHBOARDS = ("artifact", "pages")


def _key(inputs: Inputs) -> str:
    """Not of the workflow's name, so that a renamed or second workflow finds the same issues."""
    return tag(os.path.normpath(inputs.required("matrix")), inputs.required("store").rstrip("/"))


def _threshold(inputs: Inputs) -> float:
    """A fault in the other limits must not keep an issue from being opened."""
    return Limits.parse(inputs.arguments.valued.get("threshold"), None, None).threshold


def _tracker(job: JobContext) -> Tracker:
    return Tracker(job.api, _key(job.inputs))


def candidates(job: JobContext) -> None:
    """Reads the history, and fixes what is compared tonight and where."""
    step, event, inputs = job.step, job.event, job.inputs
    branch = os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")
    if event.proposes or branch != (event.get("repository", "default_branch") or branch):
        step.annotate("notice", "bench-ci", "Alerts are for the default branch, so this run has none.")
        return
    plan, tracker = make_plan(Path(inputs.required("matrix")), None, []), _tracker(job)
    threshold = _threshold(inputs)
    sign_git_in(inputs["token"])
    runners = [runner.name for runner in plan.runners]
    worklist = StoreHistory(inputs["store"], branch, runners).worklist(threshold, current_job().run, int(time.time()))
    worklist.confirmations = choose_confirmations(worklist.candidates, tracker, inputs["bisect"] == "true")
    needed = {confirmation.runner for confirmation in worklist.confirmations}
    jobs = [one for one in matrix_jobs(plan) if one["runner"] in needed and one["shard"].startswith("1/")]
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


def confirm(job: JobContext) -> None:
    """Compares, and bisects, one runner's candidates. Its results go to an artifact and never to the store."""
    step, inputs = job.step, job.inputs
    worklist = read(Worklist, Path(inputs.required("worklist")))
    confirming = Confirming(worklist, inputs, job.parse_request)
    ready_to_measure(inputs["install"])
    attempt = current_job().attempt
    for answers in confirming.run(inputs["bisect"] == "true"):
        document = Answers(worklist_time=worklist.time, attempt=attempt, by_candidate=answers).model_dump_json()
        write_atomically(Path(inputs.required("results"), f"answers-{attempt}.json"), document.encode())
    for warning in confirming.warnings:
        step.annotate("warning", "bench-ci", warning)


def report(job: JobContext) -> None:
    """Opens, updates and closes the issues. It fails only when that fails."""
    step, inputs = job.step, job.inputs
    worklist, tracker, run = read(Worklist, Path(inputs.required("worklist"))), _tracker(job), current_job().run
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


def site(job: JobContext) -> None:
    """Writes the dashboard for the steps that publish it."""
    step, inputs = job.step, job.inputs
    if (place := inputs["dashboard"]) not in DASHBOARDS:
        raise InputError(f"`dashboard`: unknown value '{place}'; {suggestion(place, DASHBOARDS)}")
    sign_git_in(inputs["token"])
    folder = new_folder() / "dashboard"
    of_matrix = make_plan(Path(inputs.required("matrix")), None, []).targets
    targets = inputs.arguments.valued.get("targets") or next(iter(of_matrix), None)
    options = HistoryOptions([inputs.required("store")], threshold=_threshold(inputs))
    print(dashboard(options, folder, Path(targets) if targets else None, say))
    step.output("folder", folder)

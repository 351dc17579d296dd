"""The steps of the alerts workflow."""

import os
import time
from pathlib import Path

from bench_ci.commands.dashboard import dashboard
from bench_ci.commands.history import HistoryOptions
from bench_ci.execute.provenance import current_job
from bench_ci.github.alerts import wording
from bench_ci.github.alerts.approvals import take_approvals
from bench_ci.github.alerts.candidates import StoreHistory
from bench_ci.github.alerts.choosing import choose_confirmations
from bench_ci.github.alerts.confirming import ConfirmingJob
from bench_ci.github.alerts.issues import Tracker
from bench_ci.github.alerts.reporting import Reporting, gather_answers
from bench_ci.github.alerts.webhook import Webhook
from bench_ci.github.alerts.worklist import Answers, Worklist, read, tag
from bench_ci.github.environment import sign_git_in
from bench_ci.github.event import run_url
from bench_ci.github.inputs import Inputs
from bench_ci.github.job import JobContext, new_folder, ready_to_measure
from bench_ci.github.planning import as_output, matrix_jobs
from bench_ci.github.step import SUMMARY_BYTES
from bench_ci.model.answer import Answer
from bench_ci.model.plan import Plan
from bench_ci.plan.jobs import make_plan
from bench_ci.store.answers import read_answers, write_answers
from bench_ci.util.errors import BenchError, InputError, suggestion
from bench_ci.util.files import write_atomically
from bench_ci.util.progress import say

DASHBOARDS = ("artifact", "pages")


def _key(inputs: Inputs) -> str:
    """Not of the workflow's name, so that a renamed or second workflow finds the same issues."""
    return tag(os.path.normpath(inputs.required("matrix")), inputs.required("store").rstrip("/"))


def _branch() -> str:
    return os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")


def _history(inputs: Inputs, plan: Plan, tracker: Tracker) -> StoreHistory:
    """A fault in the other flags must not keep an issue from being opened."""
    given = inputs.arguments.valued
    options = HistoryOptions.parse(
        [inputs.required("store")], None, given.get("threshold"), given.get("compile-threshold")
    )
    return StoreHistory(options, _branch(), [runner.name for runner in plan.runners], tracker.states)


def _tracker(job: JobContext) -> Tracker:
    return Tracker(job.api, _key(job.inputs))


def candidates(job: JobContext) -> None:
    """Reads the history, and fixes what is compared tonight and where."""
    step, event, inputs = job.step, job.event, job.inputs
    if event.proposes or _branch() != (event.get("repository", "default_branch") or _branch()):
        step.annotate("notice", "bench-ci", "Alerts are for the default branch, so this run has none.")
        step.output("skipped", "true")
        return
    plan, tracker = make_plan(Path(inputs.required("matrix")), None, []), _tracker(job)
    sign_git_in(inputs["token"])
    worklist = _history(inputs, plan, tracker).worklist(current_job().run, int(time.time()))
    for warning in take_approvals(job.api, worklist.candidates):
        step.annotate("warning", "bench-ci", warning)
    worklist.confirmations = choose_confirmations(worklist.candidates, tracker, inputs["bisect"] == "true")
    needed = {confirmation.runner for confirmation in worklist.confirmations}
    jobs = [one for one in matrix_jobs(plan) if one["runner"] in needed and one["shard"].startswith("1/")]
    standing = sum(one.change.stands for one in worklist.candidates)
    print(
        *worklist.notes,
        f"Candidates: {standing:,}. Commit ranges to compare: {len(worklist.confirmations)}.",
        sep="\n",
    )
    file = new_folder() / "worklist.json"
    write_atomically(file, worklist.model_dump_json().encode())
    step.output("file", file)
    step.output("jobs", as_output(jobs))
    step.output("count", len(jobs))
    step.output("artifacts", f"alerts-{_key(inputs)}")  # without our name, which may be a secret's value


def confirm(job: JobContext) -> None:
    """Compares, and bisects, one runner's candidates. Its results go to an artifact and never to the store."""
    step, inputs = job.step, job.inputs
    worklist = read(Worklist, Path(inputs.required("worklist")))
    confirming = ConfirmingJob(worklist, inputs, job.parse_request)
    ready_to_measure(inputs["install"])
    attempt = current_job().attempt
    for answers in confirming.run(inputs["bisect"] == "true"):
        document = Answers(worklist_time=worklist.time, attempt=attempt, by_candidate=answers).model_dump_json()
        write_atomically(Path(inputs.required("results"), f"answers-{attempt}.json"), document.encode())
    for warning in confirming.confirming.refusals:
        step.annotate("warning", "bench-ci", warning)


def report(job: JobContext) -> None:
    """Opens, updates and closes the issues. It fails only when that fails."""
    step, inputs = job.step, job.inputs
    worklist, tracker, run = read(Worklist, Path(inputs.required("worklist"))), _tracker(job), current_job().run
    url = run_url(int(run) if run.isdigit() else 0)
    reporting = Reporting(tracker, worklist, wording.Links(url.rpartition("/actions/")[0], url))
    answers, damaged = gather_answers(Path(inputs.required("results")), worklist.time)
    reporting.run(answers)
    if inputs["webhook"]:
        reporting.tell(Webhook(inputs["webhook"]))
    warnings = [*damaged, *tracker.warnings, *reporting.warnings, *_store_answers(inputs, worklist)]
    for warning in warnings:
        step.annotate("warning", "bench-ci", warning)
    for action, issue in reporting.done:
        print(f"{action} issue {issue.number}: {issue.title}")
    print(f"Candidates without an issue: {len(reporting.waiting):,}.")
    notes = [*map(str, reporting.errors), *warnings, *worklist.notes]
    step.summarise(wording.summary(reporting.done, reporting.waiting, notes, reporting.links, SUMMARY_BYTES))
    if reporting.errors:
        raise reporting.errors[0]


def _store_answers(inputs: Inputs, worklist: Worklist) -> list[str]:
    """So that `history` and `dashboard` know them anywhere. Gives warnings, since the issues remember them too."""
    answers = [one.change.answered(one.change.answer) for one in worklist.candidates if one.change.answer != Answer()]
    lack = "`bench-ci history` will not know what was confirmed, cleared or accepted here"
    if answers and inputs["read-only"] == "true":
        return [f"{lack}; give this workflow the nightly's `aws-write-role` or `google-write-account`."]
    try:
        if answers:
            sign_git_in(inputs["token"])
            stored = {one.model_dump_json() for one in read_answers(inputs["store"])[0]}
            write_answers(inputs["store"], [one for one in answers if one.model_dump_json() not in stored])
    except BenchError as error:
        return [f"{lack}, until this workflow may write to the store: {error}"]
    return []


def site(job: JobContext) -> None:
    """Writes the dashboard for the steps that publish it."""
    step, inputs = job.step, job.inputs
    if (place := inputs["dashboard"]) not in DASHBOARDS:
        raise InputError(f"`dashboard`: unknown value '{place}'; {suggestion(place, DASHBOARDS)}")
    sign_git_in(inputs["token"])
    folder = new_folder() / "dashboard"
    plan = make_plan(Path(inputs.required("matrix")), None, [])
    targets = inputs.arguments.valued.get("targets") or next(iter(plan.targets), None)
    options = _history(inputs, plan, _tracker(job)).options
    print(dashboard(options, folder, Path(targets) if targets else None, say))
    step.output("folder", folder)

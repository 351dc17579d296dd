"""A gate result meets its pull request: the accepting label is applied, and the comment is brought up to date."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from bench_ci.execute.provenance import current_job
from bench_ci.github import accept_label
from bench_ci.github.api import Api, ApiError
from bench_ci.github.comment import COMMENT_BYTES, Comment, Memory, label_hash
from bench_ci.github.event import Event, run_url
from bench_ci.model.gate_result import GateResult
from bench_ci.report.markdown import render

_MOST_LABELS = 200


@dataclass
class WorkflowRun:
    id: int
    attempt: int
    head: str
    """The pull request's own commit."""

    @property
    def artifacts(self) -> str:
        """An artifact's own address is known only after the gate, and to a fork's comment only by the fork's word."""
        return f"{run_url(self.id)}#artifacts"

    @property
    def footer(self) -> str:
        commit = f"Commit {self.head[:12]}, " if self.head else ""
        return f"{commit}[run {self.id}]({run_url(self.id)})" + f", attempt {self.attempt}" * (self.attempt > 1) + "."


def current_labels(api: Api, event: Event) -> tuple[list[str], list[str]]:
    """The labels, and warnings. A re-run gets the old event, and a merge queue's has no labels at all."""
    if event.number is None:
        return event.labels, []
    try:
        now = [label["name"] for label in api.get(f"pulls/{event.number}").get("labels", [])]
    except ApiError as error:
        if event.in_queue:
            raise ApiError(f"{error}; in a merge queue the job needs `pull-requests: read`", error.status) from error
        return event.labels, [f"The labels are those of the event, and may be out of date: {error}"]
    return (now if current_job().attempt > 1 else list(dict.fromkeys([*event.labels, *now]))), []


def earlier_labels(api: Api, event: Event, key: str, known: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those that this commit has been measured with, and warnings. Taking one off must not hide what it found."""
    if event.number is None or event.in_queue:
        return [], []
    try:
        remembered = Comment(api, event.number, key).memory.labels_of(event.head)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return [], [f"The comment cannot be read, so labels that were taken off this commit choose no job: {error}"]
    return [label for label in known if label_hash(label) in remembered], []


class PullRequest:
    def __init__(self, api: Api, number: int, key: str) -> None:
        self.api, self.number = api, number
        self.comment = Comment(api, number, key)
        try:
            self.approval, self.notes = accept_label.find_approval(api, number)
        except ApiError as error:
            self.approval, self.notes = None, [f"The labels' history cannot be read, so nothing is accepted: {error}"]

    def accept(self, result: GateResult) -> GateResult:
        report = replace(result.report, notes=[*result.report.notes, *self.notes])
        return accept_label.accept(
            result.model_copy(update={"report": report}), self.comment.memory.seen, self.approval
        )

    def tell(
        self, result: GateResult, run: WorkflowRun, remark: str = "", labels: Iterable[str] = (), always: bool = True
    ) -> str:
        """Takes what `accept` gave, and says what became of it."""
        # A comment that is there is always brought up to date, or it would go on saying `fail`.
        if self.comment.id is None and (result.verdict == "skipped" or not (always or result.fails)):
            return "There is nothing to comment on."
        # Of several runs on one commit the last to end has the word, since it has outlived the others.
        if self._has_moved_on(run.head):
            return "The pull request has moved on, so this run leaves the comment alone."
        seen = accept_label.seen_findings(result, self.comment.memory.seen, self.approval, self.api.now)
        hashes = dict.fromkeys([*self.comment.memory.labels_of(run.head), *map(label_hash, labels)])
        first = self.comment.first_line(Memory(seen=seen, head=run.head, labels=list(hashes)[:_MOST_LABELS]))
        room = COMMENT_BYTES - len(first.encode())
        self.comment.write(first + render(result, room, f"{run.footer} {remark}", run.artifacts))
        return f"Commented on pull request {self.number}."

    def _has_moved_on(self, head: str) -> bool:
        try:
            return bool(head) and self.api.get(f"pulls/{self.number}")["head"]["sha"] != head
        except ApiError:
            return False  # The comment names its commit, so a late one is better than none.

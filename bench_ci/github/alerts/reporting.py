"""Brings the issues into line with tonight's worklist and answers."""

from collections.abc import Iterator
from pathlib import Path

from bench_ci.commands.confirming import urgency
from bench_ci.github.alerts import wording
from bench_ci.github.alerts.issues import Issue, Memory, Tracker
from bench_ci.github.alerts.webhook import Undelivered, Webhook, message
from bench_ci.github.alerts.worklist import DAY, AlertState, Answers, Candidate, Worklist, read
from bench_ci.github.api import ApiError
from bench_ci.github.comment import COMMENT_BYTES
from bench_ci.model.alert import is_alarming
from bench_ci.model.answer import Answer
from bench_ci.util.errors import InputError, ServiceError

MOST_NEW_ISSUES = 10
"""In one night. The others follow on the next."""
_SAME_EVENT = 3 * DAY
_FLAKY = 7 * DAY
_KEPT = 90 * DAY
_STATES_WITH_FIGURES = 100


def gather_answers(folder: Path, worklist_time: int) -> tuple[dict[int, Answer], list[str]]:
    """The newest attempt's answer counts. With a message for each file that is damaged."""
    found, damaged = [], []
    for file in sorted(folder.rglob("answers-*.json")):
        try:
            found.append(read(Answers, file))
        except InputError as error:
            damaged.append(str(error))
    in_order = sorted((one for one in found if one.worklist_time == worklist_time), key=lambda answers: answers.attempt)
    return {number: answer for answers in in_order for number, answer in answers.by_candidate.items()}, damaged


class Reporting:
    def __init__(self, tracker: Tracker, worklist: Worklist, links: wording.Links) -> None:
        self.tracker, self.worklist, self.links = tracker, worklist, links
        self.done: list[tuple[str, Issue]] = []
        self.warnings: list[str] = []
        self.errors: list[ServiceError] = []
        self._news: dict[int, str] = {}
        """By issue."""
        self._answered: set[int] = set()
        self._unwanted: list[Candidate] = []
        """Real ones whose alert a person has closed."""

    def run(self, answers: dict[int, Answer]) -> None:
        """One refused request does not keep the other issues from being written."""
        tracker = self.tracker
        if any(issue.memory.time > self.worklist.time for issue in (*tracker.issues, tracker.state_issue)):
            self.warnings.append("A later run has reported already, so the issues are left as they are.")
            return
        self._take(answers)
        self._place()
        new = [issue for issue in tracker.issues if not issue.number]
        if put_off := new[MOST_NEW_ISSUES:]:
            self.warnings.append(f"{len(put_off)} more alerts get their issues in the next runs.")
        for issue in [*(issue for issue in tracker.issues if issue.number), *new[:MOST_NEW_ISSUES]]:
            try:
                self._write_alert(issue)
            except ApiError as error:
                self.errors.append(error)
        # So that their comparisons are not run again.
        tracker.state_issue.members += [one for issue in new if not issue.number for one in issue.members]
        try:
            self._write_state_issue()
        except ApiError as error:
            self.errors.append(error)

    def tell(self, webhook: Webhook) -> None:
        """Of what `run` has changed, and of what did not arrive on an earlier night. An issue's change is made once."""
        for issue in self.tracker.issues:
            if event := self._news.get(issue.number, issue.memory.untold):
                try:
                    self._tell(webhook, issue, event)
                except ServiceError as error:
                    self.errors.append(error)

    def _tell(self, webhook: Webhook, issue: Issue, event: str) -> None:
        self.tracker.mark_untold(issue, "")
        try:
            webhook.send(message(event, issue.memory.title, f"{self.links.repository}/issues/{issue.number}"))
        except Undelivered:
            self.tracker.mark_untold(issue, event)
            raise

    def _take(self, answers: dict[int, Answer]) -> None:
        candidates = self.worklist.candidates
        # Counted from the worklist, so that running this job again counts no try twice.
        tries = [one.state.tries for one in candidates]
        self.tracker.recall(candidates)
        lost = set()
        for confirmation in self.worklist.confirmations:
            answered = [number for number in confirmation.candidates if number in answers]
            for number in answered:
                candidates[number].take(candidates[number].change.answer.followed_by(answers[number]))
                candidates[number].state.tries = tries[number] + 1
                self._answered.add(id(candidates[number]))
            if not answered:
                lost.add(confirmation.runner or "the matrix")
        self.warnings += [f"Comparisons on {name} left no answer; the next run tries again." for name in sorted(lost)]

    def _place(self) -> None:
        """Moves the real ones from the state issue to the issue of their alert."""
        state_issue, issues = self.tracker.state_issue, self.tracker.issues
        for candidate in sorted(filter(lambda one: one.is_real, state_issue.members), key=_silence_first):
            homes = [issue for issue in issues if _belongs(candidate, issue)]
            if not homes:
                homes = [Issue(Memory(kind="silence" if candidate.silence else "alert"))]
                issues += homes
            home = max(homes, key=lambda issue: issue.is_open)
            (self._unwanted if home.dismissed else home.members).append(candidate)
        state_issue.members = [one for one in state_issue.members if not one.is_real]

    def _write_alert(self, issue: Issue) -> None:
        members = sorted(issue.members, key=_urgency)
        # A change that the history has lost is not known to have recovered. A runner that is not silent has.
        unseen = issue.unseen if issue.memory.kind == "alert" else []
        over = not unseen and not any(one.change.stands for one in members)
        stays_closed = not issue.is_open and not any(one.is_real for one in members)
        if issue.dismissed or (stays_closed and self._answered.isdisjoint(map(id, members))):
            return
        if unseen:
            self.warnings.append(f"The history no longer shows {len(unseen)} of the changes in issue {issue.number}.")
        if unseen and not members:
            return
        fields = {}
        if not issue.is_open and not stays_closed:
            fields = {"state": "open", "state_reason": "reopened"}
        elif over and not issue.memory.closed:
            recovered = not members or any(one.change.status == "recovered" for one in members)
            fields = {"state": "closed", "state_reason": "completed" if recovered else "not_planned"}
        silence = issue.memory.kind == "silence"
        title = issue.memory.title if over else wording.title(members)
        memory = self._memory(issue, [*_states(members), *unseen], title, closed=over or stays_closed)
        line = self.tracker.first_line(memory)
        room = COMMENT_BYTES - len(line)
        text = (
            wording.silence(members, self.links) if silence else wording.alert(members, len(unseen), self.links, room)
        )
        action = {"open": "reopened", "closed": "closed"}.get(fields.get("state", ""), "updated")
        if not issue.number:
            self.tracker.create(issue, title, line + text)
            action = "opened"
        elif fields or issue.body != line + text:
            # A title that a person chose stays.
            fields |= {"title": title} if issue.title == issue.memory.title != title else {}
            self.tracker.change(issue, body=line + text, **fields)
            issue.title = fields.get("title", issue.title)
        issue.memory, issue.body = memory, line + text
        self.done.append((action, issue))
        if action != "updated" and fields.get("state_reason") != "not_planned":
            self._news[issue.number] = "Recovered" if action == "closed" else "New alert"

    @property
    def waiting(self) -> list[Candidate]:
        """The suspected and the cleared changes, and the open ones that have no issue."""
        members = (one for one in self.tracker.state_issue.members if is_alarming(one.change) and not one.covered)
        return sorted((one for one in members if one.change.stands or one.change.status == "cleared"), key=_urgency)

    def _write_state_issue(self) -> None:
        state_issue, since = self.tracker.state_issue, self.worklist.time - _KEPT
        # A change that seems to have faded may come back, and is not compared again then.
        over = [one for one in state_issue.members if one.change.status in ("recovered", "ended")]
        others = [one for one in (*(one.state for one in over), *state_issue.unseen) if one.raised > since]
        accepted = [one for one in state_issue.members if one.change.status == "accepted"]
        states = [*_states([*accepted, *self.waiting, *self._unwanted]), *others]
        states = [state for state in states if state.tries or state.answer.accepted]
        if not states and not state_issue.number:
            return
        line = self.tracker.first_line(self._memory(state_issue, states, wording.STATE_ISSUE_TITLE, closed=True))
        body = line + wording.state_issue(self.waiting, self.links, COMMENT_BYTES - len(line))
        if not state_issue.number:
            self.tracker.create(state_issue, wording.STATE_ISSUE_TITLE, body)
        if state_issue.is_open or state_issue.body != body:
            self.tracker.change(state_issue, body=body, state="closed", state_reason="not_planned")

    def _memory(self, issue: Issue, states: list[AlertState], title: str, closed: bool) -> Memory:
        fields = {"states": states, "time": self.worklist.time, "title": title, "closed": closed}
        return issue.memory.model_copy(update=fields)


def _urgency(candidate: Candidate) -> tuple[bool, bool, int, bool, float]:
    return urgency(candidate.change)


def _silence_first(candidate: Candidate) -> tuple[object, ...]:
    return not candidate.silence, *_urgency(candidate)


def _belongs(candidate: Candidate, issue: Issue) -> bool:
    if candidate.silence or issue.memory.kind == "silence":
        return candidate.silence and issue.memory.kind == "silence" and issue.is_open
    for other in issue.members:
        apart = abs(other.state.began - candidate.state.began)
        # A quiet repository has one commit for weeks, in which different things happen.
        if other.change.commit == candidate.change.commit and apart <= _SAME_EVENT and not _recurs(candidate, other):
            return True
        # A case that fails every other night has one issue.
        if candidate.change.kind == "failure" and _recurs(candidate, other) and apart <= _FLAKY and not issue.dismissed:
            return True
    return False


def _recurs(candidate: Candidate, other: Candidate) -> bool:
    return candidate.state.series == other.state.series


def _states(candidates: list[Candidate]) -> Iterator[AlertState]:
    """Figures take the most room, and only the first rows are shown."""
    for place, one in enumerate(candidates):
        bare = one.state.model_copy(update={"answer": one.state.answer.model_copy(update={"interval": None})})
        yield one.state if place < _STATES_WITH_FIGURES or one.state.answer.accepted else bare

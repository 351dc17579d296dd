"""Our issues, and what each remembers in a hidden line. They are the workflow's only state."""

import base64
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from bench_ci.github.alerts.worklist import AlertState, Candidate
from bench_ci.github.api import Api, ApiError, Unanswered
from bench_ci.model.answer import Answer

AUTHOR = "github-actions[bot]"
LABEL = "bench-ci"
MEMORY_BYTES = 45_000
_LISTING_DELAY_SECONDS = 10

Kind = Literal["alert", "silence", "ledger"]
"""The last is the state issue: a closed one for the candidates that have no issue of their own."""


class Memory(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    kind: Kind
    states: list[AlertState] = Field(default=[], alias="memos")
    time: int = 0
    """Of the worklist that it was written from."""
    title: str = ""
    closed: bool = False
    """Whether we closed it. Where the issue's state differs, a person has decided, and that stands."""
    untold: str = ""
    """What the webhook has yet to hear of it."""

    def packed(self) -> str:
        """States that do not fit are forgotten, the last ones first. That costs only another comparison."""
        states = self.states
        while True:
            document = self.model_copy(update={"states": states}).model_dump_json(exclude_defaults=True, by_alias=True)
            text = base64.b64encode(zlib.compress(document.encode(), 9)).decode()
            if len(text) <= MEMORY_BYTES:
                return text
            states = states[: len(states) * MEMORY_BYTES // len(text) * 19 // 20]


@dataclass
class Issue:
    memory: Memory
    number: int = 0
    """0 until it is opened."""
    is_open: bool = True
    title: str = ""
    body: str = ""
    members: list[Candidate] = field(default_factory=list)
    unseen: list[AlertState] = field(default_factory=list)
    """What it remembers and tonight's history does not show."""

    @property
    def dismissed(self) -> bool:
        return not self.is_open and not self.memory.closed


class Tracker:
    def __init__(self, api: Api, key: str) -> None:
        self.api, self.marker = api, f"<!-- bench-ci alerts {key} "
        self.warnings: list[str] = []
        self.issues = [issue for one in self._list() if (issue := self._read(one))]
        self.state_issue = next(
            (one for one in self.issues if one.memory.kind == "ledger"), Issue(Memory(kind="ledger"))
        )
        self.issues = [one for one in self.issues if one.memory.kind != "ledger"]

    def _list(self) -> list[dict[str, Any]]:
        """By author, since anyone can copy the marker or take a label off."""
        with_others = self.api.items("issues", creator=AUTHOR, state="all", direction="asc")
        return [one for one in with_others if "pull_request" not in one and one["user"]["login"] == AUTHOR]

    def _read(self, found: dict[str, Any]) -> Issue | None:
        body = found.get("body") or ""
        if not (line := re.search(rf"(?m)^{re.escape(self.marker)}(\S*)", body)):
            return None
        try:
            memory = Memory.model_validate_json(zlib.decompressobj().decompress(base64.b64decode(line[1]), 2**25))
        except (ValueError, zlib.error):
            if found["state"] == "open":
                self.warnings.append(f"The hidden line of issue {found['number']} is damaged; close it by hand.")
            return None
        return Issue(memory, found["number"], found["state"] == "open", found["title"], body)

    @property
    def states(self) -> list[AlertState]:
        return [state for issue in (*self.issues, self.state_issue) for state in issue.memory.states]

    def recall(self, candidates: list[Candidate]) -> None:
        """Gives each candidate what is remembered of it, and each issue its members."""
        remembered: dict[str, list[tuple[AlertState, Issue]]] = defaultdict(list)
        for issue in (*self.issues, self.state_issue):
            for state in issue.memory.states:
                remembered[state.series].append((state, issue))
        for same_range in (True, False):
            left = []
            for candidate in candidates:
                new, known = candidate.state, remembered[candidate.state.series]
                fitting = [one for one in known if one[0].overlaps(new) and (one[0].span == new.span) == same_range]
                if not fitting:
                    left.append(candidate)
                    continue
                state, issue = fitting[0]
                known[:] = [one for one in known if one not in fitting]
                issue.members.append(candidate)
                # Clearing one range says nothing of another.
                if same_range or state.answer.outcome == "confirmed":
                    new.tries = state.tries
                    # An answer that names its commits has come through the history already.
                    if not state.commits and not new.answer.outcome and state.answer != Answer():
                        candidate.take(new.answer.followed_by(state.answer))
            candidates = left
        self.state_issue.members += candidates
        for state, issue in (one for known in remembered.values() for one in known):
            issue.unseen.append(state)

    def first_line(self, memory: Memory) -> str:
        return f"{self.marker}{memory.packed()} -->\n"

    def create(self, issue: Issue, title: str, body: str) -> None:
        try:
            made = self.api.post("issues", title=title, body=body, labels=[LABEL])
        except Unanswered:
            # It may yet take effect, so it is not sent again. The next run finds the issue, or opens it.
            self.api.sleep(_LISTING_DELAY_SECONDS)
            line = body.partition("\n")[0]
            if not (made := next((one for one in self._list() if (one.get("body") or "").startswith(line)), None)):
                raise
        except ApiError as error:
            cure = {403: "the caller must grant `issues: write`", 410: "switch the repository's issues on"}
            if error.status not in cure:
                raise
            raise ApiError(f"{error}; {cure[error.status]}", error.status) from error
        issue.number, issue.title, issue.body = made["number"], title, body

    def mark_untold(self, issue: Issue, event: str) -> None:
        if issue.memory.untold != event:
            issue.memory.untold = event
            line = re.compile(rf"(?m)^{re.escape(self.marker)}.*\n?")
            issue.body = self.first_line(issue.memory) + line.sub("", issue.body, count=1)
            self.change(issue, body=issue.body)

    def change(self, issue: Issue, **fields: str) -> None:
        """In one request, so that an issue's state and its memory never disagree."""
        self.api.patch(f"issues/{issue.number}", **fields)

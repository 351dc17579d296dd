"""What the jobs of the alerts workflow hand to each other, and what is remembered from night to night."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from bench_ci.history.answered import settle
from bench_ci.model.alert import Change, is_alarming
from bench_ci.model.answer import Answer
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError
from bench_ci.util.files import read_bytes

DAY = 24 * 3600
_MAX_BYTES = 256 * 2**20

Model = TypeVar("Model", bound=BaseModel)


def tag(*parts: str) -> str:
    """Short, since an issue has little room to remember in."""
    return digest(*parts, length=10)


class Answers(BaseModel):
    worklist_time: int
    """Candidates go by their place in one worklist, and a re-run of the whole workflow makes another."""
    attempt: int
    by_candidate: dict[int, Answer] = {}


class AlertState(BaseModel):
    """What is remembered of a change. It is known again by its series and its nights, as its commit may move."""

    series: str
    began: int
    raised: int
    span: str = ""
    """A hash of the commit range that `answer` is about."""
    commits: tuple[str, str] | None = None
    """That range, once there is an answer."""
    tries: int = 0
    answer: Answer = Answer()

    def overlaps(self, other: "AlertState") -> bool:
        return self.series == other.series and self.began <= other.raised and other.began <= self.raised


class Candidate(BaseModel):
    change: Change
    state: AlertState
    runner: str = ""
    device: str = ""
    last_good: int = 0
    """When its good commit was last measured."""
    covered: bool = False
    """It is absent only since its runner fell silent, which has an issue of its own."""
    obstacle: str = ""
    """Why its commits cannot be compared tonight."""
    silence: bool = False
    """No change of a series, but a runner without results."""

    @property
    def is_real(self) -> bool:
        return self.change.status == "open" and is_alarming(self.change) and not self.covered

    def take(self, answer: Answer) -> None:
        settle(self.change, answer)
        self.state.answer = answer
        self.state.commits = (self.change.good, self.change.bad) if answer != Answer() else None


class Confirmation(BaseModel):
    """One commit range on one runner. Candidates go by their place in the worklist."""

    runner: str
    good: str
    bad: str
    candidates: list[int]


class Worklist(BaseModel):
    time: int
    candidates: list[Candidate]
    confirmations: list[Confirmation] = []
    notes: list[str] = []


def read(model: type[Model], path: Path) -> Model:
    try:
        return model.model_validate_json(read_bytes(path, _MAX_BYTES))
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}") from error

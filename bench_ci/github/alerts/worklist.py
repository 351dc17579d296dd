"""What the jobs of the alerts workflow hand to each other, and what is remembered from night to night."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bench_ci.model.alert import Change, is_alarming
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError
from bench_ci.util.files import read_bytes

DAY = 24 * 3600
LONGEST_REASON = 300
_MAX_BYTES = 256 * 2**20

Model = TypeVar("Model", bound=BaseModel)


def tag(*parts: str) -> str:
    """Short, since an issue has little room to remember in."""
    return digest(*parts, length=10)


class Answer(BaseModel):
    """What a paired comparison said. It comes from a job that runs benchmark code, so it is only data."""

    model_config = ConfigDict(allow_inf_nan=False)

    outcome: Literal["", "confirmed", "cleared", "blind", "inconclusive"] = ""
    """Blind: the two commits are alike, but the cause may lie where comparing them cannot see it."""
    reason: str = Field(default="", max_length=LONGEST_REASON)
    interval: tuple[float, float, float] | None = None
    """The change, and its lower and upper bound."""
    culprit: str = Field(default="", pattern=r"^([0-9a-f]{40,64})?$")
    bisection: str = Field(default="", max_length=LONGEST_REASON)
    """Why a bisection that ran named no culprit."""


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
    tries: int = 0
    answer: Answer = Answer()

    def overlaps(self, other: "AlertState") -> bool:
        return self.series == other.series and self.began <= other.raised and other.began <= self.raised


class Candidate(BaseModel):
    change: Change
    state: AlertState
    runner: str = ""
    device: str = ""
    sure: bool = False
    """Whether it stands when the whole suite is held to one false alert a month."""
    obstacle: str = ""
    """Why its commits cannot be compared tonight."""
    silence: bool = False
    """No change of a series, but a runner without results."""

    @property
    def stands(self) -> bool:
        return self.change.status == "open" and self.state.answer.outcome != "cleared"

    @property
    def is_real(self) -> bool:
        confirmed = self.state.answer.outcome == "confirmed"
        return self.stands and (confirmed or (self.sure and is_alarming(self.change)))


class Confirmation(BaseModel):
    """One commit range on one runner. Candidates go by their place in the worklist."""

    runner: str
    good: str
    bad: str
    candidates: list[int]
    lesser: list[int] = []
    """Smaller changes in the same range, which are not compared tonight."""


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

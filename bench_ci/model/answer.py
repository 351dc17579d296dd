"""What has been found out about a change in a history, by comparing its commits or from its pull request."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

LONGEST_REASON = 300


class Answer(BaseModel):
    """It may come from a job that runs benchmark code, so it is only data."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    outcome: Literal["", "confirmed", "cleared", "blind", "inconclusive"] = ""
    """Of a paired comparison. Cleared is measured and not reproduced. Blind: the two commits are alike, but the
    cause may lie where comparing them cannot see it."""
    reason: str = Field(default="", max_length=LONGEST_REASON)
    interval: tuple[float, float, float] | None = None
    """The change, and its lower and upper bound."""
    time: int = 0
    """Points up to this time, in seconds since 1970, had been measured by then."""
    culprit: str = Field(default="", pattern=r"^([0-9a-f]{40,64})?$")
    bisection: str = Field(default="", max_length=LONGEST_REASON)
    """Why a bisection that ran named no culprit."""
    accepted: str = Field(default="", max_length=LONGEST_REASON)
    """Who accepted the change before it was merged, and where."""
    up_to: float | None = None
    """The most that they accepted: a count's value or its fall, or else one plus the relative change."""

    def followed_by(self, later: "Answer") -> "Answer":
        """A comparison knows nothing of who accepted what."""
        return later.model_copy(update={"accepted": self.accepted, "up_to": self.up_to})


class RangeAnswer(BaseModel):
    """An answer with the series and the commit range that it is about."""

    device: str
    """The name of the timeline."""
    case: str
    metric: str
    good: str
    bad: str
    answer: Answer

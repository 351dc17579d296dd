"""What the user asked to measure."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from bench_ci.model.base import Scalar
from bench_ci.model.plan import Plan
from bench_ci.model.results import Results
from bench_ci.util.secrets import redact

Say = Callable[[str], None]
"""Shows one line of progress."""

NO_IMAGE = "none"
"""As the name of an image: this machine itself."""
DEFAULT_PYTHON = "BENCH_CI_JOB_PYTHON"
"""The variable in which the action names the job's interpreter. As a flag it would end up in every rerun command."""


@dataclass
class Request:
    what: list[str]
    python: str | None
    """None is the image's own interpreter, or without an image ours."""
    device: str | None = None
    runner: str | None = None
    keywords: list[str] = field(default_factory=list)
    case_ids: list[str] = field(default_factory=list)
    axes: dict[str, list[Scalar]] = field(default_factory=dict)
    params: dict[str, list[Scalar]] = field(default_factory=dict)
    pytest_args: list[str] = field(default_factory=list)
    shard: tuple[int, int] = (1, 1)
    plan: Plan | None = None
    history: list[Results] = field(default_factory=list)
    """Earlier results, whose durations balance the shards when there is no plan."""
    review: bool = False
    """Whether a comparison records where head asks less of itself than base did."""
    timeout: float | None = None
    pin: bool = False
    accuracy: bool = True
    setup: str | None = None
    image: str | None = None
    command: list[str] = field(default_factory=list)
    """The same call, without the flags that choose cases or say where results go."""

    @property
    def labels(self) -> list[str] | None:
        return self.plan.labels if self.plan else None

    def chooses(self, case_id: str) -> bool:
        named = not self.case_ids or case_id in self.case_ids
        return named and any(word.lower() in case_id.lower() for word in self.keywords or [""])

    def rerun(self, case_id: str) -> str:
        return shlex.join([*map(redact, self.command), "--case", case_id])

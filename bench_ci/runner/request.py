"""What the user asked to measure."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from bench_ci.records.base import Scalar

Say = Callable[[str], None]
"""Shows one line of progress."""

NO_IMAGE = "none"
"""As the name of an image: this machine itself."""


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
    shard: tuple[int, int] = (1, 1)
    timeout: float | None = None
    pin: bool = False
    accuracy: bool = True
    setup: str | None = None
    image: str | None = None
    command: list[str] = field(default_factory=list)
    """The same call, without the flags that choose cases or say where results go."""

    def rerun(self, case_id: str) -> str:
        return shlex.join([*self.command, "--case", case_id])

"""What the user asked to measure."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from bench_ci.model.base import spell
from bench_ci.model.case_hash import case_hash, hashes_in
from bench_ci.model.command import Command
from bench_ci.model.metrics import COMPILE_THRESHOLD, THRESHOLD
from bench_ci.model.units import parse_duration, parse_percent
from bench_ci.protocol import Scalar
from bench_ci.util.secrets import redact


@dataclass
class Limits:
    """Of a comparison."""

    threshold: float = THRESHOLD
    compile_threshold: float = COMPILE_THRESHOLD
    budget: float = 600.0

    @classmethod
    def parse(cls, threshold: str | None, compile_threshold: str | None, budget: str | None) -> "Limits":
        return cls(
            parse_percent(threshold) if threshold else cls.threshold,
            parse_percent(compile_threshold) if compile_threshold else cls.compile_threshold,
            cls.budget if budget is None else parse_duration(budget),
        )

    @property
    def flags(self) -> dict[str, str]:
        """Those that a rerun needs."""
        given = {name: getattr(self, name) for name in ("threshold", "compile_threshold")}
        return {name: f"{100 * value:g}%" for name, value in given.items() if value != getattr(Limits, name)}


@dataclass
class Request:
    what: list[str]
    python: str | None = None
    """None is the image's own interpreter, or without an image ours."""
    device: str | None = None
    runner: str | None = None
    keywords: list[str] = field(default_factory=list)
    case_ids: list[str] = field(default_factory=list)
    axes: dict[str, list[Scalar]] = field(default_factory=dict)
    params: dict[str, list[Scalar]] = field(default_factory=dict)
    pytest_args: list[str] = field(default_factory=list)
    shard: tuple[int, int] = (1, 1)
    plan: Path | None = None
    history: str | None = None
    """Earlier results, whose durations balance the shards when there is no plan."""
    review: bool = False
    """Whether a comparison records where head asks less of itself than base did."""
    timeout: float | None = None
    pin: bool = False
    accuracy: bool = True
    setup: str | None = None
    image: str | None = None
    pass_env: list[str] = field(default_factory=list)

    def chooses(self, case_id: str) -> bool:
        named = not self.case_ids or case_id in self.case_ids or self._has_hash_of(case_id)
        return named and any(word.lower() in case_id.lower() for word in self.keywords or [""])

    def _has_hash_of(self, case_id: str) -> bool:
        hashed = case_hash(case_id)
        return any(hashed in hashes_in(argument) for argument in self.case_ids if argument.startswith("@"))

    def as_command(self, name: str) -> Command:
        """Without the flags that choose cases or shards. It may hold secrets."""
        axes = {axis: values[0] is True or ",".join(map(spell, values)) for axis, values in self.axes.items()}
        params = [f"{param}={value}" for param, values in self.params.items() for value in values]
        command = Command(name, tuple(self.what)).plus(device=self.device, **axes, param=params)
        command = command.plus(
            pytest_args=shlex.join(map(redact, self.pytest_args)), pin=self.pin, no_accuracy=not self.accuracy
        )
        command = command.plus(timeout=self.timeout and f"{spell(self.timeout)}s", python=self.python)
        return command.plus(image=self.image, setup=self.setup, pass_env=self.pass_env, runner=self.runner)

"""A plan: which runners measure a matrix, in how many shards, and by which durations they split it."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from bench_ci.model.base import Record, as_json_text
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.files import decode, read_bytes

MAX_JOBS = 256
"""GitHub's limit for one matrix."""
_MAX_BYTES = 64 * 2**20


class PlannedRunner(Record):
    name: str
    runs_on: list[str] = []
    device: str = "cpu"
    arch: str = ""
    image: str = ""
    shards: int = Field(ge=1, le=MAX_JOBS)
    estimated: bool = False
    """The count comes from `shard_time`, and may exceed the cases that there turn out to be."""
    durations: dict[str, Annotated[float, Field(ge=0)]] = {}
    """Seconds, by case id."""

    def shard_name(self, index: int) -> str:
        return f"{self.name} shard {index}/{self.shards}".lstrip()


class Plan(Record):
    format: Literal["bench-ci-plan"]
    version: Literal[1] = 1
    matrix: str
    commit: str = ""
    """What was checked out when it was made."""
    targets: list[str] = []
    labels: list[str] | None = None
    """A pull request's. None chooses the whole matrix."""
    runners: list[PlannedRunner] = []
    notes: list[str] = []

    @property
    def id(self) -> str:
        decided = as_json_text(self, include={"matrix", "commit", "labels", "runners"})
        return digest(decided)

    @property
    def jobs(self) -> list[tuple[PlannedRunner, int]]:
        return [(runner, index) for runner in self.runners for index in range(1, runner.shards + 1)]

    def runner(self, name: str) -> PlannedRunner:
        by_name = {runner.name: runner for runner in self.runners}
        if name not in by_name:
            hint = suggestion(name, by_name) if by_name else "it has no jobs"
            raise InputError(f"the plan has no runner called '{name}'; {hint}")
        return by_name[name]

    def as_json(self) -> dict[str, Any]:
        rows = [
            {"runner": runner.name, "shard": f"{index}/{runner.shards}", "runs_on": runner.runs_on}
            for runner, index in self.jobs
        ]
        return {"version": 1, "verdict": "pass", "rows": rows} | self.model_dump()


def read_plan(path: Path) -> Plan:
    try:
        return Plan.model_validate(json.loads(decode(read_bytes(path, _MAX_BYTES), str(path))))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    except (ValueError, RecursionError):
        cause = "it is not JSON"
    raise InputError(f"{path} is not a plan ({cause}); `bench-ci plan MATRIX --json` prints one")

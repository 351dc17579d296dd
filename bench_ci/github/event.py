"""What started this run."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from bench_ci.util.errors import InputError
from bench_ci.util.files import read_bytes

_MAX_BYTES = 32 * 2**20


class _Label(BaseModel):
    name: str


class _PullRequest(BaseModel):
    number: int | None = None
    labels: list[_Label] | None = None


class _Queue(BaseModel):
    head_ref: str | None = None


class _Repository(BaseModel):
    full_name: str = ""


class _Run(BaseModel):
    id: int
    event: str
    head_sha: str
    head_branch: str | None
    conclusion: str | None
    run_attempt: int = 1
    head_repository: _Repository | None = None


class _Payload(BaseModel):
    """The parts whose shape we rely on. Whoever tries a workflow out writes this file by hand."""

    number: int | None = None
    pull_request: _PullRequest | None = None
    merge_group: _Queue | None = None
    workflow_run: _Run | None = None


@dataclass
class Event:
    name: str
    payload: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def current(cls) -> "Event":
        name, path = os.environ.get("GITHUB_EVENT_NAME", ""), os.environ.get("GITHUB_EVENT_PATH", "")
        if name == "pull_request_target":
            raise InputError(
                "pull_request_target would hand the repository's secrets to a fork's code; use pull_request, "
                "and the `comment` action for forks"
            )
        try:
            payload = json.loads(read_bytes(Path(path), _MAX_BYTES)) if path else {}
            _Payload.model_validate(payload, strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the whole"
            raise InputError(f"the event in {path} is not as GitHub writes it: {place}: {first['msg']}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"the event in {path} is not JSON") from error
        return cls(name, payload)

    def get(self, *keys: str) -> Any:
        """A field of the payload, or None."""
        value: Any = self.payload
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def in_queue(self) -> bool:
        return self.name == "merge_group"

    @property
    def proposes(self) -> bool:
        """Whether the code is not merged yet, and so is compared with its base."""
        return self.in_queue or self.name.startswith("pull_request")

    @property
    def number(self) -> int | None:
        """The pull request's. A merge queue has it only in the name of its branch."""
        if self.in_queue:
            found = re.search(r"/pr-(\d+)-[0-9a-f]+$", self.get("merge_group", "head_ref") or "")
            return int(found[1]) if found else None
        return (self.get("pull_request", "number") or self.get("number")) if self.proposes else None

    @property
    def head(self) -> str:
        """The author's own commit, not the merge commit that is measured."""
        return str(self.get("pull_request", "head", "sha") or "")

    @property
    def base(self) -> str:
        return str(self.get("merge_group", "base_sha") or self.get("pull_request", "base", "sha") or "")

    @property
    def labels(self) -> list[str]:
        """As they were when the event happened, which for a re-run may be long ago."""
        return [label["name"] for label in self.get("pull_request", "labels") or []]


def workflow_path() -> str:
    """The file that the run started from, in the user's repository."""
    found = re.match(r"[^/]+/[^/]+/(.+?\.ya?ml)@", os.environ.get("GITHUB_WORKFLOW_REF", ""))
    return found[1] if found else ""


def run_url(run: int) -> str:
    server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    return f"{server}/{os.environ.get('GITHUB_REPOSITORY', '')}/actions/runs/{run}"

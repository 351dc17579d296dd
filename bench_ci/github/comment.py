"""Our one comment on a pull request, and what it remembers in its hidden first line."""

import re
from typing import Any

from pydantic import BaseModel, ValidationError

from bench_ci.github.accept_label import SeenFinding
from bench_ci.github.api import Api, ApiError, Unanswered
from bench_ci.util.digest import digest

COMMENT_BYTES = 65_536


class Memory(BaseModel):
    seen: list[SeenFinding] = []
    head: str = ""
    labels: list[str] = []
    """Those that `head` has been measured with. They are hashed, since a name could end the hidden line."""

    def labels_of(self, head: str) -> list[str]:
        return self.labels if head == self.head else []


def label_hash(label: str) -> str:
    return digest(label.casefold(), length=8)


class Comment:
    def __init__(self, api: Api, number: int, key: str) -> None:
        self.api, self.number, self.marker = api, number, f"<!-- bench-ci {key} "
        self.id: int | None = None
        self.memory = Memory()
        self._login: str | None = None
        self._look()

    def first_line(self, memory: Memory) -> str:
        return f"{self.marker}{memory.model_dump_json()} -->\n"

    def write(self, body: str) -> None:
        if self.id is not None:
            try:
                self.api.patch(f"issues/comments/{self.id}", body=body)
                return
            except ApiError as error:
                if error.status != 404:
                    raise
                self.id = None  # Someone has deleted it meanwhile.
        try:
            self.api.post(f"issues/{self.number}/comments", body=body)
        except Unanswered:
            self._look()
            if self.id is None:
                self.api.post(f"issues/{self.number}/comments", body=body)

    def _look(self) -> None:
        for comment in self.api.items(f"issues/{self.number}/comments"):
            body = comment.get("body") or ""
            if body.startswith(self.marker) and self._is_ours(comment.get("user") or {}):
                self.id = comment["id"]
                remembered = re.match(r"(\{.*?\}) -->", body.removeprefix(self.marker))
                try:
                    self.memory = Memory.model_validate_json(remembered[1] if remembered else "{}")
                except ValidationError:
                    self.memory = Memory()  # With nothing remembered, nothing counts as accepted.
                return

    def _is_ours(self, author: dict[str, Any]) -> bool:
        """Anyone can copy the marker. An app's token cannot ask who it is, and a person's can."""
        if author.get("type") == "Bot":
            return True
        if self._login is None:
            try:
                self._login = self.api.get("/user")["login"]
            except ApiError as error:
                if error.status not in (401, 403, 404):
                    raise
                self._login = ""
        return bool(self._login) and author.get("login") == self._login

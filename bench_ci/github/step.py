"""What a step tells the runner: outputs, annotations, a summary and a log in which users' text is only text."""

import contextlib
import os
import sys
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from bench_ci.util.errors import BenchError, ServiceError
from bench_ci.util.secrets import redact

SUMMARY_BYTES = 2**20
MOST_ANNOTATIONS = 10
"""Of each level, in one step."""
_LONGEST_ANNOTATION = 4000

Level = Literal["error", "warning", "notice"]


class Step:
    def __init__(self) -> None:
        self._outputs = os.environ.get("GITHUB_OUTPUT")
        self._summary = os.environ.get("GITHUB_STEP_SUMMARY")
        self.annotations: list[str] = []
        self._counts: Counter[str] = Counter()

    def output(self, name: str, value: object) -> None:
        delimiter = uuid.uuid4().hex
        _append(self._outputs, f"{name}<<{delimiter}\n{value}\n{delimiter}\n")

    def summarise(self, markdown: str) -> None:
        _append(self._summary, markdown)

    def annotate(self, level: Level, title: str, message: str) -> None:
        self._counts[level] += 1
        if self._counts[level] <= MOST_ANNOTATIONS:
            title = _escape(redact(title)[:200]).replace(":", "%3A").replace(",", "%2C")
            self.annotations.append(f"::{level} title={title}::{_escape(redact(message)[:_LONGEST_ANNOTATION])}")


@contextlib.contextmanager
def running() -> Iterator[Step]:
    """The runner obeys nothing that is printed meanwhile. A BenchError becomes an annotation and its exit code."""
    step, token = Step(), uuid.uuid4().hex
    # The runner reads the two streams apart, so only on one of them is the order certain.
    sys.stderr.flush()
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield step
    except BenchError as error:
        step.annotate("error", "bench-ci", str(error))
        raise SystemExit(error.exit_code) from error
    except Exception:
        # The traceback that follows may quote users' text, so commands stay off.
        token = ""
        raise
    finally:
        sys.stderr.flush()
        if token:
            print("", f"::{token}::", *step.annotations, sep="\n", flush=True)


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _append(path: str | None, text: str) -> None:
    if not path:
        return
    try:
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise ServiceError(f"cannot write {path}: {error.strerror}") from error

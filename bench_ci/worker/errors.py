"""How a request ends when it does not succeed."""

import sys
import traceback
from pathlib import Path

from bench_ci import api

_OURS = (str(Path(__file__).parent), api.__file__)


class CaseError(Exception):
    """A failure whose message says it all, so no traceback is logged."""


class Skip(BaseException):
    """Raised by `ctx.skip`. Not an Exception, so that a benchmark's own handlers let it through."""


def describe(error: BaseException) -> str:
    """One line: what went wrong, and the last place in the user's code that it passed."""
    if isinstance(error, CaseError):
        return str(error)
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # Compilers announce a failure on one line and give its cause on the next.
    message = " ".join(lines[:2] if lines and lines[0].endswith(":") else lines[:1])
    if isinstance(error, SystemExit):
        message = f"the code called exit({error.code!r})"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((*_OURS, "<")) and "/lib/python" not in frame.filename
    ]
    place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {message[:400]}".rstrip(": ") + place


def log(error: BaseException) -> None:
    """From the first frame that is not ours, if there is one, since only the end of a log is kept."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename.startswith(_OURS):
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace or error.__traceback__, file=sys.__stderr__)

"""Failures that end a command with a message instead of a traceback, and their exit codes."""

import difflib
import errno
from collections.abc import Iterable

INTERRUPTED = 130
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class BenchError(Exception):
    exit_code: int


class InputError(BenchError):
    """The call or one of its inputs is wrong."""

    exit_code = 2


class ServiceError(BenchError):
    """Something outside of us failed: a bucket, a remote, a disk."""

    exit_code = 3


def refusal(subject: str, error: OSError) -> BenchError:
    """A full or broken disk is no fault of the call, as a wrong or forbidden path is."""
    return (ServiceError if error.errno in DISK_FAULTS else InputError)(f"{subject}: {error.strerror or error}")


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A clause that names the nearest choice, or lists the choices when none is near."""
    known = sorted(set(choices))
    near = difflib.get_close_matches(str(word).lower()[:200], known, n=1)
    if near:
        return f"did you mean '{near[0]}'?"
    return "choose from " + ", ".join(known[:20]) + (", …" if len(known) > 20 else "")

"""Standard output and error, made so that neither the locale nor a reader who leaves can change a verdict."""

import codecs
import io
import locale
import os
import sys
from typing import Any

from bench_ci.util.errors import refusal

_IN_ASCII = {"µ": "u", "μ": "u", "→": "->", "…": "...", "±": "+/-"}
_ERRORS = "bench-ci"


class _Outlet(io.FileIO):
    """Drops what cannot be delivered. Only the loss of output that someone waits for is an error."""

    broken = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.broken else super().write(data)
        except OSError as error:
            self.broken = True
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                raise refusal("cannot write to standard output", error) from error
            return len(data)


def use_utf8_names() -> None:
    """Starts afresh where the locale would have a path in a matrix, in git and on the command line differ."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def open_streams() -> None:
    # Or the next file to be opened would take a closed stream's place.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    codecs.register_error(_ERRORS, _respell)
    encoding = "utf-8" if locale.nl_langinfo(locale.CODESET) == "UTF-8" else "ascii"
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Outlet(number, "w", closefd=False)),
            encoding,
            _ERRORS,
            line_buffering=number == 2 or os.isatty(number) or bool(os.environ.get("PYTHONUNBUFFERED")),
        )
        for number in (1, 2)
    )


def _respell(error: UnicodeError) -> tuple[bytes, int]:
    """Our own signs have a plain form. Users' names keep their bytes, so that a printed command still runs."""
    from bench_ci.model.base import legible

    assert isinstance(error, UnicodeEncodeError)
    text = "".join(_IN_ASCII.get(sign, sign) for sign in error.object[error.start : error.end])
    return legible(text).encode(), error.end

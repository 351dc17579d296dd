"""A file that says that a run has begun, so that one which dies early does not leave `gate` the run before it."""

import argparse
import contextlib
import uuid
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from bench_ci.model.places import DEFAULT_RESULTS, default_comparisons
from bench_ci.util.digest import digest
from bench_ci.util.errors import BenchError

_TIME = "%Y%m%d-%H%M%S-%f"
_ours: list[Path] = []


class MarksItsStart(TyperCommand):
    """Before its flags are read, since one of those may be what it dies of."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for flag in ("--out", "--store"):
            parser.add_argument(flag, nargs="?")
        given, rest = parser.parse_known_args(args)
        # A folder that cannot be written is reported by the command itself.
        with contextlib.suppress(OSError, BenchError):
            folder = Path(given.out or (DEFAULT_RESULTS if self.name == "run" else default_comparisons()))
            if not ctx.resilient_parsing and "--help" not in rest and any(folder.glob("results-*.json")):
                _ours.append(folder / f"started-{datetime.now(timezone.utc):{_TIME}}-{uuid.uuid4().hex[:6]}.txt")
                _ours[-1].write_text(digest(given.store or ""))  # its address may hold a password
        return super().parse_args(ctx, args)


def has_results() -> None:
    """From here on, the run's own results say whether it finished."""
    while _ours:
        with contextlib.suppress(OSError):
            _ours.pop().unlink()


def last_start_without_results(source: str, is_store: bool) -> datetime | None:
    """Of the runs that were to write to a folder; or to a store, from the default folder."""
    times = []
    for file in (DEFAULT_RESULTS if is_store else Path(source)).rglob("started-*.txt"):
        with contextlib.suppress(OSError, ValueError):
            if not is_store or file.read_text() == digest(source):
                stamp = file.stem.removeprefix("started-").rpartition("-")[0]
                times.append(datetime.strptime(stamp, _TIME).replace(tzinfo=timezone.utc))
    return max(times, default=None)
